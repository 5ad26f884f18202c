#include "driver/check/coverage.h"

#include <algorithm>

#include "engine/arithmetic/allowances.h"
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

}  // namespace

Remark coverage_of(const CandidateResult& result, const Tried& tried) {
  std::string what = counted(tried.sets, "set") + " of inputs";
  if (tried.shapes > 1) what += text(" in {} shapes", tried.shapes);
  if (tried.steps > 0) what += " and " + counted(tried.steps, "decoding step");
  if (result.runs > 0) what += tried.windows ? ", nodes alone, together and run again" : ", nodes alone";
  if (!result.arithmetic.empty()) what += ", which fitted " + join(result.arithmetic, ", ");
  std::vector<double> resolutions;
  for (const NodeResult& node : result.nodes) {
    if (node.resolution > 0) resolutions.push_back(*node.resolution);
  }
  std::ranges::sort(resolutions);
  if (resolutions.empty()) {
    const bool exact = std::ranges::all_of(
        result.nodes, [](const NodeResult& node) { return node.verdict == Verdict::Match && node.max_abs == 0; });
    return remark(Code::Coverage, {what, exact ? "every result was exact" : "no node was held to a budget of its own"});
  }
  return remark(Code::Coverage, {what, text("an error of {:.0e} would have shown in most nodes alone, {:.0e} in any",
                                            resolutions[resolutions.size() / 2], resolutions.back())});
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
