#include "engine/search/stretch_pass.h"

#include <algorithm>
#include <cmath>

#include "engine/pairing/copy_by_value.h"
#include "engine/search/copy_faults.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// How many pairs downstream to look for a stretch that undoes a difference, unless the outputs show that one does.
constexpr int kReach = 4;
/// A difference is undone if the error there falls this many times. Two separate faults would not halve it.
constexpr double kUndone = 4;

/// One settled trial, with what it says of the conversion.
struct Stretch {
  Subgraph subgraph;
  Trial trial;
  Distance distance;
  bool incomparable = false;
};

bool is_suspect(const Stretch& stretch) { return stretch.trial.finding || stretch.distance.relative > kSuspiciousLoss; }

bool is_same(const Subgraph& a, const Subgraph& b) {
  return a.window.nodes == b.window.nodes && a.window.outputs == b.window.outputs && a.copy->nodes == b.copy->nodes;
}

class StretchPass {
 public:
  StretchPass(const Context& context, Copy& copy, Ledger& ledger)
      : context_(context),
        copy_(copy),
        ledger_(ledger),
        original_(copy.original),
        converted_(copy.converted),
        pairing_(copy.pairing),
        faults_(context, copy) {}

  void run() {
    const bool by_value = names_pair_little(copy_);
    if (by_value) pair_by_value();
    run_all();
    if (!by_value && names_may_lie() && pair_by_value()) run_all();
    const std::vector<ValueId> pairs = pairing_.results();
    const auto in_doubt = [&](ValueId pair) {
      return pairing_.contains(pair) && !pairing_.is_output(pair) && is_suspect(stretches_[pair]);
    };
    for (const ValueId pair : pairs) {
      if (in_doubt(pair)) drop_if_folded(pair);
    }
    const int reach = std::ranges::any_of(pairs, in_doubt) && ends_well() ? static_cast<int>(pairs.size()) : kReach;
    for (const ValueId pair : pairs) {
      if (in_doubt(pair)) drop_if_undone(pair, reach);
    }
    for (const ValueId pair : pairing_.results()) enter(stretches_[pair]);
    if (!renamed_.empty()) ledger_.note(remark(Code::Renamed, {first_few(renamed_)}));
    ledger_.set_losses(std::move(losses_));
  }

