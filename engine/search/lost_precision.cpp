#include "engine/search/lost_precision.h"

#include <algorithm>
#include <cmath>

#include "engine/analysis/likeness.h"
#include "engine/support/errors.h"
#include "engine/trial/question.h"

namespace nodediff {
namespace {

/// The relative error that the node typically makes on the scene's values.
double typical_error(const Scene& scene, NodeId node) {
  const auto question = ask_within_rounding(scene, window_of(scene.graph, {node}), {});
  return question->judge(question->evidence.expected, Effort::Full).resolution.value_or(0) / kSigmas;
}

Values outputs_with(const Scene& scene, const Values& inputs, ValueId edge, const Value& value) {
  Reference reference(scene.graph, scene.reference.oracle);
  reference.pin(scene.graph.inputs, inputs);
  reference.pin(edge, value);
  return reference.get(scene.graph.outputs);
}

}  // namespace

std::optional<LostPrecision> lost_precision(const Scene& scene, const Window& stretch, const Value& wanted,
                                            const Values& inputs, double drift) try {
  LostPrecision lost;
  for (const NodeId id : stretch.nodes) {
    const ValueId output = scene.graph.nodes[id].outputs[0];
    if (output == kAbsent || scene.structure.role(id) != Structure::Role::Varying) continue;
    const Value value = scene.reference.get(output);
    if (!value.is_tensor() || !is_real(value.dtype()) || value.dtype() == DType::Float64) continue;
    lost.dtype = value.dtype();
    const double factor = 1 + typical_error(scene, id);
    std::vector<double> moved = value.tensor().dense().to_reals();
    for (double& element : moved) element *= factor;
    scene.reference.pin(output, Tensor::of_reals(value.dtype(), value.tensor().shape(), moved));
  }
  if (lost.dtype == DType::Undefined) return std::nullopt;
  const ValueId end = stretch.outputs.front();
  const Value given = scene.reference.get(end);
  lost.movement = separation(given, wanted);
  if (lost.movement <= drift || std::isinf(lost.movement)) return std::nullopt;
  const auto are_close = [&](const Value& a, const Value& b) { return !a.is_tensor() || separation(a, b) <= drift; };
  if (std::ranges::equal(outputs_with(scene, inputs, end, given), outputs_with(scene, inputs, end, wanted), are_close))
    return std::nullopt;
  return lost;
} catch (const MachineTrouble&) {
  throw;
} catch (const std::runtime_error&) {
  // The stretch's own trial says why the reference cannot run it.
  return std::nullopt;
}

}  // namespace nodediff
