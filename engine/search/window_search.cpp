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

/// Sets aside what the nodes that are known to err can explain, and has the rest judged as usual.
class BesideKnownErrors final : public Question {
 public:
  BesideKnownErrors(std::shared_ptr<Question> usual, std::vector<double> explained)
      : Question(usual->evidence), usual_(std::move(usual)), explained_(std::move(explained)) {}

  Judgement judge(const Values& actual, Effort effort) override {
    Values rest = actual;
    for (std::size_t i = 0; i < rest.size(); ++i) {
      const Value& expected = evidence.expected[i];
      if (std::isinf(explained_[i])) rest[i] = expected;
      if (std::isinf(explained_[i]) || explained_[i] == 0 || compare_form(expected, rest[i]).fault) continue;
      const std::vector<double> right = expected.tensor().to_reals();
      std::vector<double> given = rest[i].tensor().to_reals();
      for (std::size_t k = 0; k < given.size(); ++k) {
        if (std::fabs(given[k] - right[k]) <= explained_[i]) given[k] = right[k];
      }
      rest[i] = Tensor::of_reals(expected.dtype(), expected.tensor().shape(), given);
    }
    return usual_->judge(rest, effort);
  }

  Finding describe(const Judgement& judgement) const override { return usual_->describe(judgement); }

 private:
  std::shared_ptr<Question> usual_;
  /// By output: the error that they explain in each element; infinite if they may explain any.
  std::vector<double> explained_;
};

/// How far the candidate's own node-by-node result strays. `least` is the relative error of the nodes that cause it,
/// which a few elements may happen to be spared.
double explainable(const Value& expected, const Value& own, double least) {
  if (!own || !expected.is_tensor() || !is_real(expected.dtype())) return INFINITY;
  const Tensor errors = deviation(own.tensor(), expected.tensor());
  if (has_nonfinite(errors)) return INFINITY;
  double largest = least * typical(expected.tensor());
  for (const double error : errors.to_reals()) largest = std::max(largest, error);
  return std::max(kOwnErrorMargin * largest, kSigmas * rms(errors));
}

std::vector<double> explained_errors(const WindowSearch& search, const Evidence& evidence) {
  const Window& window = evidence.window;
  const SampleLedger& ledger = *search.candidate.ledger;
  std::vector<double> explained(window.outputs.size());
  std::vector<ValueId> measured;
  for (std::size_t i = 0; i < explained.size(); ++i) {
    bool is_affected = false;
    for (const NodeId node : search.context.structure.ancestors(window.nodes, {&window.outputs[i], 1})) {
      const bool only_refused = ledger.unusable()[node] == 0 && ledger.verdict(node) != Verdict::Match &&
                                ledger.verdict(node) != Verdict::Diverged;
      if (ledger.bypassed()[node] == 0 || only_refused) continue;
      if (ledger.unusable()[node] != 0 || evidence.copy) explained[i] = INFINITY;
      is_affected = true;
    }
    if (is_affected && explained[i] == 0) measured.push_back(window.outputs[i]);
  }
  double least = 0;
  Values own(explained.size());
  const auto visit = [&](const OwnResult& result) {
    const NodeId producer = window.graph->edges[result.edge].producer;
    if (ledger.bypassed()[producer] != 0 && !window.graph->nodes[producer].op.traits().unordered)
      least = std::max(least, result.error);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (window.outputs[i] == result.edge) own[i] = result.value;
    }
  };
  run_on_own_results(search.context, search.candidate, search.context.structure.ancestors(window.nodes, measured),
                     OwnNodes::BypassedNodes, visit);
  for (std::size_t i = 0; i < explained.size(); ++i) {
    if (std::ranges::count(measured, window.outputs[i]) > 0)
      explained[i] = explainable(evidence.expected[i], own[i], least);
  }
  return explained;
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
    std::vector<double> explained = explained_errors(*this, usual->evidence);
    if (!subgraph.copy)
      return std::shared_ptr<Question>(std::make_shared<BesideKnownErrors>(std::move(usual), std::move(explained)));
    // A copy's answer is in its own terms, so it can only be judged whole or not at all.
    return std::ranges::count(explained, 0) == std::ssize(explained) ? usual : ask_to_run(usual->evidence);
  };
  return run_trial(*candidate.source, subgraph.window, ask, effort);
}

}  // namespace nodediff
