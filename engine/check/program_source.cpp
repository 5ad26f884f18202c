#include "engine/check/program_source.h"

#include <algorithm>

#include "engine/diagnose/describe.h"
#include "engine/support/errors.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

/// Judges as usual, but describes the graph's values as the wrong ones.
class AgainstProgram final : public Question {
 public:
  AgainstProgram(std::shared_ptr<Question> usual, const ModuleAttribution& attribution)
      : Question(usual->evidence), usual_(std::move(usual)), attribution_(attribution) {}

  Judgement judge(const Values& actual, Effort effort) override {
    Judgement judgement = usual_->judge(actual, effort);
    if (judgement.passed()) return judgement;
    finding_ = usual_->describe(judgement);
    const Value& of_graph = judgement.judge->expected();
    const Judge reversed(judgement.given,
                         judgement.comparison.mismatch.empty() ? judgement.judge->criterion() : Criterion());
    if (finding_.allow.empty() && !reversed.compare(of_graph).passed()) finding_ = describe_failure(reversed, of_graph);
    if (attribution_.is_rounding_of_a_fold(finding_, judgement.edge)) {
      judgement.comparison.fault.reset();
      judgement.comparison.score = 1;
    }
    return judgement;
  }

  Finding describe(const Judgement& /*judgement*/) const override { return finding_; }

 private:
  std::shared_ptr<Question> usual_;
  const ModuleAttribution& attribution_;
  /// Of the last judgement that failed.
  Finding finding_;
};

/// Without those that only prepare weights and sizes, if there are others.
Members working_nodes(const Structure& structure, const Members& nodes) {
  Members working = nodes;
  std::erase_if(working, [&](NodeId node) { return structure.role(node) != Structure::Role::Varying; });
  return working.empty() ? nodes : working;
}

std::optional<Finding> failure_of(const Context& fed, const Window& window) try {
  fed.reference.get(window.outputs);
  return std::nullopt;
} catch (const InvalidInputs& error) {
  Finding finding{.kind = FindingKind::Crash};
  set_diagnoses(finding, {remark(Code::ExportFails, {error.what()})});
  return finding;
} catch (const Unsupported&) {
  // The trial says so.
  return std::nullopt;
}

}  // namespace

std::shared_ptr<Question> ProgramSource::ask(const Context& context, Subgraph subgraph) const {
  return std::make_shared<AgainstProgram>(RecordedSource::ask(context, std::move(subgraph)), attribution_);
}

Stretch ProgramSource::judge_stretch(const Context& fed, const Window& window) {
  Stretch stretch{settled(*this, run_trial(*this, fed, {window}, Effort::Full)),
                  working_nodes(fed.structure, window.nodes)};
  stretch.finding =
      stretch.trial.outcome() == Trial::Outcome::Unjudged ? failure_of(fed, window) : stretch.trial.finding();
  if (!stretch.finding) return stretch;
  const auto open = std::ranges::find_if(window.nodes, [&](NodeId id) {
    const Node& node = fed.graph.nodes[id];
    return stretch.trial.has_values() && oracle_.leaves_open(node, fed.reference.get(node.inputs));
  });
  if (open != window.nodes.end()) end_with(*stretch.finding, remark(Code::LeftOpen, {fed.graph.nodes[*open].op_type}));
  attribution_.place(*stretch.finding, window, fed.reference);
  return stretch;
}

}  // namespace nodediff
