#include "driver/check/coverage.h"

#include <algorithm>

#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {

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

}  // namespace nodediff
