#include "importers/tensors/samples.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "engine/platform/file_log.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// How an array holds several samples along its first axis.
struct Stack {
  std::int64_t count = 0;
  /// The axis is one more than the model's. Otherwise each sample takes as many rows as the model's batch.
  bool extra_axis = false;
};

Tensor sample_of(const Tensor& all, const Stack& stack, std::int64_t number) {
  Shape shape = all.shape();
  shape[0] /= stack.count;
  const std::int64_t offset = all.offset() + number * shape[0] * all.strides()[0];
  const Tensor rows(all.dtype(), shape, all.strides(), offset, all.storage());
  return stack.extra_axis ? rows.reshaped({shape.begin() + 1, shape.end()}) : rows;
}

std::optional<Stack> stack_in(const Value& value, const Type& type) {
  if (!value.is_tensor() || type.kind != Type::Kind::Tensor || !type.dimensions) return std::nullopt;
  const Shape& shape = value.tensor().shape();
  const std::vector<Dimension>& wanted = *type.dimensions;
  const bool extra_axis = shape.size() == wanted.size() + 1;
  if (value.tensor().size() == 0 || shape.empty() || (!extra_axis && shape.size() != wanted.size()))
    return std::nullopt;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    const Dimension& dimension = wanted[extra_axis ? axis - 1 : axis];
    if (!dimension.is_open() && dimension.size != shape[axis]) return std::nullopt;
  }
  if (extra_axis) return Stack{shape[0], true};
  const std::int64_t batch = wanted[0].size;
  return batch > 0 && shape[0] > batch && shape[0] % batch == 0 ? std::optional(Stack{shape[0] / batch}) : std::nullopt;
}

/// One binding per sample, or none if no input is stacked. An input that is not goes with every sample.
std::vector<Binding> unstacked(const Binding& all, const Graph& graph) {
  std::map<ValueId, std::pair<Tensor, Stack>> stacks;
  for (const ValueId input : graph.inputs) {
    if (!all.entries.contains(input)) continue;
    const Value value = all.entries.at(input).load(graph.edges[input].type);
    if (const std::optional<Stack> stack = stack_in(value, graph.edges[input].type))
      stacks[input] = {value.tensor(), *stack};
  }
  if (stacks.empty()) return {};
  const Stack first = stacks.begin()->second.second;
  for (const auto& [edge, entry] : all.entries) {
    const Edge& tensor = graph.edges[edge];
    if (tensor.producer != kAbsent) {
      const Value value = entry.load(tensor.type);
      Stack stack = first;
      if (value.is_tensor() && tensor.type.dimensions)
        stack.extra_axis = value.tensor().rank() > std::ssize(*tensor.type.dimensions);
      const std::int64_t rows = value.is_tensor() && value.tensor().rank() > 0 ? value.tensor().shape()[0] : 0;
      const bool suits = stack.extra_axis ? rows == stack.count : rows > 0 && rows % stack.count == 0;
      if (suits) stacks[edge] = {value.tensor(), stack};
      require(suits || first.count == 1, "{}: '{}' is {}, but the inputs are a stack of {}", entry.file, tensor.name,
              describe(value), counted(first.count, "sample"));
    } else if (stacks.contains(edge)) {
      require(stacks[edge].second.count == first.count, "{}: input '{}' is a stack of {}, but '{}' of {}", entry.file,
              tensor.name, counted(stacks[edge].second.count, "sample"), graph.edges[stacks.begin()->first].name,
              first.count);
    }
  }
  const auto shared = std::make_shared<const decltype(stacks)>(std::move(stacks));
  constexpr std::int64_t kMostSamples = 1 << 16;
  require(first.count <= kMostSamples, "{}: the inputs are a stack of {} samples, but the limit is {}", all.source,
          first.count, kMostSamples);
  std::vector<Binding> samples(first.count, all);
  for (std::int64_t number = 0; number < first.count; ++number) {
    for (const auto& stacked : *shared) {
      samples[number].entries.at(stacked.first).load = [shared, &held = stacked.second, number](const Type&) {
        return sample_of(held.first, held.second, number);
      };
    }
  }
  return samples;
}