 private:
  /// Runs the stretches that have not been run as they are now.
  void run_all() {
    const std::vector<ValueId> pairs = pairing_.results();
    std::map<ValueId, Stretch> before = std::exchange(stretches_, {});
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (context_.settings.progress)
        context_.settings.progress("stretches", static_cast<std::int64_t>(i), std::ssize(pairs));
      const Subgraph subgraph = pairing_.stretch_to(pairs[i]);
      const auto known = before.find(pairs[i]);
      const bool same =
          known != before.end() && is_same(known->second.subgraph, subgraph) && !is_suspect(known->second);
      Stretch stretch = same ? std::move(known->second) : run(subgraph);
      if (stretch.incomparable) pairing_.drop(pairs[i]);
      if (!stretch.incomparable) stretches_[pairs[i]] = std::move(stretch);
    }
  }

  /// A lossy copy is never near enough for values to tell much, so it takes many findings to doubt its names.
  bool names_may_lie() const {
    const auto wrong =
        std::ranges::count_if(stretches_, [](const auto& entry) { return entry.second.trial.finding.has_value(); });
    return loss_of(copy_.whole(original_)) == Loss::None ? wrong > 0 : wrong > 1 && 3 * wrong > std::ssize(stretches_);
  }

  /// Gives whether any pair changed.
  bool pair_by_value() {
    const Repairing changes = pair_copy_by_value(context_, copy_);
    if (!changes.paired.empty()) ledger_.note(remark(Code::PairedByValue, {first_few(changes.paired)}));
    renamed_.insert(renamed_.end(), changes.parted.begin(), changes.parted.end());
    return !changes.paired.empty() || !changes.parted.empty();
  }

  Stretch run(const Subgraph& subgraph) {
    Stretch stretch{subgraph, run_trial(copy_, context_, subgraph, Effort::Full)};
    Trial& trial = stretch.trial;
    if (trial.outcome == Outcome::Passed || trial.outcome == Outcome::Wrong) {
      for (std::size_t i = 0; i < trial.actual.size(); ++i)
        copy_.seen_types[subgraph.copy->outputs[i]] = trial.actual[i].dtype();
      const Copy::Reading reading = copy_.read(trial.question->evidence, trial.actual);
      stretch.distance = reading.distance;
      stretch.incomparable = reading.incomparable;
    } else if (trial.outcome != Outcome::Unjudged) {
      stretch.distance.relative = INFINITY;
    }
    trial = settled(copy_, std::move(trial));
    return stretch;
  }

  bool ends_well() {
    if (context_.settings.quick) return false;
    const Stretch whole = run(copy_.whole(original_));
    return whole.trial.outcome == Outcome::Passed && !is_suspect(whole);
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
      if (!absorbed_a_reader(pair, stretches_[next].subgraph)) continue;
      if (is_suspect(stretches_[next]) || !is_suspect(run(pairing_.stretch_to(next, {pair})))) return drop({pair});
    }
  }

  /// Whether `next` is much better off with the copy's own value of `pair` than with the reference's.
  bool undoes(ValueId next, ValueId pair, std::set<ValueId> skipped) {
    // Its other inputs may have changed their meaning too.
    const Subgraph joined = pairing_.stretch_to(next, skipped);
    for (const ValueId input : joined.copy->inputs) {
      if (stretches_.contains(input) && is_suspect(stretches_[input])) skipped.insert(input);
    }
    const Stretch with_own = run(pairing_.stretch_to(next, skipped));
    const auto improves_on = [&](const Stretch& other) {
      return with_own.distance.relative * kUndone < other.distance.relative;
    };
    skipped.erase(pair);
    return with_own.trial.outcome != Outcome::Unjudged && improves_on(stretches_[next]) &&
           improves_on(run(pairing_.stretch_to(next, skipped)));
  }

  /// A tensor that differs may only have changed its meaning. Then some later stretch fails on the reference's value
  /// and recovers on the copy's own, which two separate faults never do.
  void drop_if_undone(ValueId pair, int reach) {
    std::set<ValueId> between{pair};
    for (int hop = 0; hop < reach; ++hop) {
      const std::vector<ValueId> readers = readers_of(between);
      for (const ValueId next : readers) {
        if (is_suspect(stretches_[next]) && undoes(next, pair, between))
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
    for (const ValueId next : readers_of(pairs)) stretches_[next] = run(pairing_.stretch_to(next));
  }

  void enter(Stretch& stretch) {
    const Window& window = stretch.subgraph.window;
    // Without those that only prepare weights.
    Members working = window.nodes;
    std::erase_if(working, [&](NodeId node) { return context_.structure.role(node) == Structure::Role::Constant; });
    if (working.empty()) working = window.nodes;
    const Members blamed = faults_.examine(stretch.trial, stretch.subgraph, working);
    ledger_.enter(stretch.trial, blamed);

    const Outcome outcome = stretch.trial.outcome;
    const bool starved = outcome == Outcome::Unjudged && copy_.overflowing_input(context_, *stretch.subgraph.copy);
    StretchLoss loss{.tensor = original_.edges[window.outputs.front()].name,
                     .overflow = stretch.distance.overflowed > 0,
                     .keep_precise = stretch.trial.finding || starved};
    if (loss_of(stretch.subgraph) == Loss::None || outcome == Outcome::Refused ||
        (outcome == Outcome::Unjudged && !starved) ||
        std::ranges::count(losses_, loss.tensor, &StretchLoss::tensor) > 0)
      return;
    if (stretch.distance.relative > 0 && std::isfinite(stretch.distance.relative))
      loss.sqnr = stretch.distance.decibels();
    for (const NodeId node : working) loss.nodes.push_back(original_.nodes[node].name);
    losses_.push_back(std::move(loss));
  }

  const Context& context_;
  Copy& copy_;
  Ledger& ledger_;
  const Graph& original_;
  const Graph& converted_;
  Pairing& pairing_;
  CopyFaults faults_;
  std::map<ValueId, Stretch> stretches_;
  std::vector<std::string> renamed_;
  std::vector<StretchLoss> losses_;
};

}  // namespace

void run_stretch_pass(const Context& context, Copy& copy, Ledger& ledger) { StretchPass(context, copy, ledger).run(); }

}  // namespace nodediff
