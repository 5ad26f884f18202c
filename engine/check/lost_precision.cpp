#include "engine/check/lost_precision.h"

#include <algorithm>
#include <cmath>

#include "engine/pairing/similarity.h"
#include "engine/support/errors.h"
#include "engine/trial/question.h"

namespace nodediff {
namespace {

/// The relative error that the node typically makes on the context's values.
double typical_error(const Context& context, NodeId node) {
  const auto question = ask_within_rounding(context, window_of(context.graph, {node}), {});
  return question->judge(question->evidence.expected, Effort::Full).resolution.value_or(0) / kSigmas;
}

Values outputs_with(const Context& context, const Values& inputs, ValueId edge, const Value& value) {
  Reference reference(context.graph, context.reference.oracle);
  reference.pin(context.graph.inputs, inputs);
  reference.pin(edge, value);
  return reference.get(context.graph.outputs);
}

}  // namespace

std::optional<LostPrecision> lost_precision(const Context& context, const Window& stretch, const Value& wanted,
                                            const Values& inputs, double tolerance) try {
  LostPrecision lost;
  for (const NodeId id : stretch.nodes) {
    const ValueId output = context.graph.nodes[id].outputs[0];
    if (output == kAbsent || context.structure.role(id) != Structure::Role::Varying) continue;
    const Value value = context.reference.get(output);
    if (!value.is_tensor() || !is_real(value.dtype()) || value.dtype() == DType::Float64) continue;
    lost.dtype = value.dtype();
    const double factor = 1 + typical_error(context, id);
    std::vector<double> moved = value.tensor().dense().to_reals();
    for (double& element : moved) element *= factor;
    context.reference.pin(output, Tensor::of_reals(value.dtype(), value.tensor().shape(), moved));
  }
  if (lost.dtype == DType::Undefined) return std::nullopt;
  const ValueId end = stretch.outputs.front();
  const Value given = context.reference.get(end);
  lost.movement = separation(given, wanted);
  if (lost.movement <= tolerance || std::isinf(lost.movement)) return std::nullopt;
  const auto are_close = [&](const Value& a, const Value& b) {
    return !a.is_tensor() || separation(a, b) <= tolerance;
  };
  if (std::ranges::equal(outputs_with(context, inputs, end, given), outputs_with(context, inputs, end, wanted),
                         are_close))
    return std::nullopt;
  return lost;
} catch (const MachineTrouble&) {
  throw;
} catch (const std::runtime_error&) {
  // The stretch's own trial says why the reference cannot run it.
  return std::nullopt;
}

}  // namespace nodediff
