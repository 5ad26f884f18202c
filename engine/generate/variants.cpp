#include "engine/generate/variants.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "engine/ir/ops/predictors.h"
#include "engine/support/random.h"

namespace nodediff::inputs {
namespace {

/// Pixels that nobody normalised.
constexpr double kLarge = 255;
/// For a model whose half types overflow on those.
constexpr double kModerate = 16;
/// Past float16's range, while its square and a long sum of those still fit float32.
constexpr double kHuge = 1e6;
constexpr double kSmall = 1e-2;
/// Variances fall below any usual epsilon.
constexpr double kTiny = 1e-4;
/// One special value for each of so many elements, and at least one, so that most results stay finite.
constexpr std::int64_t kElementsPerSpecial = 4096;
/// Each round is a run of the model. These try three thresholds of a lone number, with the gaps around them.
constexpr int kThresholdRounds = 8;
/// A row takes one path through each tree, and costs next to nothing.
constexpr std::int64_t kRowsForTrees = 515;

Tensor restyled_reals(const Tensor& tensor, Style style, std::uint64_t seed) {
  std::vector<double> values = tensor.to_reals();
  const auto map = [&](const auto& change) {
    for (double& value : values) value = change(value);
    return Tensor::of_reals(tensor.dtype(), tensor.shape(), values);
  };
  const auto scaled = [&](double factor) { return map([&](double x) { return factor * x; }); };
  switch (style) {
    case Style::Positive:
    case Style::Negative:
      return map([&](double x) { return (style == Style::Positive ? 1 : -1) * (0.1 + std::fabs(x) / 2); });
    case Style::Small:
      return scaled(kSmall);
    case Style::Tiny:
      return scaled(kTiny);
    case Style::Moderate:
      return scaled(kModerate);
    case Style::Large:
      return scaled(kLarge);
    case Style::LargeNegated:
      return scaled(-kLarge);
    case Style::Huge:
      return highest_of(tensor.dtype()) > kHuge * kHuge ? scaled(kHuge) : Tensor();
    case Style::Nan:
    case Style::Infinite:
      // Whether a maximum keeps one depends on where in a vector it lies, so a few places are tried.
      for (std::int64_t i = 0;
           i < std::min<std::int64_t>((tensor.size() + 3) / 4, 3 + tensor.size() / kElementsPerSpecial); ++i)
        values[mix(seed, i) % values.size()] = style == Style::Nan ? NAN : i % 2 == 0 ? INFINITY : -INFINITY;
      return scaled(1);
    default:
      return {};
  }
}

Tensor restyled_integers(const Tensor& tensor, const Domain& domain, Style style, std::uint64_t seed) {
  std::vector<std::int64_t> values = tensor.to_integers();
  const int bits = style == Style::Thousands ? 12 : style == Style::Millions ? 24 : style == Style::Billions ? 33 : 0;
  if (style == Style::NegativeIndices && domain.role == Domain::Role::Index && is_signed(tensor.dtype())) {
    for (std::size_t i = 0; i < values.size(); i += 2)
      values[i] -= values[i] >= 0 ? static_cast<std::int64_t>(domain.high) + 1 : 0;
  } else if (style == Style::ZeroLengths && domain.role == Domain::Role::Length) {
    values.back() = 0;
  } else if (bits > 0 && domain.role == Domain::Role::Free && bits + 2 < bits_of(tensor.dtype())) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto odd = static_cast<std::int64_t>((std::uint64_t{1} << bits) | mix(seed, i) >> (64 - bits) | 1U);
      values[i] = i % 2 == 1 && is_signed(tensor.dtype()) ? -odd : odd;
    }
  } else {
    return {};
  }
  return Tensor::of_integers(tensor.dtype(), tensor.shape(), values);
}

}  // namespace

std::string_view words_for(Style style) {
  constexpr std::string_view kNames[]{"as it is",           "made positive",
                                      "made negative",      "times 0.01",
                                      "times 0.0001",       "times 16",
                                      "times 255",          "times -255",
                                      "times a million",    "with negative indices",
                                      "with a length of 0", "redrawn past 2^12",
                                      "redrawn past 2^24",  "redrawn past 2^33",
                                      "with some NaN",      "with some infinities"};
  return kNames[static_cast<std::size_t>(style)];
}

Variant opposite_of(const Sizes& usual) {
  Sizes other_batch = usual;
  other_batch.batch = usual.batch == 1 ? 2 : usual.batch == 0 ? Sizes::kOtherBatch : 1;
  const auto shortened = [](Sizes sizes, bool single_step) {
    sizes.length = 5;
    sizes.image = 67;
    sizes.single_step = sizes.single_step || single_step;
    return sizes;
  };
  return {.sizes = {shortened(other_batch, true), shortened(other_batch, false), other_batch, shortened(usual, false),
                    usual}};
}

std::vector<Variant> other_values() { return {{Style::Positive}, {Style::Negative}, {Style::Small}}; }

std::vector<Variant> threshold_variants(const Graph& graph, const Sizes& usual) {
  std::vector<Sizes> sizes{usual};
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.get_if<op::Forest>() != nullptr; }))
    sizes.insert(sizes.begin(), usual)->batch = kRowsForTrees;
  std::vector<Variant> all;
  for (int round = 0; round < kThresholdRounds; ++round) all.push_back({.sizes = sizes, .round = round});
  return all;
}

std::vector<Variant> scaled_variants() {
  return {{Style::Large, {}, "large"},
          {Style::Tiny, {}, "small"},
          {Style::LargeNegated, {}, "large"},
          {Style::Moderate, {}, "large"}};
}

std::vector<Variant> thorough_variants(const Sizes& usual) {
  std::vector<Variant> all;
  // Exactly one tile with an empty cache, a batch past a vector's width, and one element past two large tiles.
  for (const auto& [batch, length, past, image] :
       {std::tuple(2, 64, 0, 64), std::tuple(9, 13, 33, 33), std::tuple(1, 257, 130, 257)}) {
    Variant& variant = all.emplace_back(Variant{.trigger = "shape"});
    for (const std::int64_t fitting : {length, length / 2 + 1})
      variant.sizes.push_back({batch, fitting, past, image, usual.single_step});
    variant.sizes.push_back({batch, usual.length, past, usual.image, usual.single_step});
  }
  for (const Style style : {Style::Large, Style::Huge}) all.push_back({style, {}, "large"});
  all.push_back({Style::Tiny, {}, "small"});
  for (const Style style :
       {Style::NegativeIndices, Style::ZeroLengths, Style::Thousands, Style::Millions, Style::Billions})
    all.push_back({style, {}, "integers"});
  for (const Style style : {Style::Nan, Style::Infinite}) all.push_back({style, {}, "nonfinite"});
  return all;
}

Tensor restyled(const Tensor& tensor, const Domain& domain, Style style, std::uint64_t seed) {
  if (tensor.size() == 0) return {};
  if (is_integer(tensor.dtype())) return restyled_integers(tensor, domain, style, seed);
  const bool free = is_real(tensor.dtype()) && bits_of(tensor.dtype()) >= 16 && domain.kind == Domain::Kind::Normal;
  return free ? restyled_reals(tensor, style, seed) : Tensor();
}

}  // namespace nodediff::inputs
