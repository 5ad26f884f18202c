#include <algorithm>
#include <cmath>

#include "engine/support/names.h"
#include "engine/support/remarks.h"
#include "engine/trial/copy/pairs_by_value.h"
#include "engine/trial/sample_ledger.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// How many pairs downstream to look for a stretch that undoes a difference, unless the outputs show that one does.
constexpr int kReach = 4;
/// A difference is undone if the error there falls this many times. Two separate faults would not halve it.
constexpr double kUndone = 4;

bool is_same(const Subgraph& a, const Subgraph& b) {
  return a.window.nodes == b.window.nodes && a.window.outputs == b.window.outputs && a.copy->nodes == b.copy->nodes;
}

}  // namespace

/// Runs the stretches, and drops the pairs whose tensors kept their name but not their meaning.
class Copy::PairCheck {
 public:
  PairCheck(const Context& context, Copy& copy, SampleLedger& ledger)
      : context_(context),
        copy_(copy),
        ledger_(ledger),
        original_(copy.original),
        converted_(copy.converted),
        pairing_(copy.pairing) {}

  std::vector<TriedStretch> run() {
    const bool by_value = names_pair_little(copy_);
    if (by_value) pair_by_value();
    run_all();
    if (!by_value && names_may_lie() && pair_by_value()) run_all();
    const std::vector<ValueId> pairs = pairing_.results();
    const auto in_doubt = [&](ValueId pair) {
      return pairing_.contains(pair) && !pairing_.is_output(pair) && stretches_.at(pair).is_suspect();
    };
    for (const ValueId pair : pairs) {
      if (in_doubt(pair)) drop_if_folded(pair);
    }
    const int reach = std::ranges::any_of(pairs, in_doubt) && ends_well() ? static_cast<int>(pairs.size()) : kReach;
    for (const ValueId pair : pairs) {
      if (in_doubt(pair)) drop_if_undone(pair, reach);
    }
    if (!renamed_.empty()) ledger_.note(remark(Code::Renamed, {first_few(renamed_)}));
    std::vector<TriedStretch> kept;
    for (const ValueId pair : pairing_.results()) kept.push_back(std::move(stretches_.at(pair)));
    return kept;
  }

