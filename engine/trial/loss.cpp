#include "engine/trial/loss.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "engine/ir/elements.h"

namespace nodediff {
namespace {

bool is_number(DType dtype) { return is_real(dtype) || is_integer(dtype) || dtype == DType::Bool; }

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

/// Calls `visit` with each chunk of the tensor as reals, and where it starts.
template <class Visit>
void for_each_chunk(const Tensor& tensor, const Visit& visit) {
  std::array<double, kChunk> chunk;
  for (std::int64_t begin = 0; begin < tensor.size(); begin += kChunk) {
    const std::span<double> part = std::span(chunk).first(std::min(kChunk, tensor.size() - begin));
    read_reals(tensor, begin, part);
    visit(part, begin);
  }
}

Distance distance_between_tensors(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return {INFINITY};
  if (!is_number(expected.dtype()) || !is_number(actual.dtype())) {
    const bool same = expected.dtype() == actual.dtype() &&
                      std::equal(expected.bytes(), expected.bytes() + expected.byte_size(), actual.bytes());
    return {same ? 0 : INFINITY};
  }
  Distance distance;
  double signal = 0;
  double noise = 0;
  for_each_chunk(expected, [&](std::span<const double> wanted, std::int64_t begin) {
    std::array<double, kChunk> got;
    read_reals(actual, begin, std::span(got).first(wanted.size()));
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!std::isfinite(wanted[i])) continue;
      signal += wanted[i] * wanted[i];
      const double error = std::isfinite(got[i]) ? std::fabs(got[i] - wanted[i]) : 0;
      noise += error * error;
      distance.max_abs = std::max(distance.max_abs, error);
      if (wanted[i] != 0) distance.max_rel = std::max(distance.max_rel, error / std::fabs(wanted[i]));
      distance.overflowed += !std::isfinite(got[i]);
    }
  });
  distance.relative = distance.overflowed > 0 ? INFINITY
                      : noise == 0            ? 0
                                              : std::sqrt(noise / (signal > 0 ? signal : noise));
  return distance;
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

double Distance::decibels() const { return -20 * std::log10(relative); }

void Distance::merge(const Distance& other) {
  *this = {std::max(relative, other.relative), overflowed + other.overflowed, std::max(max_abs, other.max_abs),
           std::max(max_rel, other.max_rel)};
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

Distance distance_between(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind()) return {INFINITY};
  if (expected.is_tensor()) return distance_between_tensors(expected.tensor(), actual.tensor());
  if (expected.kind() != Value::Kind::Sequence) return {};
  if (expected.items().size() != actual.items().size()) return {INFINITY};
  Distance worst;
  for (std::size_t i = 0; i < expected.items().size(); ++i)
    worst.merge(distance_between_tensors(expected.items()[i], actual.items()[i]));
  return worst;
}

Fit fit_in(const Value& value, DType dtype) {
  if (!value.is_tensor() || !is_real(value.dtype()) || !is_real(dtype) ||
      highest_of(dtype) >= highest_of(value.dtype()))
    return Fit::Fits;
  Fit fit = Fit::Fits;
  const double highest = highest_of(dtype);
  for_each_chunk(value.tensor(), [&](std::span<const double> values, std::int64_t /*begin*/) {
    for (const double element : values) {
      if (std::abs(element) <= highest || !std::isfinite(element) || std::isfinite(round_to(dtype, element))) continue;
      fit = std::max(fit, element <= kLargestSentinel ? Fit::Sentinels : Fit::Overflows);
    }
  });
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
