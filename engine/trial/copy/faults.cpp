#include <algorithm>

#include "engine/evaluate/replay.h"
#include "engine/ir/ops/invalid.h"
#include "engine/pairing/by_value.h"
#include "engine/support/errors.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"
#include "engine/trial/copy/copy.h"

namespace nodediff {
namespace {

std::optional<std::string> flaw_in(const Context& context, const Copy& copy, const Subgraph& stretch) {
  const Window& window = *stretch.copy;
  for (const NodeId id : window.nodes) {
    if (const auto* invalid = copy.converted.nodes[id].op.get_if<op::Invalid>()) return invalid->reason;
  }
  try {
    CopyContext(copy, copy.ask(context, stretch)->evidence, context).reference.get(window.outputs);
  } catch (const InvalidInputs& error) {
    return error.what();
  } catch (const Unsupported&) {
    // Only the executor can tell.
  }
  return std::nullopt;
}

/// A size, or something made from sizes, that the copy holds as a constant with which the original would agree with it.
std::optional<ValueId> misfolded_in(const Context& context, const Copy& copy, const Finding& finding) {
  constexpr int kMostTried = 32;
  const Evidence& evidence = *finding.evidence;
  const Window& window = evidence.window;
  std::unordered_map<ValueId, Value> fed;
  for (std::size_t i = 0; i < window.inputs.size(); ++i) fed[window.inputs[i]] = evidence.inputs[i];
  const double tolerance = rounding_tolerance_in(copy.converted, {});
  if (separation(evidence.expected.front(), evidence.actual.front()) <= tolerance) return std::nullopt;
  int tried = 0;
  for (const NodeId node : window.nodes) {
    const ValueId edge = context.graph.nodes[node].outputs.front();
    if (context.structure.role(node) != Structure::Role::ShapeDerived || edge == kAbsent) continue;
    const Value right = context.reference.get(edge);
    for (const Value& constant : evidence.copy->constants) {
      if (compare_form(right, constant).fault || identical(right, constant) || tried++ >= kMostTried) continue;
      auto given = fed;
      given[edge] = constant;
      if (separation(outcome_of(window, context.reference.oracle, given), evidence.actual.front()) <= tolerance)
        return edge;
    }
  }
  return std::nullopt;
}

}  // namespace

/// A slice may be refused for the way it was cut, and an operator whichever model it is in.
bool Copy::is_refused_for_its_conversion(const Context& context, const Subgraph& subgraph) {
  const auto is_refused = [&](const Evidence& evidence) {
    const Result<Outputs> outputs = run(evidence);
    return !outputs && outputs.failure().kind == Failure::Kind::Unsupported;
  };
  try {
    if (!file_refused_) file_refused_ = is_refused(ask(context, whole(context.graph))->evidence);
    return *file_refused_ && !is_refused(Evidence::of(subgraph.window, context));
  } catch (const Unsupported&) {
    return false;
  }
}

void Copy::blame_conversion(const Context& context, const Subgraph& subgraph, Stretch& stretch) {
  const Trial& trial = stretch.trial;
  const bool refused = trial.outcome() == Trial::Outcome::Refused;
  if (refused || trial.outcome() == Trial::Outcome::Failed) {
    const std::optional<std::string> flaw = flaw_in(context, *this, subgraph);
    if (!flaw && !(refused && is_refused_for_its_conversion(context, subgraph))) return;
    Finding& finding = stretch.finding.emplace(Finding{.kind = FindingKind::Refused});
    if (trial.finding() && !is_mended(converted)) finding.evidence = trial.finding()->evidence;
    for (const NodeId node : subgraph.copy->nodes) finding.candidate_nodes.push_back(converted.nodes[node].name);
    return set_diagnoses(finding,
                         {flaw ? remark(Code::InvalidCopy, {*flaw}) : remark(Code::RefusedCopy, {trial.reason()})});
  }
  if (trial.outcome() != Trial::Outcome::Wrong) return;
  Finding& finding = *stretch.finding;
  const Evidence& evidence = *finding.evidence;
  if (finding.kind == FindingKind::Shape && pairing.is_output(subgraph.copy->outputs.front()) &&
      evidence.actual.front().is_tensor()) {
    set_diagnoses(finding, {remark(Code::ChangedShape, {"output " + first_few({finding.tensor}),
                                                        to_string(evidence.actual.front().tensor().shape()),
                                                        to_string(evidence.expected.front().tensor().shape())})});
  }
  const std::optional<ValueId> folded = misfolded_in(context, *this, finding);
  if (!folded) return;
  end_with(finding, remark(Code::FoldedConstant, {first_few({original.edges[*folded].name})}));
  stretch.responsible = context.structure.ancestors(stretch.responsible, {&*folded, 1});
}

}  // namespace nodediff
