#pragma once

#include <string_view>
#include <vector>

#include "engine/generate/domain.h"
#include "engine/generate/sizes.h"

// The inputs that a check tries beside its samples.

namespace nodediff::inputs {

enum class Style {
  Plain,
  Positive,
  Negative,
  Small,
  Tiny,
  Moderate,
  Large,
  LargeNegated,
  Huge,
  NegativeIndices,
  ZeroLengths,
  /// Integers whose squares, or which themselves, are too long for float32; and integers too long for int32.
  Thousands,
  Millions,
  Billions,
  Nan,
  Infinite,
};

/// "times 255"
std::string_view words_for(Style style);

struct Variant {
  Style style = Style::Plain;
  /// New inputs are drawn with the first of these that the model takes. With none, the first sample is restyled.
  std::vector<Sizes> sizes;
  /// What a finding that needs it is said to need.
  std::string_view trigger;
  /// If set, values are drawn at the graph's thresholds, for the time of this number.
  std::optional<int> round;
};

/// What `usual` sizes leave out: the other kind of batch, one token, and the other value of each flag.
Variant opposite_of(const Sizes& usual);
/// Mild values for a model whose nodes or branches the first sample did not reach.
std::vector<Variant> other_values();
/// Values that equal what the graph compares them with, and values on both sides. Later rounds try those left over.
std::vector<Variant> threshold_variants(const Graph& graph, const Sizes& usual);
/// The scales at which a model shows how far the arguments of its nodes can range, the most informative first.
std::vector<Variant> scaled_variants();
std::vector<Variant> thorough_variants(const Sizes& usual);

/// A tensor of this domain in that style; nothing where the style does not apply.
Tensor restyled(const Tensor& tensor, const Domain& domain, Style style, std::uint64_t seed);

}  // namespace nodediff::inputs
