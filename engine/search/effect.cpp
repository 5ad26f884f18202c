#include "engine/search/effect.h"

#include <cmath>

#include "engine/ir/statistics.h"

namespace nodediff {

void measure_effects(const Scene& scene, Subject* /*subject*/, const WholeRun& whole, CandidateResult& result) {
  for (std::size_t i = 0; i < whole.edges.size(); ++i) {
    const Value expected = scene.reference.get(whole.edges[i]);
    if (!expected.is_tensor() || !is_real(expected.dtype()) || compare_form(expected, whole.actual[i]).fault) continue;
    const double error = relative_error(expected.tensor(), whole.actual[i].tensor().dense());
    Agreement& agreement = result.outputs.emplace_back(Agreement{scene.graph.edges[whole.edges[i]].name});
    if (error > 0) agreement.sqnr = -20 * std::log10(error);
  }
}

}  // namespace nodediff