/// The ONNX model zoo's archives hold two arrays, `inputs` and `outputs`, each a list by position.
void unpack_model_zoo(TensorSet& set, const Graph& graph) {
  const auto is_list = [&](const TensorEntry& entry) {
    return !entry.nameless && (entry.name == "inputs" || entry.name == "outputs");
  };
  if (set.entries.size() != 2 || !std::ranges::all_of(set.entries, is_list) || graph.find_edge("inputs") != kAbsent)
    return;
  for (const TensorEntry& list : std::exchange(set.entries, {})) {
    const std::vector<ValueId>& edges = list.name == "inputs" ? graph.inputs : graph.outputs;
    const std::int64_t count = std::ssize(edges);
    for (std::int64_t i = 0; i < count; ++i) {
      const auto load = [list, count, i](const Type& expected) {
        const Tensor all = list.load(expected).tensor();
        require(all.rank() > 0 && all.shape()[0] == count, "{}: '{}' is {}, but the model has {} of them", list.file,
                list.name, describe(all), count);
        return sample_of(all, {count, true}, i);
      };
      set.entries.push_back({.name = graph.edges[edges[i]].name, .file = list.file, .load = load});
    }
  }
}

std::vector<Binding> samples_in(const std::string& path, TensorSet set, const Graph& graph) {
  unpack_model_zoo(set, graph);
  std::vector<Binding> samples;
  for (const TensorSet& run : split_runs(set, graph)) samples.push_back(bind_tensors(run, graph));
  // Where no file is named after a tensor, each is a sample of the model's only input.
  const bool lone = set.entries.size() == 1 && set.entries[0].file == path;
  if (graph.inputs.size() != 1 || set.entries.empty() || !std::ranges::all_of(set.entries, &TensorEntry::nameless) ||
      (!lone && !samples.front().entries.empty()))
    return samples;
  samples.clear();
  for (const TensorEntry& entry : set.entries) samples.push_back({entry.file, {{graph.inputs[0], entry}}});
  return samples;
}

/// Beside inputs.npz may lie outputs.npz.
void add_outputs_beside(const std::string& path, const Graph& graph, std::vector<Binding>& samples) {
  std::string name = fs::path(path).filename().string();
  const std::size_t at = name.rfind("input");
  if (at == std::string::npos || fs::is_directory(path)) return;
  const std::string beside = fs::path(path).replace_filename(name.replace(at, 2, "out")).string();
  if (!look_for_file(beside)) return;
  const std::vector<TensorSet> sets = open_tensors(beside);
  require(sets.size() <= samples.size(), "{}: holds {}, but {} only {}", beside, counted(std::ssize(sets), "sample"),
          path, samples.size());
  for (std::size_t i = 0; i < sets.size(); ++i) {
    for (const auto& [edge, entry] : bind_tensors(sets[i], graph).entries) {
      if (graph.edges[edge].producer != kAbsent) samples[i].entries.emplace(edge, entry);
    }
  }
}

}  // namespace

std::vector<Binding> open_samples(const std::string& path, const Graph& graph) {
  std::vector<Binding> files;
  for (TensorSet& set : open_tensors(path, {.graph = &graph}))
    std::ranges::move(samples_in(path, std::move(set), graph), std::back_inserter(files));
  add_outputs_beside(path, graph, files);
  std::vector<Binding> samples;
  for (Binding& file : files) {
    std::vector<Binding> slices = unstacked(file, graph);
    // Looking at every file would read a large folder twice.
    if (slices.empty() && samples.empty()) return files;
    if (slices.empty()) slices = {std::move(file)};
    std::ranges::move(slices, std::back_inserter(samples));
  }
  return samples;
}

}  // namespace nodediff
