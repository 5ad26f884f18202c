#include "engine/search/copy_faults.h"

#include <algorithm>

#include "engine/evaluate/replay.h"
#include "engine/ir/ops/invalid.h"
#include "engine/pairing/by_value.h"
#include "engine/support/errors.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"

namespace nodediff {

Members CopyFaults::examine(Trial& trial, const Subgraph& stretch, Members working) {
  const bool refused = trial.outcome == Trial::Outcome::Refused;
  if (refused || trial.outcome == Trial::Outcome::Failed) {
    const std::optional<std::string> flaw = flaw_in(stretch);
    if (!flaw && !(refused && is_refused_for_its_conversion(stretch))) return working;
    Finding finding{.kind = FindingKind::Refused};
    if (trial.finding && !is_mended(copy_.converted)) finding.evidence = trial.finding->evidence;
    for (const NodeId node : stretch.copy->nodes) finding.candidate_nodes.push_back(copy_.converted.nodes[node].name);
    set_diagnoses(finding, {flaw ? remark(Code::InvalidCopy, {*flaw}) : remark(Code::RefusedCopy, {trial.reason})});
    trial.finding = std::move(finding);
    return working;
  }
  if (trial.outcome != Trial::Outcome::Wrong || !trial.finding->evidence) return working;
  Finding& finding = *trial.finding;
  const Evidence& evidence = *finding.evidence;
  if (finding.kind == FindingKind::Shape && copy_.pairing.is_output(stretch.copy->outputs.front()) &&
      evidence.actual.front().is_tensor()) {
    set_diagnoses(finding, {remark(Code::ChangedShape, {"output " + first_few({finding.tensor}),
                                                        to_string(evidence.actual.front().tensor().shape()),
                                                        to_string(evidence.expected.front().tensor().shape())})});
  }
  const std::optional<ValueId> folded = misfolded_in(finding);
  if (!folded) return working;
  end_with(finding, remark(Code::FoldedConstant, {first_few({context_.graph.edges[*folded].name})}));
  return context_.structure.ancestors(working, {&*folded, 1});
}

std::optional<std::string> CopyFaults::flaw_in(const Subgraph& stretch) const {
  const Window& window = *stretch.copy;
  for (const NodeId id : window.nodes) {
    if (const auto* invalid = copy_.converted.nodes[id].op.get_if<op::Invalid>()) return invalid->reason;
  }
  try {
    CopyContext(copy_, copy_.ask(context_, stretch)->evidence, context_).reference.get(window.outputs);
  } catch (const InvalidInputs& error) {
    return error.what();
  } catch (const Unsupported&) {
    // Only the executor can tell.
  }
  return std::nullopt;
}

/// A slice may be refused for the way it was cut, and an operator whichever model it is in.
bool CopyFaults::is_refused_for_its_conversion(const Subgraph& stretch) {
  const auto is_refused = [&](const Evidence& evidence) {
    const Result<Outputs> outputs = copy_.run(evidence);
    return !outputs && outputs.failure().kind == Failure::Kind::Unsupported;
  };
  try {
    if (!file_refused_) file_refused_ = is_refused(copy_.ask(context_, copy_.whole(context_.graph))->evidence);
    return *file_refused_ && !is_refused(Evidence::of(stretch.window, context_));
  } catch (const Unsupported&) {
    return false;
  }
}

/// A size, or something made from sizes, that the copy holds as a constant with which the original would agree with it.
std::optional<ValueId> CopyFaults::misfolded_in(const Finding& finding) const {
  constexpr int kMostTried = 32;
  const Evidence& evidence = *finding.evidence;
  const Window& window = evidence.window;
  std::unordered_map<ValueId, Value> fed;
  for (std::size_t i = 0; i < window.inputs.size(); ++i) fed[window.inputs[i]] = evidence.inputs[i];
  const double drift = drift_in(copy_.converted, {});
  if (separation(evidence.expected.front(), evidence.actual.front()) <= drift) return std::nullopt;
  int tried = 0;
  for (const NodeId node : window.nodes) {
    const ValueId edge = context_.graph.nodes[node].outputs.front();
    if (context_.structure.role(node) != Structure::Role::ShapeDerived || edge == kAbsent) continue;
    const Value right = context_.reference.get(edge);
    for (const Value& constant : evidence.copy->constants) {
      if (compare_form(right, constant).fault || identical(right, constant) || tried++ >= kMostTried) continue;
      auto given = fed;
      given[edge] = constant;
      if (separation(outcome_of(window, context_.reference.oracle, given), evidence.actual.front()) <= drift)
        return edge;
    }
  }
  return std::nullopt;
}

}  // namespace nodediff
