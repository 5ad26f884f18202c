#include "driver/converted/converted.h"

#include <algorithm>
#include <cmath>

#include "driver/candidates.h"
#include "driver/converted/trial.h"
#include "engine/support/text.h"
#include "importers/tensors/binding.h"

namespace nodediff {
namespace converted {
namespace {

/// How many pairs downstream to look for a stretch that undoes a difference.
constexpr int kReach = 4;
/// A difference is undone if the error there falls this many times.
constexpr double kUndone = 4;
/// A quantised stretch this far off is no finding, but may have changed its meaning.
constexpr double kSuspiciousLoss = 0.1;

double decibels(double relative_error) { return -20 * std::log10(relative_error); }

bool is_suspect(const Trial& trial) { return trial.finding || trial.distance.relative > kSuspiciousLoss; }

class Comparer {
 public:
  Comparer(const Graph& original, const Graph& converted, const Values& inputs, const Oracle& oracle,
           Executor& executor, const CheckSettings& settings)
      : original_(original),
        converted_(converted),
        settings_(settings),
        pairing_(original, converted),
        bench_(original, converted, pairing_, inputs, oracle, executor, settings),
        result_{.version = executor.traits().version,
                .nodes = unchecked_nodes(original, "no paired tensor depends on it")} {
    for (NodeResult& node : result_.nodes) nodes_[node.name] = &node;
  }

  CandidateResult compare() {
    const std::vector<ValueId> pairs = pairing_.results();
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (settings_.progress) settings_.progress("stretches", static_cast<std::int64_t>(i), std::ssize(pairs));
      Trial trial = bench_.run(pairing_.stretch_to(pairs[i]));
      if (trial.incomparable) pairing_.drop(pairs[i]);
      if (!trial.incomparable) trials_[pairs[i]] = std::move(trial);
    }
    const std::optional<Trial> whole = settings_.quick ? std::nullopt : std::optional(bench_.run_whole());
    const bool ends_well = whole && whole->unchecked.empty() && !is_suspect(*whole);
    const auto in_doubt = [&](ValueId pair) {
      return pairing_.contains(pair) && !pairing_.is_output(pair) && is_suspect(trials_[pair]);
    };
    for (const ValueId pair : pairs) {
      if (in_doubt(pair)) drop_if_folded(pair);
    }
    for (const ValueId pair : pairs) {
      if (in_doubt(pair)) drop_if_undone(pair, ends_well ? static_cast<int>(pairs.size()) : kReach);
    }
    for (const ValueId pair : pairing_.results()) record(trials_[pair]);
    if (whole) record_whole(*whole);
    if (!renamed_.empty())
      result_.notes.push_back(text("not paired, since the name now means something else: {}", first_few(renamed_)));
    std::ranges::stable_sort(result_.findings, {},
                             [&](const Finding& finding) { return original_.find_node(finding.nodes.back()); });
    rank_losses(result_);
    result_.runs = bench_.runs();
    return std::move(result_);
  }

 private:
  std::vector<ValueId> readers_of(const std::set<ValueId>& pairs) const {
    std::vector<ValueId> readers;
    for (const auto& [pair, trial] : trials_) {
      const std::vector<ValueId>& inputs = trial.stretch.converted.inputs;
      if (!pairs.contains(pair) && std::ranges::any_of(inputs, [&](ValueId input) { return pairs.contains(input); }))
        readers.push_back(pair);
    }
    return readers;
  }

  /// Whether the copy lacks a node that read this tensor in the original, which was then folded into its producer.
  bool absorbed_a_reader(ValueId pair, const Stretch& next) const {
    return std::ranges::any_of(original_.edges[pairing_.original_of(pair)].readers, [&](NodeId reader) {
      const auto same_op = [&](NodeId node) {
        return converted_.nodes[node].op_type == original_.nodes[reader].op_type;
      };
      return !original_.nodes[reader].op.traits().product && std::ranges::binary_search(next.original.nodes, reader) &&
             std::ranges::none_of(next.converted.nodes, same_op);
    });
  }

