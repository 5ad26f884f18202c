#include "engine/generate/settings.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "engine/generate/symbols.h"
#include "engine/support/text.h"

namespace nodediff::inputs {
namespace {

struct Assignment {
  std::string name;
  std::string value;
  /// For messages: "--dim batch=2".
  std::string typed;
};

Assignment assignment(std::string_view option, const std::string& word, std::string_view form) {
  const std::size_t equals = word.rfind('=');
  require(equals != std::string::npos && equals > 0, "{} takes {}, not '{}'", option, form, word);
  return {word.substr(0, equals), word.substr(equals + 1), text("{} {}", option, word)};
}

ValueId input_named(const Graph& graph, const Assignment& given, bool optional) {
  std::vector<std::string> names;
  for (const ValueId input : graph.inputs) {
    if (graph.edges[input].name == given.name) return input;
    names.push_back(graph.edges[input].name);
  }
  require(optional, "{}: the model has no input '{}' (it takes {}){}", given.typed, given.name, wanted_inputs(graph),
          suggestion(given.name, names));
  return kAbsent;
}

std::int64_t parse_extent(const std::string& number, const std::string& typed) {
  const std::int64_t extent = parse_integer(number, typed);
  require(extent >= 0, "{}: a size cannot be negative", typed);
  return extent;
}

Shape parse_shape(const Assignment& given, const Type& type) {
  std::string extents = given.value;
  std::ranges::replace(extents, ',', 'x');
  std::erase_if(extents, [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
  Shape shape;
  if (!extents.empty()) {
    for (const std::string& extent : split(extents, 'x')) shape.push_back(parse_extent(extent, given.typed));
  }
  require(suits(shape, type), "{}: the model wants {}", given.typed, to_string(type));
  return shape;
}

Interval parse_range(const Assignment& given, DType dtype) {
  const std::vector<std::string> ends = split(given.value, ':');
  require(ends.size() == 2, "--range takes INPUT=LO:HI, not '{}={}'", given.name, given.value);
  const Interval range{parse_real(ends[0], given.typed), parse_real(ends[1], given.typed)};
  require(range.low <= range.high && std::isfinite(range.high - range.low),
          "{}: LO and HI must be finite, and LO must not exceed HI", given.typed);
  require(is_real(dtype) || is_integer(dtype) || dtype == DType::Bool, "{}: a {} input has no range", given.typed,
          name_of(dtype));
  require(range.low >= lowest_of(dtype) && range.high <= highest_of(dtype), "{}: {} holds only {} to {}", given.typed,
          name_of(dtype), lowest_of(dtype), highest_of(dtype));
  require(is_real(dtype) || std::ceil(range.low) <= range.high, "{}: the range holds no integer", given.typed);
  return range;
}

}  // namespace

Settings::Settings(const Graph& graph, const InputRequest& request) {
  const std::vector<std::string> symbols = symbols_of(graph);
  for (const std::string& word : request.dims) {
    const Assignment given = assignment("--dim", word, "NAME=N");
    const std::int64_t extent = parse_extent(given.value, given.typed);
    require(request.many_models || std::ranges::count(symbols, given.name) > 0,
            "{}: the model has no symbolic dimension '{}' (it takes {}){}", given.typed, given.name,
            wanted_inputs(graph), suggestion(given.name, symbols));
    dims[given.name] = extent;
  }
  for (const std::string& word : request.shapes) {
    const Assignment given = assignment("--shape", word, "INPUT=1x3x224x224");
    const ValueId input = input_named(graph, given, request.many_models);
    if (input == kAbsent) continue;
    const Type& type = graph.edges[input].type;
    shapes[input] = parse_shape(given, type);
    // One model's shape outranks a dimension that is meant for many.
    if (!request.many_models || !type.dimensions) continue;
    for (const Dimension& dimension : *type.dimensions) dims.erase(dimension.symbol);
  }
  for (const std::string& word : request.ranges) {
    const Assignment given = assignment("--range", word, "INPUT=LO:HI");
    const ValueId input = input_named(graph, given, request.many_models);
    if (input != kAbsent) ranges[input] = parse_range(given, graph.edges[input].type.dtype);
  }
}

bool suits(const Shape& shape, const Type& type) {
  return !type.dimensions ||
         std::ranges::equal(shape, *type.dimensions, [](std::int64_t extent, const Dimension& wanted) {
           return wanted.is_open() || wanted.size == extent;
         });
}

bool mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

}  // namespace nodediff::inputs