 private:
  /// Runs the stretches that have not been run as they are now.
  void run_all() {
    const std::vector<ValueId> pairs = pairing_.results();
    std::map<ValueId, TriedStretch> before = std::exchange(stretches_, {});
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      context_.settings.report("stretches", static_cast<std::int64_t>(i), std::ssize(pairs));
      const Subgraph subgraph = pairing_.stretch_to(pairs[i]);
      const auto known = before.find(pairs[i]);
      const bool same =
          known != before.end() && is_same(known->second.subgraph, subgraph) && !known->second.is_suspect();
      TriedStretch stretch = same ? std::move(known->second) : run(subgraph);
      if (stretch.incomparable) pairing_.drop(pairs[i]);
      if (!stretch.incomparable) stretches_.emplace(pairs[i], std::move(stretch));
    }
  }

  /// A lossy copy is never near enough for values to tell much, so it takes many findings to doubt its names.
  bool names_may_lie() const {
    const auto wrong =
        std::ranges::count_if(stretches_, [](const auto& entry) { return entry.second.trial.finding().has_value(); });
    return loss_of(copy_.whole(original_)) == Loss::None ? wrong > 0 : wrong > 1 && 3 * wrong > std::ssize(stretches_);
  }

  /// Gives whether any pair changed.
  bool pair_by_value() {
    const PairChanges changes = pair_copy_by_value(context_, copy_);
    if (!changes.paired.empty()) ledger_.note(remark(Code::PairedByValue, {first_few(changes.paired)}));
    renamed_.insert(renamed_.end(), changes.parted.begin(), changes.parted.end());
    return !changes.paired.empty() || !changes.parted.empty();
  }

  TriedStretch run(const Subgraph& subgraph) {
    Trial trial = run_trial(copy_, context_, subgraph, Effort::Full);
    ComparedAnswer reading;
    if (trial.has_values()) {
      for (std::size_t i = 0; const Value& value : trial.actual())
        copy_.seen_types_[subgraph.copy->outputs[i++]] = value.dtype();
      reading = copy_.read(trial.question()->evidence, trial.actual());
    } else if (trial.outcome() != Outcome::Unjudged) {
      reading.distance.relative = INFINITY;
    }
    return {subgraph, settled(copy_, std::move(trial)), reading.distance, reading.incomparable};
  }

  bool ends_well() {
    if (context_.settings.quick) return false;
    // Judging a lossy copy takes shadows of all of it, and its distance mostly tells as much.
    const Subgraph all = copy_.whole(original_);
    if (loss_of(all) != Loss::None) {
      const Trial trial = run_unjudged(copy_, context_, all);
      if (!trial.passed() || copy_.read(trial.question()->evidence, trial.actual()).distance.relative > kSuspiciousLoss)
        return false;
    }
    const TriedStretch whole = run(all);
    return whole.trial.passed() && !whole.is_suspect();
  }

  std::vector<ValueId> readers_of(const std::set<ValueId>& pairs) const {
    std::vector<ValueId> readers;
    for (const auto& [pair, stretch] : stretches_) {
      const std::vector<ValueId>& inputs = stretch.subgraph.copy->inputs;
      if (!pairs.contains(pair) && std::ranges::any_of(inputs, [&](ValueId input) { return pairs.contains(input); }))
        readers.push_back(pair);
    }
    return readers;
  }

  /// Whether the copy lacks a node that read this tensor in the original, which was then folded into its producer.
  bool absorbed_a_reader(ValueId pair, const Subgraph& next) const {
    return std::ranges::any_of(original_.edges[pairing_.original_of(pair)].readers, [&](NodeId reader) {
      const auto same_op = [&](NodeId node) {
        return converted_.nodes[node].op_type == original_.nodes[reader].op_type;
      };
      return !original_.nodes[reader].op.traits().product && std::ranges::binary_search(next.window.nodes, reader) &&
             std::ranges::none_of(next.copy->nodes, same_op);
    });
  }

  void drop_if_folded(ValueId pair) {
    for (const ValueId next : readers_of({pair})) {
      if (!absorbed_a_reader(pair, stretches_.at(next).subgraph)) continue;
      if (stretches_.at(next).is_suspect() || !run(pairing_.stretch_to(next, {pair})).is_suspect()) return drop({pair});
    }
  }

  /// Whether `next` is much better off with the copy's own value of `pair` than with the reference's.
  bool undoes(ValueId next, ValueId pair, std::set<ValueId> skipped) {
    // Its other inputs may have changed their meaning too.
    const Subgraph joined = pairing_.stretch_to(next, skipped);
    for (const ValueId input : joined.copy->inputs) {
      if (stretches_.contains(input) && stretches_.at(input).is_suspect()) skipped.insert(input);
    }
    const TriedStretch with_own = run(pairing_.stretch_to(next, skipped));
    const auto improves_on = [&](const TriedStretch& other) {
      return with_own.distance.relative * kUndone < other.distance.relative;
    };
    skipped.erase(pair);
    return with_own.trial.outcome() != Outcome::Unjudged && improves_on(stretches_.at(next)) &&
           improves_on(run(pairing_.stretch_to(next, skipped)));
  }

  /// A tensor that differs may only have changed its meaning. Then some later stretch fails on the reference's value
  /// and recovers on the copy's own, which two separate faults never do.
  void drop_if_undone(ValueId pair, int reach) {
    std::set<ValueId> between{pair};
    for (int hop = 0; hop < reach; ++hop) {
      const std::vector<ValueId> readers = readers_of(between);
      for (const ValueId next : readers) {
        if (stretches_.at(next).is_suspect() && undoes(next, pair, between))
          return drop(passed_through(*pairing_.stretch_to(next, between).copy, between));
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
      stretches_.erase(pair);
    }
    for (const ValueId next : readers_of(pairs)) stretches_.at(next) = run(pairing_.stretch_to(next));
  }

  const Context& context_;
  Copy& copy_;
  SampleLedger& ledger_;
  const Graph& original_;
  const Graph& converted_;
  Pairing& pairing_;
  std::map<ValueId, TriedStretch> stretches_;
  std::vector<std::string> renamed_;
};

std::size_t Copy::plan_stretches(const Context& context, SampleLedger& ledger) {
  stretches_ = PairCheck(context, *this, ledger).run();
  return stretches_.size();
}

Stretch Copy::run_stretch(const Context& context, std::size_t number) {
  TriedStretch tried = std::move(stretches_[number]);
  const Window& window = tried.subgraph.window;
  // Without those that only prepare weights.
  Members working = window.nodes;
  std::erase_if(working, [&](NodeId node) { return context.structure.role(node) == Structure::Role::Constant; });
  if (working.empty()) working = window.nodes;
  Stretch stretch{tried.trial, working, tried.trial.finding()};
  blame_conversion(context, tried.subgraph, stretch);

  const Outcome outcome = tried.trial.outcome();
  const bool starved = outcome == Outcome::Unjudged && overflowing_input(context, *tried.subgraph.copy);
  if (loss_of(tried.subgraph) == Loss::None || outcome == Outcome::Refused ||
      (outcome == Outcome::Unjudged && !starved))
    return stretch;
  stretch.loss = {.tensor = original.edges[window.outputs.front()].name,
                  .overflow = tried.distance.overflowed > 0,
                  .keep_precise = stretch.finding || starved};
  if (tried.distance.relative > 0 && std::isfinite(tried.distance.relative))
    stretch.loss->sqnr = tried.distance.decibels();
  for (const NodeId node : working) stretch.loss->nodes.push_back(original.nodes[node].name);
  return stretch;
}

}  // namespace nodediff
