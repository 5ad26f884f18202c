#include "executors/dump/placing.h"

#include <algorithm>
#include <set>

#include "engine/generate/settings.h"
#include "engine/pairing/by_value.h"
#include "engine/support/errors.h"
#include "executors/dump/naming.h"

namespace nodediff::dump {
namespace {

/// So many ways to feed the model are tried.
constexpr std::size_t kMostFeeds = 256;

/// A stored tensor, with what to take it for if its format does not say.
struct Stored {
  TensorEntry entry;
  Type type;
  /// The one that its name suggests.
  ValueId edge = kAbsent;

  /// Absent if it cannot be read: it may be no tensor of the model at all.
  Value load() const {
    for (const Type& attempt : {type, Type{Type::Kind::Tensor, type.dtype, std::vector<Dimension>(1)}}) {
      try {
        return convert_stored(entry.load(attempt), edge != kAbsent ? type : Type());
      } catch (const MachineTrouble&) {
        throw;
      } catch (const std::runtime_error&) {
        continue;
      }
    }
    return {};
  }
};

std::vector<Stored> stored_in(const Binding& binding, const Graph& graph) {
  const auto real = std::ranges::find_if(graph.edges, [](const Edge& edge) { return is_real(edge.type.dtype); });
  const DType usual = real != graph.edges.end() ? real->type.dtype : DType::Float32;
  std::vector<Stored> all;
  for (const auto& [edge, entry] : binding.entries) all.push_back({entry, graph.edges[edge].type, edge});
  for (const TensorEntry& entry : binding.unplaced) all.push_back({entry, {Type::Kind::Tensor, usual}});
  return all;
}

Observations observations_of(const std::vector<Stored>& all) {
  std::vector<Observation> observations;
  for (const Stored& stored : all) observations.push_back({[&stored] { return stored.load(); }});
  return {std::move(observations), Layouts::Any};
}

/// Binds these files, but for those that are bound so already.
Placed assign(Binding& binding, const std::vector<Stored>& all, const std::map<ValueId, Similarity>& pairs) {
  Placed placed;
  std::set<std::string> names;
  for (const auto& [edge, like] : pairs) {
    const Stored& stored = all[like.observation];
    if (stored.edge == edge && !like.layout) continue;
    TensorEntry& entry = binding.entries[edge] = stored.entry;
    entry.load = [stored, layout = like.layout](const Type&) -> Value {
      return layout ? layout->restore(stored.load().tensor()) : stored.load();
    };
    names.insert(entry.name);
    placed.edges.push_back(edge);
    if (like.layout) placed.layouts.push_back(*like.layout);
  }
  const auto is_placed = [&](const std::string& name) { return names.contains(name); };
  std::erase_if(binding.unknown, is_placed);
  std::erase_if(binding.ambiguous, is_placed);
  std::erase_if(binding.unplaced, [&](const TensorEntry& entry) { return is_placed(entry.name); });
  return placed;
}

/// The ways in which an observation could be an input of this type.
std::vector<Similarity> readings_as(const Type& type, const Observations& observed, int observation) {
  const Observations::Sketch& sketch = observed[observation];
  if (sketch.dtype == DType::Undefined || is_real(sketch.dtype) != is_real(type.dtype)) return {};
  std::vector<Similarity> readings;
  if (inputs::suits(sketch.shape, type)) readings.push_back({observation});
  if (!type.dimensions || type.dimensions->size() < 2) return readings;
  Shape shape = sketch.shape;
  if (shape.size() + 1 == type.dimensions->size() && shape.size() > 1) shape.insert(shape.begin(), 1);
  std::vector<Shape> shapes{shape};
  if (shape.size() > 2) {
    Shape& channels_first = shapes.emplace_back(shape);
    std::rotate(channels_first.begin() + 1, channels_first.end() - 1, channels_first.end());
  }
  if (shape.size() == 1 && std::ranges::count_if(*type.dimensions, &Dimension::is_open) <= 1) {
    Shape& filled = shapes.emplace_back();
    for (const Dimension& dimension : *type.dimensions) filled.push_back(dimension.is_open() ? 1 : dimension.size);
    const auto open = std::ranges::find_if(*type.dimensions, &Dimension::is_open);
    if (open != type.dimensions->end())
      filled[open - type.dimensions->begin()] = shape[0] / std::max<std::int64_t>(element_count(filled), 1);
  }
  for (const Shape& each : shapes) {
    if (!inputs::suits(each, type) || element_count(each) != element_count(sketch.shape)) continue;
    for (const Layout& layout : layouts_between(each, sketch.shape)) {
      const bool known = (each == sketch.shape && !layout.is_transposed()) ||
                         std::ranges::count(readings, std::optional(layout), &Similarity::layout) > 0;
      if (!known) readings.push_back({observation, layout});
    }
  }
  return readings;
}

bool fits_as_stored(const Binding& binding, const Graph& graph, ValueId input) {
  const Type& type = graph.edges[input].type;
  const Value value = binding.entries.at(input).load(type);
  return !value.is_tensor() || inputs::suits(value.tensor().shape(), type);
}

}  // namespace

Placed place_inputs(Binding& binding, const Graph& graph, const Oracle& oracle, MissingInputs missing,
                    const CheckSettings& settings) {
  const auto is_settled = [&](ValueId input) {
    return binding.entries.contains(input) ? fits_as_stored(binding, graph, input)
                                           : missing == MissingInputs::Given || graph.edges[input].type.optional;
  };
  if (std::ranges::all_of(graph.inputs, is_settled)) return {};
  const std::vector<Stored> all = stored_in(binding, graph);
  const Observations observed = observations_of(all);
  std::vector<std::vector<Similarity>> choices;
  for (const ValueId input : graph.inputs) {
    std::vector<Similarity>& readings = choices.emplace_back();
    for (int id = 0; id < observed.size(); ++id) {
      if (all[id].edge != (binding.entries.contains(input) ? input : kAbsent)) continue;
      std::ranges::move(readings_as(graph.edges[input].type, observed, id), std::back_inserter(readings));
    }
    if (readings.empty()) return {};
  }

  const Structure structure(graph);
  std::vector<Similarity> best;
  double best_fit = 0;
  std::vector<std::size_t> turns(choices.size());
  for (std::size_t tried = 0, place = 0; tried < kMostFeeds && place < turns.size();) {
    if (settings.is_stopped()) return {};
    std::vector<Similarity> feed;
    std::vector<int> taken;
    Values values;
    for (std::size_t i = 0; i < turns.size() && std::ranges::count(taken, choices[i][turns[i]].observation) == 0; ++i) {
      taken.push_back(feed.emplace_back(choices[i][turns[i]]).observation);
      values.push_back(observed.load(feed.back(), graph.edges[graph.inputs[i]].type.dtype));
    }
    tried += feed.size() == turns.size() ? 1 : 0;
    const double fit = feed.size() == turns.size() ? fit_of_inputs(structure, values, oracle, observed, taken) : 0;
    if (fit > best_fit) best = feed;
    best_fit = std::max(best_fit, fit);
    for (place = 0; place < turns.size() && ++turns[place] == choices[place].size(); ++place) turns[place] = 0;
  }
  std::map<ValueId, Similarity> pairs;
  for (std::size_t i = 0; i < best.size(); ++i) pairs[graph.inputs[i]] = best[i];
  return assign(binding, all, pairs);
}

Placed place_results(Binding& binding, const Graph& graph, const Values& inputs, const Placed& placed_inputs,
                     const Oracle& oracle, const CheckSettings& settings) {
  const std::vector<Stored> all = stored_in(binding, graph);
  const Observations observed = observations_of(all);
  PairingPriors priors{.tolerance = rounding_tolerance_in(graph, settings.allowed),
                       .each_saved_apart = true,
                       .stopped = settings.stopped};
  for (int id = 0; id < observed.size(); ++id) {
    const ValueId edge = all[id].edge;
    if (edge != kAbsent) (graph.edges[edge].producer == kAbsent ? priors.inputs : priors.hints)[edge] = id;
    if (is_half(observed[id].dtype))
      priors.tolerance = std::max(priors.tolerance, rounding_tolerance(precision_of(observed[id].dtype)));
  }
  const Matches matches = pair_by_value(Structure(graph), inputs, oracle, observed, priors);
  if (settings.is_stopped()) return {};
  const std::map<ValueId, Similarity> pairs = assign_files(graph, observed, priors, matches, placed_inputs.layouts);
  for (const auto& [edge, id] : priors.hints) {
    if (!pairs.contains(edge)) binding.entries.erase(edge);
  }
  const Placed placed = assign(binding, all, pairs);
  std::set<std::string> copies;
  for (int id = 0; id < observed.size(); ++id) {
    if (matches.placed[id] != 0) copies.insert(all[id].entry.name);
  }
  std::erase_if(binding.unknown, [&](const std::string& name) { return copies.contains(name); });
  return placed;
}

}  // namespace nodediff::dump
