#include "driver/converted/loss.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/support/text.h"
#include "importers/tensors/binding.h"

namespace nodediff::converted {
namespace {

/// Masks add -1e9, or the lowest float32.
constexpr double kLargestSentinel = -1e8;
/// A stretch stands out when it is this many decibels noisier than the median one.
constexpr double kStandsOut = 6;

bool is_number(DType dtype) { return is_real(dtype) || is_integer(dtype) || dtype == DType::Bool; }

bool is_quantised(const Node& node) {
  return node.op_type.starts_with("Q") ||
         std::ranges::any_of(std::array{"uantize", "Integer", "NBits", "Bnb4"},
                             [&](const char* part) { return node.op_type.find(part) != std::string::npos; });
}

struct Arithmetics {
  std::set<DType> reals;
  int quantised_nodes = 0;
};

Arithmetics arithmetics_in(const Window& window) {
  Arithmetics found;
  for (const NodeId id : window.nodes) {
    const Node& node = window.graph->nodes[id];
    found.quantised_nodes += is_quantised(node);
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
      if (std::isfinite(got[i])) noise += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      distance.overflowed += !std::isfinite(got[i]);
    }
  });
  distance.relative = distance.overflowed > 0 ? INFINITY
                      : noise == 0            ? 0
                                              : std::sqrt(noise / (signal > 0 ? signal : noise));
  return distance;
}

}  // namespace

Narrowing narrowing_of(const Stretch& stretch) {
  const Arithmetics before = arithmetics_in(stretch.original);
  const Arithmetics after = arithmetics_in(stretch.converted);
  if (after.quantised_nodes > before.quantised_nodes) return Narrowing::Quantised;
  const auto introduces = [&](DType dtype) { return after.reals.contains(dtype) && !before.reals.contains(dtype); };
  if (introduces(DType::BFloat16)) return Narrowing::BFloat16;
  if (introduces(DType::Float16)) return Narrowing::Float16;
  return before.reals.contains(DType::Float64) && !after.reals.contains(DType::Float64) &&
                 after.reals.contains(DType::Float32)
             ? Narrowing::Float32
             : Narrowing::None;
}

Distance distance_between(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind()) return {INFINITY};
  if (expected.is_tensor()) return distance_between_tensors(expected.tensor(), actual.tensor());
  if (expected.kind() != Value::Kind::Sequence) return {};
  if (expected.items().size() != actual.items().size()) return {INFINITY};
  Distance worst;
  for (std::size_t i = 0; i < expected.items().size(); ++i) {
    const Distance item = distance_between_tensors(expected.items()[i], actual.items()[i]);
    worst = {std::max(worst.relative, item.relative), worst.overflowed + item.overflowed};
  }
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

void rank_losses(CandidateResult& result) {
  std::vector<StretchLoss>& losses = result.losses;
  std::ranges::stable_sort(
      losses, {}, [](const StretchLoss& loss) { return loss.overflow ? -INFINITY : loss.sqnr.value_or(INFINITY); });
  std::vector<StretchLoss*> noisy;
  const auto power = [](const StretchLoss* loss) { return std::pow(10, -*loss->sqnr / 10); };
  double total = 0;
  for (StretchLoss& loss : losses) {
    loss.keep_precise = loss.keep_precise || loss.overflow;
    if (!loss.sqnr) continue;
    noisy.push_back(&loss);
    total += power(&loss);
  }
  // The fewest that make half of all the noise, as far as they stand out.
  double kept = 0;
  for (StretchLoss* loss : noisy) {
    if (kept >= total / 2 || *loss->sqnr > *noisy[noisy.size() / 2]->sqnr - kStandsOut) break;
    loss->keep_precise = true;
    kept += power(loss);
  }
  std::vector<std::string> nodes;
  for (const StretchLoss& loss : losses) {
    for (const std::string& node : loss.nodes) {
      if (loss.keep_precise && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
    }
  }
  if (!nodes.empty()) result.notes.push_back("keep in higher precision: " + first_few(nodes));
  if (nodes.empty() && !noisy.empty())
    result.notes.emplace_back("the error is spread evenly: no node stands out to keep in higher precision");
}

}  // namespace nodediff::converted
