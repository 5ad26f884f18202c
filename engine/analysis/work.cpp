#include "engine/analysis/work.h"

#include <algorithm>
#include <cmath>

namespace nodediff {

double work_of(const Node& node, std::span<const Value> inputs, std::span<const Value> outputs) {
  const auto size_of = [](std::span<const Value> values, std::size_t i) {
    return i < values.size() && values[i].is_tensor() ? static_cast<double>(values[i].tensor().size()) : 0;
  };
  const OpTraits& traits = node.op.traits();
  if (traits.moves || traits.reads_shape || traits.cast || !node.bodies.empty()) return 0;
  const double a = size_of(inputs, 0);
  const double b = size_of(inputs, 1);
  const double result = size_of(outputs, 0);
  if (a == 0 || b == 0 || inputs[0].tensor().rank() == 0 || inputs[1].tensor().rank() == 0) return std::max(a, result);
  const auto depth = static_cast<double>(inputs[0].tensor().shape().back());
  const double filter = b / static_cast<double>(inputs[1].tensor().shape().front());
  if (node.op_type == "LSTM" || node.op_type == "GRU" || node.op_type == "RNN")
    return a / depth * (b + size_of(inputs, 2));
  if (!traits.product) return std::max(a, result);
  if (node.op_type == "ConvTranspose") return a * filter;
  if (node.op_type.ends_with("Conv")) return result * filter;
  if (node.op_type.find("MatMul") != std::string::npos) return result * depth;
  // Exact for one product of two matrices.
  return std::sqrt(a * b * result);
}

}  // namespace nodediff
