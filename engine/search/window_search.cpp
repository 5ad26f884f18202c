#include "engine/search/window_search.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/search/drift.h"

namespace nodediff {
namespace {

/// Together, the faulty nodes may err otherwise than alone, or not at all, but hardly twice as much.
constexpr double kOwnErrorMargin = 2;

/// Excuses what the nodes that are known to err can explain, and has the rest judged as usual.
class BesideKnownErrors final : public Question {
 public:
  BesideKnownErrors(std::shared_ptr<Question> usual, std::vector<double> excused)
      : Question(usual->evidence), usual_(std::move(usual)), excused_(std::move(excused)) {}

  Judgement judge(const Values& actual, Effort effort) override {
    Values rest = actual;
    for (std::size_t i = 0; i < rest.size(); ++i) {
      const Value& expected = evidence.expected[i];
      if (std::isinf(excused_[i])) rest[i] = expected;
      if (std::isinf(excused_[i]) || excused_[i] == 0 || compare_form(expected, rest[i]).fault) continue;
      const std::vector<double> right = expected.tensor().to_reals();
      std::vector<double> given = rest[i].tensor().to_reals();
      for (std::size_t k = 0; k < given.size(); ++k) {
        if (std::fabs(given[k] - right[k]) <= excused_[i]) given[k] = right[k];
      }
      rest[i] = Tensor::of_reals(expected.dtype(), expected.tensor().shape(), given);
    }
    return usual_->judge(rest, effort);
  }

  Finding describe(const Judgement& judgement) const override { return usual_->describe(judgement); }

 private:
  std::shared_ptr<Question> usual_;
  /// By output: the error that is excused in each element.
  std::vector<double> excused_;
};

/// How far the candidate's own node-by-node result strays. `least` is the relative error of the nodes that cause it,
/// which a few elements may happen to be spared.
double excusable(const Value& expected, const Value& own, double least) {
  if (!own || !expected.is_tensor() || !is_real(expected.dtype())) return INFINITY;
  const Tensor errors = deviation(own.tensor(), expected.tensor());
  if (has_nonfinite(errors)) return INFINITY;
  double largest = least * typical(expected.tensor());
  for (const double error : errors.to_reals()) largest = std::max(largest, error);
  return std::max(kOwnErrorMargin * largest, kSigmas * rms(errors));
}

std::vector<double> excused_errors(const WindowSearch& search, const Evidence& evidence) {
  const Window& window = evidence.window;
  const Ledger& ledger = *search.candidate.ledger;
  std::vector<double> excused(window.outputs.size());
  std::vector<ValueId> measured;
  for (std::size_t i = 0; i < excused.size(); ++i) {
    for (const NodeId node : search.context.structure.ancestors(window.nodes, {&window.outputs[i], 1})) {
      const bool only_refused = ledger.unusable()[node] == 0 && ledger.verdict(node) != Verdict::Match &&
                                ledger.verdict(node) != Verdict::Diverged;
      if (ledger.bypassed()[node] == 0 || only_refused) continue;
      if (ledger.unusable()[node] != 0 || evidence.copy) excused[i] = INFINITY;
      if (!std::isinf(excused[i])) excused[i] = 1;
    }
    if (excused[i] == 1) measured.push_back(window.outputs[i]);
  }
  double least = 0;
  Values own(excused.size());
  const auto visit = [&](const OwnResult& result) {
    const NodeId producer = window.graph->edges[result.edge].producer;
    if (ledger.bypassed()[producer] != 0 && !window.graph->nodes[producer].op.traits().unordered)
      least = std::max(least, result.error);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (window.outputs[i] == result.edge) own[i] = result.value;
    }
  };
  run_on_own_results(search.context, search.candidate, search.context.structure.ancestors(window.nodes, measured),
                     Own::BypassedNodes, visit);
  for (std::size_t i = 0; i < excused.size(); ++i) {
    if (excused[i] == 1) excused[i] = excusable(evidence.expected[i], own[i], least);
  }
  return excused;
}

}  // namespace

const std::vector<char>& WindowSearch::excluded() const {
  return known_faults == KnownFaults::Kept ? candidate.ledger->unusable() : candidate.ledger->bypassed();
}

Subgraph WindowSearch::cut(const Members& members, Quantisers quantisers) const {
  return candidate.source->cut(context.structure, members, excluded(), quantisers);
}

Trial WindowSearch::run(Subgraph subgraph, Effort effort) const {
  const auto is_bypassed = [&](NodeId node) { return candidate.ledger->bypassed()[node] != 0; };
  if (std::ranges::none_of(subgraph.window.nodes, is_bypassed))
    return run_trial(*candidate.source, context, std::move(subgraph), effort);
  const auto ask = [&] {
    std::shared_ptr<Question> usual = candidate.source->ask(context, subgraph);
    std::vector<double> excused = excused_errors(*this, usual->evidence);
    if (!subgraph.copy)
      return std::shared_ptr<Question>(std::make_shared<BesideKnownErrors>(std::move(usual), std::move(excused)));
    // A copy's answer is in its own terms, so it can only be judged whole or not at all.
    return std::ranges::count(excused, 0) == std::ssize(excused) ? usual : ask_to_run(usual->evidence);
  };
  return run_trial(*candidate.source, subgraph.window, ask, effort);
}

}  // namespace nodediff
