#pragma once

#include <map>
#include <string>

#include "engine/analysis/structure.h"
#include "engine/generate/request.h"

namespace nodediff::inputs {

struct Interval {
  double low = 0;
  double high = 0;
};

/// What --dim, --shape and --range say, checked against a model.
struct Settings {
  std::map<std::string, std::int64_t> dims;
  std::map<ValueId, Shape> shapes;
  std::map<ValueId, Interval> ranges;

  /// Throws Error, suggesting the nearest name.
  Settings(const Graph& graph, const InputRequest& request);
  bool mentions(ValueId input) const { return shapes.contains(input) || ranges.contains(input); }
};

/// Whether a shape has the rank and the fixed extents of a type.
bool suits(const Shape& shape, const Type& type);

/// Whether the name holds one of these lower-case words, in any case.
bool mentions(std::string_view name, std::initializer_list<std::string_view> words);

}  // namespace nodediff::inputs
