#include "engine/trial/deployment.h"

#include <algorithm>
#include <map>

#include "engine/analysis/windows.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::int64_t kLongestList = 8;

/// A race that spoils one run in seven shows in 25 runs 98 times in a hundred. Only cheap windows can afford that: a
/// run is taken to cost its inputs and constants, and a fixed amount for each node.
constexpr std::size_t kMostRepeats = 24;
constexpr std::size_t kBytesForRepeats = std::size_t{16} << 20U;
constexpr std::size_t kBytesPerNode = std::size_t{64} << 10U;

int repeats_for(const Evidence& evidence) {
  std::size_t cost = kBytesPerNode * (evidence.window.nodes.size() + 1);
  for (const Values* values : {&evidence.inputs, &evidence.constants}) {
    for (const Value& value : *values) cost += value.byte_size();
  }
  return static_cast<int>(std::min(kMostRepeats, kBytesForRepeats / cost));
}

/// One extent of one input, in the judged run and in each earlier one.
Shape extents_of(const Values& judged, const std::vector<Values>& runs, std::size_t input, std::size_t axis) {
  Shape extents{judged[input].tensor().shape()[axis]};
  for (const Values& run : runs) {
    const bool has_axis = run[input].is_tensor() && axis < run[input].tensor().shape().size();
    extents.push_back(has_axis ? run[input].tensor().shape()[axis] : extents[0]);
  }
  return extents;
}

bool varies(const Shape& extents) { return std::ranges::count(extents, extents[0]) < std::ssize(extents); }

}  // namespace

Deployment::Deployment(const Context& context, std::span<const Values> earlier) : context_(context) {
  for (std::size_t run = 0; run < earlier.size(); ++run) {
    if (run == 0 || !std::ranges::equal(earlier[run], earlier[run - 1], identical)) {
      Reference& reference = references_.emplace_back(context.graph, context.reference.oracle);
      reference.set_checkpoints(edges_between_bands(context.structure));
      reference.pin(context.graph.inputs, earlier[run]);
    }
    runs_.push_back(&references_.back());
  }
}

Context Deployment::cold() const {
  return {context_.graph, context_.structure, context_.reference, context_.settings, this};
}

Context Deployment::warm() const {
  Context context = cold();
  context.warm = true;
  return context;
}

void Deployment::apply(Evidence& evidence, const Evidence::ValuesIn& values_in, bool with_earlier_runs) const {
  Window& window = evidence.window;
  window.as_deployed = true;
  std::vector<Values> runs;
  std::vector<Values> constants;
  for (Reference* reference : runs_) {
    try {
      Values fixed = values_in(*reference, window.constants);
      runs.push_back(values_in(*reference, window.inputs));
      constants.push_back(std::move(fixed));
    } catch (const MachineTrouble&) {
      throw;
    } catch (const std::runtime_error&) {
      // The reference rejects that run, so it is left out.
      continue;
    }
  }
  // What was computed from shapes is no constant where the shapes change.
  for (std::size_t i = window.constants.size(); with_earlier_runs && i-- > 0;) {
    if (window.graph->edges[window.constants[i]].constant ||
        std::ranges::all_of(constants, [&](const Values& run) { return identical(run[i], evidence.constants[i]); }))
      continue;
    window.inputs.push_back(window.constants[i]);
    evidence.inputs.push_back(evidence.constants[i]);
    for (std::size_t run = 0; run < runs.size(); ++run) runs[run].push_back(constants[run][i]);
    window.constants.erase(window.constants.begin() + static_cast<std::ptrdiff_t>(i));
    evidence.constants.erase(evidence.constants.begin() + static_cast<std::ptrdiff_t>(i));
  }
  evidence.types = types_of(evidence, runs);
  if (!with_earlier_runs) return;
  evidence.earlier = std::move(runs);
  evidence.repeats = runs_.empty() || !repeats_ ? 0 : repeats_for(evidence);
}

/// Inner tensors have no declared symbols. An extent that changes from run to run gets one, and so does one that
/// equals an open dimension of the model's inputs in every run.
std::vector<Type> Deployment::types_of(const Evidence& evidence, const std::vector<Values>& runs) const {
  const Graph& graph = context_.graph;
  const Values inputs = context_.reference.get(graph.inputs);
  std::vector<Values> earlier;
  for (std::size_t run = 0; run < runs.size() && runs.size() == runs_.size(); ++run)
    earlier.push_back(runs_[run]->get(graph.inputs));
  std::map<Shape, std::string> symbols;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& declared = graph.edges[graph.inputs[i]].type.dimensions;
    if (!declared || !inputs[i].is_tensor() || declared->size() != inputs[i].tensor().shape().size()) continue;
    for (std::size_t axis = 0; axis < declared->size(); ++axis) {
      if ((*declared)[axis].is_open()) symbols.emplace(extents_of(inputs, earlier, i, axis), (*declared)[axis].symbol);
    }
  }
  int names = 0;
  std::vector<Type> types;
  for (std::size_t i = 0; i < evidence.inputs.size(); ++i) {
    Type& type = types.emplace_back(type_of(evidence.inputs[i]));
    for (std::size_t axis = 0; evidence.inputs[i].is_tensor() && axis < type.dimensions->size(); ++axis) {
      const Shape extents = extents_of(evidence.inputs, runs, i, axis);
      // An extent of 1 that never changes is more likely there to be broadcast.
      if (!varies(extents) && (!symbols.contains(extents) || (extents[0] == 1 && axis > 0))) continue;
      std::string& symbol = symbols[extents];
      if (symbol.empty()) symbol = text("size{}", ++names);
      (*type.dimensions)[axis].symbol = symbol;
    }
  }
  return types;
}

Values reshuffled(const Values& inputs) {
  Values others = inputs;
  for (Value& value : others) {
    if (!value.is_tensor() ||
        (is_integer(value.dtype()) && value.tensor().rank() <= 1 && value.tensor().size() <= kLongestList))
      continue;
    const Tensor source = value.tensor().dense();
    const Tensor turned(source.dtype(), source.shape());
    const std::size_t width = width_of(source.dtype());
    for (std::int64_t i = 0; i < source.size(); ++i)
      std::copy_n(source.bytes() + (source.size() - 1 - i) * width, width, turned.bytes() + i * width);
    value = turned;
  }
  return others;
}

}  // namespace nodediff
