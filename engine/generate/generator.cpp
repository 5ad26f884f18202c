#include "engine/generate/generator.h"

#include <algorithm>
#include <cmath>

#include "engine/generate/domain.h"
#include "engine/generate/thresholds.h"
#include "engine/platform/memory.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff::inputs {
namespace {

constexpr int kSequenceItems = 3;

/// Throws, naming the input, before anything is allocated.
void require_makeable(const Edge& input, const Shape& shape) {
  if (input.type.kind == Type::Kind::Other || input.type.dtype == DType::Undefined)
    unsupported("input '{}' has type {}, for which no values can be generated", input.name, to_string(input.type));
  try {
    require_memory(element_count(shape) * width_of(input.type.dtype));
  } catch (const Error& error) {
    throw OutOfMemory(text("input '{}' of shape {}: {}", input.name, to_string(shape), error.what()));
  }
}

/// The second extent of the first input that has one: what a length most likely measures.
std::int64_t sequence_length(const std::vector<Shape>& shapes, const Sizes& sizes) {
  const auto found = std::ranges::find_if(shapes, [](const Shape& shape) { return shape.size() > 1; });
  return found != shapes.end() ? (*found)[1] : sizes.length;
}

/// How many tokens a decoder's cache holds; 0 for a model without one.
std::int64_t cache_length(const Graph& graph, const std::vector<std::vector<Use>>& uses,
                          const std::vector<Shape>& shapes) {
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const std::optional<std::size_t> axis = cache_axis(graph, i, uses[i]);
    if (axis && *axis < shapes[i].size()) return shapes[i][*axis];
  }
  return 0;
}

}  // namespace

Generator::Generator(const Graph& graph, Settings settings, std::uint64_t seed, Evaluate evaluate)
    : graph_(graph), settings_(std::move(settings)), seed_(seed) {
  for (const ValueId input : graph.inputs) uses_.push_back(uses_of(graph, input, evaluate));
}

std::vector<Shape> Generator::shapes(const InputSet& given, const Sizes& sizes) const {
  std::map<ValueId, Shape> fixed = settings_.shapes;
  for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
    if (given.values[i].is_tensor()) fixed[graph_.inputs[i]] = given.values[i].tensor().shape();
  }
  return choose_shapes(graph_, uses_, fixed, settings_.dims, sizes);
}

Domain Generator::domain_for(std::size_t position, const std::vector<Shape>& shapes, PartialEvaluator& known,
                             const Sizes& sizes) const {
  const Edge& input = graph_.edges[graph_.inputs[position]];
  if (const auto range = settings_.ranges.find(graph_.inputs[position]); range != settings_.ranges.end())
    return {is_real(input.type.dtype) ? Domain::Kind::Uniform : Domain::Kind::Integers, range->second.low,
            range->second.high};
  const Shape& shape = shapes[position];
  Domain domain = domain_of(input, shape, uses_[position], known, sequence_length(shapes, sizes));
  domain.alternates = domain.kind == Domain::Kind::Integers;
  // New tokens follow those in the cache, as far as a table of positions reaches.
  if (domain.kind == Domain::Kind::Positions && mentions(input.name, {"position"})) {
    const double room = domain.high - domain.low + 1 - static_cast<double>(shape.empty() ? 1 : shape.back());
    domain.low += std::max(0.0, std::min(room, static_cast<double>(cache_length(graph_, uses_, shapes))));
  }
  return domain;
}

template <class Change>
std::optional<InputSet> Generator::changed(InputSet inputs, std::string_view words, const Change& change) const {
  std::vector<Shape> shapes;
  for (const Value& value : inputs.values) shapes.push_back(value.is_tensor() ? value.tensor().shape() : Shape());
  PartialEvaluator known(inputs.values);
  bool any = false;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!inputs.values[i].is_tensor() || settings_.ranges.contains(graph_.inputs[i])) continue;
    const Tensor tensor = change(i, inputs.values[i].tensor().dense(), domain_for(i, shapes, known, {}));
    if (!tensor) continue;
    inputs.values[i] = tensor;
    inputs.summaries[i].source += text(", {}", words);
    any = true;
  }
  return any ? std::optional(std::move(inputs)) : std::nullopt;
}

std::optional<InputSet> Generator::restyle(InputSet inputs, Style style) const {
  return changed(std::move(inputs), words_for(style), [&](std::size_t i, const Tensor& tensor, const Domain& domain) {
    return restyled(tensor, domain, style, mix(seed_, i));
  });
}

std::optional<InputSet> Generator::at_thresholds(InputSet inputs, int round) const {
  bool due = false;
  const auto draw_at = [&](std::size_t i, const Tensor& tensor, const Domain& domain) {
    const Thresholds thresholds(tensor, domain, uses_[i]);
    due = due || round < thresholds.rounds();
    return thresholds.rounds() > 0 ? thresholds.draw(round, mix(seed_, i)) : Tensor();
  };
  std::optional<InputSet> drawn = changed(std::move(inputs), "redrawn at the values that it is compared with", draw_at);
  return due ? drawn : std::nullopt;
}

InputSet Generator::complete(InputSet given, const Sizes& sizes, int sample) const {
  if (std::ranges::all_of(given.values, [](const Value& value) { return static_cast<bool>(value); })) return given;
  const std::vector<Shape> chosen = shapes(given, sizes);
  Values placeholders = given.values;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (given.values[i]) continue;
    const Edge& input = graph_.edges[graph_.inputs[i]];
    require_makeable(input, chosen[i]);
    if (input.type.kind == Type::Kind::Tensor) placeholders[i] = Tensor::zeros(input.type.dtype, chosen[i]);
  }
  PartialEvaluator known(std::move(placeholders));
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (given.values[i]) continue;
    const Edge& input = graph_.edges[graph_.inputs[i]];
    const DType dtype = input.type.dtype;
    const Domain domain = domain_for(i, chosen, known, sizes);
    const std::uint64_t seed = mix(mix(seed_, input.name), sample);
    if (input.type.kind == Type::Kind::Sequence) {
      std::vector<Tensor> items(kSequenceItems);
      for (int item = 0; item < kSequenceItems; ++item)
        items[item] = draw(domain, dtype, chosen[i], mix(seed, item), sample);
      given.values[i] = Value::sequence(dtype, std::move(items));
    } else if (domain.kind == Domain::Kind::Normal) {
      auto& [last_seed, last] = last_normal_[i];
      if (std::exchange(last_seed, seed) != seed || !last || last.shape() != chosen[i])
        last = draw(domain, dtype, chosen[i], seed, sample);
      given.values[i] = last;
    } else {
      given.values[i] = draw(domain, dtype, chosen[i], seed, sample);
    }
    given.summaries[i] = {input.name, describe(given.values[i]), summary_of(domain)};
  }
  return given;
}

}  // namespace nodediff::inputs
