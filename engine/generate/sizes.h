#pragma once

#include <map>
#include <vector>

#include "engine/generate/settings.h"
#include "engine/generate/trace.h"

namespace nodediff::inputs {

/// A size for each kind of open dimension.
struct Sizes {
  /// 0 means 2, or 1 where one item is large.
  std::int64_t batch = 0;
  std::int64_t length = 32;
  /// The length of a key/value cache.
  std::int64_t past = 8;
  std::int64_t image = 224;
  /// Integer inputs hold one step of a decoder, whatever the other lengths are.
  bool single_step = false;
};

/// The default first, then others for a model that rejects it.
std::vector<Sizes> sizes_to_try();

/// One shape per input of the graph. `uses` has one entry per input too, and `fixed` has the shapes already settled.
/// Throws Error where `fixed` and `dims` contradict each other.
std::vector<Shape> choose_shapes(const Graph& graph, const std::vector<std::vector<Use>>& uses,
                                 const std::map<ValueId, Shape>& fixed, const std::map<std::string, std::int64_t>& dims,
                                 const Sizes& sizes);

}  // namespace nodediff::inputs
