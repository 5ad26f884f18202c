#include "engine/trial/whole_run.h"

#include <algorithm>

#include "engine/ir/statistics.h"

namespace nodediff {

WholeRun::WholeRun(const Context& context, const Source& source, const Trial& file) {
  if (!file.has_values()) return;
  if (file.passed()) resolution = file.judgement().unsettled_shape ? 1 : file.judgement().resolution.value_or(0);
  if (file.passed()) doubt = file.judgement().doubt();
  const Window& window = file.window();
  const auto is_random = [&](NodeId node) { return context.structure.is_random(node); };
  for (std::size_t i = 0; const Value& value : source.as_outputs(file.question()->evidence, file.actual())) {
    const ValueId edge = window.outputs[i++];
    if (std::ranges::any_of(window.nodes, is_random) &&
        std::ranges::any_of(context.structure.ancestors(window.nodes, {&edge, 1}), is_random))
      continue;
    edges.push_back(edge);
    actual.push_back(value);
  }
}

bool WholeRun::has_drifted(const Context& context) const {
  // Outputs whose second digit is off would make a user doubt a pass. A deep model in a half type loses that anyway.
  constexpr double kDrift = 0.01;
  constexpr double kHalfDrift = 0.05;
  for (std::size_t i = 0; i < edges.size(); ++i) {
    const Value expected = context.reference.get(edges[i]);
    if (!expected.is_tensor() || !is_real(expected.dtype()) || compare_form(expected, actual[i]).fault) continue;
    if (relative_error(expected.tensor(), actual[i].tensor().dense()) >
        (is_half(expected.dtype()) ? kHalfDrift : kDrift))
      return true;
  }
  return false;
}

}  // namespace nodediff
