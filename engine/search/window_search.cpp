#include "engine/search/window_search.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/search/drift.h"
#include "engine/support/errors.h"

namespace nodediff {
namespace {

/// Together, the faulty nodes may err otherwise than alone, or not at all, but hardly twice as much.
constexpr double kOwnErrorMargin = 2;
/// In a pack, a window counts as so many lone nodes.
constexpr int kNodesPerWindow = 8;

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
    return true;
  };
  run_on_own_results(search.context, search.candidate, search.context.structure.ancestors(window.nodes, measured),
                     OwnNodes::BypassedNodes, visit);
  for (std::size_t i = 0; i < explained.size(); ++i) {
    if (std::ranges::count(measured, window.outputs[i]) > 0)
      explained[i] = explainable(evidence.expected[i], own[i], least);
  }
  return explained;
}

std::shared_ptr<Question> ask(const WindowSearch& search, const Subgraph& subgraph) {
  std::shared_ptr<Question> usual = search.candidate.source->ask(search.context, subgraph);
  const auto is_bypassed = [&](NodeId node) { return search.candidate.ledger->bypassed()[node] != 0; };
  if (std::ranges::none_of(subgraph.window.nodes, is_bypassed)) return usual;
  std::vector<double> explained = explained_errors(search, usual->evidence);
  if (!subgraph.copy) return std::make_shared<BesideKnownErrors>(std::move(usual), std::move(explained));
  // A copy's answer is in its own terms, so it can only be judged whole or not at all.
  return std::ranges::count(explained, 0) == std::ssize(explained) ? usual : ask_to_run(usual->evidence);
}

/// Null where the reference fails, which a trial of the window alone will then say.
std::shared_ptr<Question> ask_if_possible(const WindowSearch& search, const Subgraph& subgraph) try {
  return ask(search, subgraph);
} catch (const MachineTrouble&) {
  throw;
} catch (const std::runtime_error&) {
  return nullptr;
}

}  // namespace

const std::vector<char>& WindowSearch::excluded() const {
  return known_faults == KnownFaults::Kept ? candidate.ledger->unusable() : candidate.ledger->bypassed();
}

Subgraph WindowSearch::cut(const Members& members, Quantisers quantisers) const {
  return candidate.source->cut(context.structure, members, excluded(), quantisers);
}

Members WindowSearch::members_of(const Window& window) const {
  Members members;
  for (const NodeId node : window.nodes) {
    const auto is_output = [&](ValueId edge) { return std::ranges::count(window.outputs, edge) > 0; };
    if (context.structure.role(node) != Structure::Role::Constant ||
        std::ranges::any_of(context.graph.nodes[node].outputs, is_output))
      members.push_back(node);
  }
  return members;
}

bool WindowSearch::holds_excluded(const Window& window) const {
  return std::ranges::any_of(window.nodes, [&](NodeId node) { return excluded()[node] != 0; });
}

Trial WindowSearch::run(Subgraph subgraph, Effort effort) const {
  return run_trial(*candidate.source, subgraph.window, [&] { return ask(*this, subgraph); }, effort);
}

std::size_t WindowSearch::pack_width() const {
  return context.deployment != nullptr ? 1 : std::max(1, candidate.source->traits.packing / kNodesPerWindow);
}

Pack WindowSearch::pack(std::span<const Subgraph> subgraphs) const {
  std::vector<std::shared_ptr<Question>> questions(subgraphs.size());
  for (std::size_t i = 0; i < subgraphs.size() && subgraphs.size() > 1 && !candidate.source->is_stopped(); ++i) {
    if (!subgraphs[i].copy) questions[i] = ask_if_possible(*this, subgraphs[i]);
  }
  return {*candidate.source, std::move(questions)};
}

void WindowSearch::run_packed(std::span<const Subgraph> subgraphs, Effort effort,
                              const std::function<void(std::size_t, Trial)>& visit) const {
  const std::size_t width = pack_width();
  for (std::size_t begin = 0; width > 1 && begin < subgraphs.size(); begin += width) {
    const auto some = subgraphs.subspan(begin, std::min(width, subgraphs.size() - begin));
    std::vector<std::optional<Trial>> trials = pack(some).take_all(effort);
    for (std::size_t i = 0; i < trials.size(); ++i) {
      if (trials[i]) visit(begin + i, std::move(*trials[i]));
    }
  }
}

}  // namespace nodediff
