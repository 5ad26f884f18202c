#include "engine/trial/copy/loss.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/evaluate/chunks.h"

namespace nodediff {
namespace {

struct Types {
  std::set<DType> reals;
  int quantised_nodes = 0;
};

Types types_in(const Window& window) {
  Types found;
  for (const NodeId id : window.nodes) {
    const Node& node = window.graph->nodes[id];
    found.quantised_nodes += is_quantised(*window.graph, node);
    for (const std::vector<ValueId>* edges : {&node.inputs, &node.outputs}) {
      for (const ValueId edge : *edges) {
        if (edge != kAbsent) found.reals.insert(window.graph->edges[edge].type.dtype);
      }
    }
  }
  std::erase_if(found.reals, [](DType dtype) { return !is_real(dtype); });
  return found;
}

}  // namespace

bool is_quantised(const Graph& graph, const Node& node) {
  const OpTraits& traits = node.op.traits();
  const auto is_code = [&](ValueId edge) {
    const DType dtype = edge == kAbsent ? DType::Undefined : graph.edges[edge].type.dtype;
    return (is_integer(dtype) || is_real(dtype)) && bits_of(dtype) <= 8;
  };
  return traits.quantize || traits.dequantize ||
         (!traits.moves && !traits.cast && !traits.elementwise && std::ranges::any_of(node.inputs, is_code));
}

Loss loss_of(const Subgraph& stretch) {
  const Types before = types_in(stretch.window);
  const Types after = types_in(*stretch.copy);
  if (after.quantised_nodes > before.quantised_nodes) return Loss::Quantised;
  const auto introduces = [&](DType dtype) { return after.reals.contains(dtype) && !before.reals.contains(dtype); };
  if (introduces(DType::BFloat16)) return Loss::BFloat16;
  if (introduces(DType::Float16)) return Loss::Float16;
  return before.reals.contains(DType::Float64) && !after.reals.contains(DType::Float64) &&
                 after.reals.contains(DType::Float32)
             ? Loss::Float32
             : Loss::None;
}

RangeFit fit_in(const Value& value, DType dtype) {
  if (!value.is_tensor() || !is_real(value.dtype()) || !is_real(dtype) ||
      highest_of(dtype) >= highest_of(value.dtype()))
    return RangeFit::Fits;
  RangeFit fit = RangeFit::Fits;
  const double highest = highest_of(dtype);
  const auto add = [&](std::int64_t /*index*/, double element) {
    if (std::abs(element) > highest && std::isfinite(element) && !std::isfinite(round_to(dtype, element)))
      fit = std::max(fit, element <= kLargestSentinel ? RangeFit::Sentinels : RangeFit::Overflows);
  };
  for_elements(add, value.tensor());
  return fit;
}

Value retyped(const Value& value, DType dtype) {
  const bool related = (is_real(value.dtype()) && is_real(dtype)) || (is_integer(value.dtype()) && is_integer(dtype));
  if (!related || value.dtype() == dtype) return value;
  if (value.is_tensor()) return convert(value.tensor(), dtype);
  std::vector<Tensor> items;
  for (const Tensor& item : value.items()) items.push_back(convert(item, dtype));
  return Value::sequence(dtype, std::move(items));
}

}  // namespace nodediff