  void drop_if_folded(ValueId pair) {
    for (const ValueId next : readers_of({pair})) {
      if (!absorbed_a_reader(pair, trials_[next].stretch)) continue;
      if (is_suspect(trials_[next]) || !is_suspect(bench_.run(pairing_.stretch_to(next, {pair})))) return drop({pair});
    }
  }

  /// Whether `next` is much better off with the copy's own value of `pair` than with the reference's.
  bool undoes(ValueId next, ValueId pair, std::set<ValueId> skipped) {
    // Its other inputs may have changed their meaning too.
    const Stretch joined = pairing_.stretch_to(next, skipped);
    for (const ValueId input : joined.converted.inputs) {
      if (trials_.contains(input) && is_suspect(trials_[input])) skipped.insert(input);
    }
    const Trial with_own = bench_.run(pairing_.stretch_to(next, skipped), false);
    const auto improves_on = [&](const Trial& other) {
      return with_own.distance.relative * kUndone < other.distance.relative;
    };
    skipped.erase(pair);
    return with_own.unchecked.empty() && improves_on(trials_[next]) &&
           improves_on(bench_.run(pairing_.stretch_to(next, skipped), false));
  }

  /// A tensor that differs may only have changed its meaning. Then some later stretch fails on the reference's value
  /// and recovers on the copy's own, which two separate faults never do.
  void drop_if_undone(ValueId pair, int reach) {
    std::set<ValueId> between{pair};
    for (int hop = 0; hop < reach; ++hop) {
      const std::vector<ValueId> readers = readers_of(between);
      for (const ValueId next : readers) {
        if (is_suspect(trials_[next]) && undoes(next, pair, between))
          return drop(passed_through(pairing_.stretch_to(next, between).converted, between));
      }
      const std::size_t before = between.size();
      std::ranges::copy_if(readers, std::inserter(between, between.end()),
                           [&](ValueId next) { return !pairing_.is_output(next); });
      if (between.size() == before) return;
    }
  }

  std::set<ValueId> passed_through(const Window& window, std::set<ValueId> pairs) const {
    std::erase_if(pairs, [&](ValueId pair) {
      return !std::ranges::binary_search(window.nodes, converted_.edges[pair].producer);
    });
    return pairs;
  }

  void drop(const std::set<ValueId>& pairs) {
    for (const ValueId pair : pairs) {
      renamed_.push_back(original_.edges[pairing_.original_of(pair)].name);
      pairing_.drop(pair);
      trials_.erase(pair);
    }
    for (const ValueId next : readers_of(pairs)) trials_[next] = bench_.run(pairing_.stretch_to(next));
  }

  /// Its nodes, without those that only prepare weights.
  std::vector<NodeId> working_nodes(const Window& window) const {
    std::vector<NodeId> nodes = window.nodes;
    std::erase_if(nodes, [&](NodeId node) { return pairing_.is_constant_only(node); });
    return nodes.empty() ? window.nodes : nodes;
  }

  void record(const Trial& trial) {
    const Window& window = trial.stretch.original;
    const std::vector<NodeId> working = working_nodes(window);
    if (trial.narrowing != Narrowing::None && (trial.unchecked.empty() || trial.fed_overflow))
      record_loss(trial, working);
    for (const NodeId id : window.nodes) {
      NodeResult& node = *nodes_.at(original_.nodes[id].name);
      if (node.verdict != Verdict::Unchecked) continue;
      node.reason = trial.unchecked;
      if (trial.unchecked.empty()) node.verdict = working == std::vector{id} ? Verdict::Match : Verdict::Covered;
    }
    if (trial.finding) record_finding(trial, working);
  }

  void record_loss(const Trial& trial, const std::vector<NodeId>& nodes) {
    StretchLoss loss{.tensor = original_.edges[trial.stretch.original.outputs.front()].name,
                     .overflow = trial.distance.overflowed > 0,
                     .keep_precise = trial.finding || trial.fed_overflow};
    if (trial.distance.relative > 0 && std::isfinite(trial.distance.relative))
      loss.sqnr = decibels(trial.distance.relative);
    for (const NodeId node : nodes) loss.nodes.push_back(original_.nodes[node].name);
    if (std::ranges::count(result_.losses, loss.tensor, &StretchLoss::tensor) == 0)
      result_.losses.push_back(std::move(loss));
  }

