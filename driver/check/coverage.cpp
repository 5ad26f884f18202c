#include "driver/check/coverage.h"

#include <algorithm>
#include <unordered_map>

#include "engine/arithmetic/allowances.h"
#include "engine/ir/ops/control.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// What keeps a runtime from its narrower default; empty if it has none, or if the spec chooses for it.
std::string switch_of(const Spec& spec) {
  const auto unless_given = [&](const char* key, const char* value) {
    return spec.keys.contains(key) ? "" : text("the key {}={}", key, value);
  };
  if (spec.name == "openvino") return unless_given("precision", "f32");
  if (spec.name == "tensorrt") return unless_given("tf32", "0");
  if (spec.name != "ort") return "";
  const std::string provider = spec.get("provider");
  if (provider.starts_with("cuda") || provider.starts_with("CUDA")) return unless_given("provider.use_tf32", "0");
  return "NVIDIA_TF32_OVERRIDE=0 in its environment";
}

/// To one digit. An error that is larger than one that is caught is caught too, so a tiny one needs no exponent.
std::string percent_text(double share) {
  const double percent = std::max(100 * share, 1e-4);
  return percent < 9.5 ? text("{:.1g}%", percent) : text("{:.0f}%", percent);
}

std::string sensitivity_of(const CandidateResult& result) {
  std::vector<double> resolutions;
  for (const NodeResult& node : result.nodes) {
    if (node.resolution > 0) resolutions.push_back(*node.resolution);
  }
  std::ranges::sort(resolutions);
  if (resolutions.empty()) {
    const bool exact = std::ranges::all_of(
        result.nodes, [](const NodeResult& node) { return node.verdict == Verdict::Match && node.max_abs == 0; });
    return exact ? "every result was exact" : "how small an error would have been caught was not measured";
  }
  const std::string typical = percent_text(resolutions[resolutions.size() / 2]);
  const std::string worst = percent_text(resolutions.back());
  return text("an error of {} in a node would typically be caught{}", typical,
              worst == typical ? "" : text(", and at worst one of {}", worst));
}

using Verdicts = std::unordered_map<std::string_view, Verdict>;

bool skips_a_body(const Graph& graph, const Verdicts& verdicts, const Graph* converted) {
  const auto was_skipped = [&](const auto& body) {
    for (NodeId id = 0; id < std::ssize(body->nodes); ++id) {
      if (!body->is_constant(id)) return !verdicts.contains(body->nodes[id].name);
    }
    return false;
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto own = verdicts.find(node.name);
    if (node.bodies.empty() || own == verdicts.end() || own->second == Verdict::Unchecked) return false;
    const bool branches = node.op.get_if<op::If>() != nullptr;
    const bool loops = node.op.get_if<op::Loop>() || node.op.get_if<op::Scan>() || node.op.get_if<op::SequenceMap>();
    const auto skipped = std::ranges::count_if(node.bodies, was_skipped);
    const bool known = converted == nullptr || skipped < std::ssize(node.bodies);
    return ((branches || loops) && skipped > 0 && known) ||
           std::ranges::any_of(node.bodies, [&](const auto& body) { return skips_a_body(*body, verdicts, converted); });
  });
}

}  // namespace

void note_coverage(const Tried& tried, const Tolerances& tolerances, Ledger& ledger) {
  const CandidateResult& result = ledger.result();
  std::string what = counted(tried.sets, "set") + " of inputs";
  if (tried.shapes > 1) what += text(" in {} shapes", tried.shapes);
  if (tried.steps > 0) what += " and " + counted(tried.steps, "decoding step");
  if (result.runs > 0) what += tried.windows ? ", on single nodes, groups and the whole model" : ", on single nodes";
  if (!result.arithmetic.empty()) what += ", allowing for " + join(result.arithmetic, ", ");
  ledger.note(remark(Code::Coverage, {what, sensitivity_of(result)}));
  if (tolerances.all || !tolerances.by_op.empty() || !tolerances.by_node.empty())
    ledger.note(remark(Code::FixedTolerance));
}

bool skips_a_body(const Graph& graph, const CandidateResult& result, const Graph* converted) {
  Verdicts verdicts;
  for (const NodeResult& node : result.nodes) verdicts.emplace(node.name, node.verdict);
  return skips_a_body(graph, verdicts, converted);
}

std::optional<Remark> default_arithmetic_of(const Spec& spec, const ExecutorTraits& traits,
                                            const CandidateResult& result) {
  const std::string off = switch_of(spec);
  if (off.empty()) return std::nullopt;
  for (const Allowance& allowance : kAllowances) {
    if (traits.arithmetic.*allowance.flag && std::ranges::count(result.arithmetic, allowance.name) > 0)
      return remark(Code::ByDefault, {std::string(allowance.words), off});
  }
  return std::nullopt;
}

}  // namespace nodediff
