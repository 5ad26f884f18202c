#pragma once

#include <map>
#include <vector>

#include "engine/generate/settings.h"
#include "engine/generate/trace.h"

namespace nodediff::inputs {

/// A size for each kind of open dimension.
struct Sizes {
  static constexpr std::int64_t kOtherBatch = -1;

  /// 0 means `several`, or 1 where one item is large. kOtherBatch means 1, or 2 where one item is large.
  std::int64_t batch = 0;
  /// Odd and past a tile of 64, so that kernels need their tails.
  std::int64_t length = 67;
  /// The length of a key/value cache.
  std::int64_t past = 7;
  std::int64_t image = 224;
  /// Integer inputs hold one step of a decoder, whatever the other lengths are.
  bool single_step = false;
  std::int64_t several = 3;
};

/// A short prompt before an empty cache, so that decoding passes each position in turn.
inline constexpr Sizes kPromptSizes{.batch = 1, .length = 5, .past = 0};

/// For a model that rejects the usual sizes: those for one step of a decoder, then round ones.
std::vector<Sizes> sizes_to_try(const Sizes& usual);

/// The open axis along which an input, given by its position, grows as a decoder's cache. Nothing if it is no cache.
std::optional<std::size_t> cache_axis(const Graph& graph, std::size_t input, const std::vector<Use>& uses);

/// One shape per input of the graph. `uses` has one entry per input too, and `fixed` has the shapes already settled.
/// Throws Error where `fixed` and `dims` contradict each other.
std::vector<Shape> choose_shapes(const Graph& graph, const std::vector<std::vector<Use>>& uses,
                                 const std::map<ValueId, Shape>& fixed, const std::map<std::string, std::int64_t>& dims,
                                 const Sizes& sizes);

}  // namespace nodediff::inputs