  void record_finding(const Trial& trial, const std::vector<NodeId>& nodes) {
    const auto result_of = [&](NodeId node) -> NodeResult& { return *nodes_.at(original_.nodes[node].name); };
    // A fault before an unpaired tensor shows in every stretch that reads the tensor.
    const bool repeats =
        std::ranges::any_of(nodes, [&](NodeId node) { return result_of(node).verdict == Verdict::Diverged; });
    for (const NodeId node : nodes) {
      NodeResult& blamed = result_of(node);
      if (repeats && blamed.verdict != Verdict::Diverged && node == nodes.back()) {
        blamed.verdict = Verdict::Unchecked;
        blamed.reason = "its stretch holds an earlier finding";
      }
      if (!repeats) blamed.verdict = Verdict::Diverged;
    }
    if (repeats) return;
    Finding finding = *trial.finding;
    finding.scope = nodes.size() == 1 ? Scope::Node : Scope::Stretch;
    finding.nodes.clear();
    finding.ops.clear();
    finding.save_next.clear();
    for (const NodeId node : nodes) {
      finding.nodes.push_back(original_.nodes[node].name);
      finding.ops.push_back(original_.nodes[node].op_type);
    }
    for (const NodeId node : trial.stretch.converted.nodes)
      finding.candidate_nodes.push_back(converted_.nodes[node].name);
    if (finding.tensor.empty()) finding.tensor = original_.edges[trial.stretch.original.outputs.front()].name;
    NodeResult& last = result_of(nodes.back());
    last.score = finding.score;
    last.max_abs = finding.max_abs;
    last.max_rel = finding.max_rel;
    result_.findings.push_back(std::move(finding));
  }

  void record_whole(const Trial& whole) {
    if (!result_.findings.empty()) return;
    if (whole.finding) {
      record_finding(whole, working_nodes(whole.stretch.original));
      result_.findings.back().hint =
          "each stretch passes alone, but not the whole model: " + result_.findings.back().hint;
    } else if (!whole.unchecked.empty() && std::isinf(whole.distance.relative)) {
      result_.problem = "the whole converted model cannot run: " + whole.unchecked;
    } else if (whole.narrowing != Narrowing::None && whole.distance.relative > 0) {
      std::vector<std::string>& messages = is_suspect(whole) ? result_.warnings : result_.notes;
      messages.push_back(text("at the outputs the SQNR is {:.1f} dB", decibels(whole.distance.relative)));
    }
  }

  const Graph& original_;
  const Graph& converted_;
  const CheckSettings& settings_;
  Pairing pairing_;
  Bench bench_;
  CandidateResult result_;
  std::map<std::string, NodeResult*> nodes_;
  std::map<ValueId, Trial> trials_;
  std::vector<std::string> renamed_;
};

}  // namespace
}  // namespace converted

std::shared_ptr<const Graph> fitted_to(const Graph& original, const Graph& converted) {
  const converted::Pairing pairing(original, converted);
  auto fitted = std::make_shared<Graph>(original);
  for (const ValueId input : converted.inputs) {
    const auto& fixed = converted.edges[input].type.dimensions;
    auto& dimensions = fitted->edges[pairing.original_of(input)].type.dimensions;
    if (!dimensions) dimensions = fixed;
    for (std::size_t axis = 0; fixed && axis < fixed->size(); ++axis) {
      if (!(*fixed)[axis].is_open()) (*dimensions)[axis] = (*fixed)[axis];
    }
  }
  return fitted;
}

SampleResult check_converted(const Graph& original, const Graph& converted, const Values& inputs, const Oracle& oracle,
                             std::span<Executor* const> executors, const CheckSettings& settings) {
  SampleResult result;
  for (Executor* executor : executors)
    result.candidates.push_back(
        converted::Comparer(original, converted, inputs, oracle, *executor, settings).compare());
  return result;
}

}  // namespace nodediff
