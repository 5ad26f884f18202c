#include "engine/generate/generator.h"

#include <algorithm>
#include <cmath>

#include "engine/generate/domain.h"
#include "engine/support/memory.h"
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
  Probe probe(std::move(placeholders));
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (given.values[i]) continue;
    const Edge& input = graph_.edges[graph_.inputs[i]];
    const DType dtype = input.type.dtype;
    const auto range = settings_.ranges.find(graph_.inputs[i]);
    const Domain domain = range == settings_.ranges.end()
                              ? domain_of(input, chosen[i], uses_[i], probe, sequence_length(chosen, sizes))
                              : Domain{is_real(dtype) ? Domain::Kind::Uniform : Domain::Kind::Integers,
                                       range->second.low, range->second.high};
    const std::uint64_t seed = mix(mix(seed_, input.name), sample);
    if (input.type.kind == Type::Kind::Sequence) {
      std::vector<Tensor> items(kSequenceItems);
      for (int item = 0; item < kSequenceItems; ++item)
        items[item] = draw(domain, dtype, chosen[i], mix(seed, item), sample);
      given.values[i] = Value::sequence(dtype, std::move(items));
    } else {
      given.values[i] = draw(domain, dtype, chosen[i], seed, sample);
    }
    given.summaries[i] = {input.name, describe(given.values[i]), summary_of(domain)};
  }
  return given;
}

}  // namespace nodediff::inputs
