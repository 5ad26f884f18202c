#include "driver/inputs.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "engine/generate/symbols.h"
#include "engine/platform/files.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// Kyanite keeps check data beside the model, under its name.
bool has_check_data(const std::string& path, const Graph& graph) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || fs::file_size(path, ignored) % 4 != 1) return false;
  try {
    return !open_tensors(path, {.graph = &graph}).front().entries.front().nameless;
  } catch (const Error&) {
    return false;
  }
}

/// The inputs that come with a model; empty if there are none.
std::string inputs_beside(const std::string& model, const Graph& graph, const InputRequest& request) {
  if (fs::is_directory(model))
    return !data_set_folders(model).empty() || fs::exists(fs::path(model) / "input_0.pb") ? model : "";
  const bool generating = !request.dims.empty() || !request.shapes.empty() || !request.ranges.empty();
  const std::string data = fs::path(model).replace_extension(".bin").string();
  return !generating && has_check_data(data, graph) ? data : "";
}

/// Beside inputs.npz may lie outputs.npz.
void add_outputs_beside(const std::string& path, const Graph& graph, std::vector<Binding>& bindings) {
  std::string name = fs::path(path).filename().string();
  const std::size_t at = name.rfind("input");
  if (at == std::string::npos || fs::is_directory(path)) return;
  const std::string beside = fs::path(path).replace_filename(name.replace(at, 2, "out")).string();
  if (!fs::is_regular_file(beside)) return;
  const std::vector<TensorSet> sets = open_tensors(beside);
  for (std::size_t i = 0; i < std::min(sets.size(), bindings.size()); ++i) {
    for (const auto& [edge, entry] : bind_tensors(sets[i], graph).entries) {
      if (graph.edges[edge].producer != kAbsent) bindings[i].entries.emplace(edge, entry);
    }
  }
}

std::vector<Binding> bind_inputs(const std::string& path, const Graph& graph) {
  std::vector<Binding> bindings;
  for (TensorSet& set : open_tensors(path, {.graph = &graph})) {
    // A lone tensor needs no name if the model has one input.
    if (set.entries.size() == 1 && set.entries[0].nameless && graph.inputs.size() == 1 && set.entries[0].file == path)
      set.entries[0] = {.name = graph.edges[graph.inputs[0]].name, .file = path, .load = set.entries[0].load};
    bindings.push_back(bind_tensors(set, graph));
  }
  add_outputs_beside(path, graph, bindings);
  return bindings;
}

Values right_outputs(const Node& node, const Values& operands) {
  const Result<Expected> expected = cpu::oracle().evaluate(node, operands, {.values_only = true});
  return expected ? expected->values : Values();
}

bool fits(const Value& value, const Type& type) {
  if (value.kind() == Value::Kind::None) return type.optional;
  if (type.dtype != DType::Undefined && value.dtype() != type.dtype) return false;
  if (!value.is_tensor()) return type.kind != Type::Kind::Tensor;
  return type.kind != Type::Kind::Sequence && inputs::suits(value.tensor().shape(), type);
}

Value load_input(const Graph& graph, const Edge& input, const TensorEntry& entry, std::vector<std::string>& notes) {
  const Value stored = entry.load(input.type);
  Value value = convert_stored(stored, input.type);
  require(fits(value, input.type), "{}: input '{}' is {}, but the model wants {}", entry.file, input.name,
          describe(stored), wanted_inputs(graph));
  if (stored.is_tensor() && stored.dtype() != value.dtype())
    notes.push_back(
        text("input '{}' was converted from {} to {}", input.name, name_of(stored.dtype()), name_of(value.dtype())));
  return value;
}

std::string options_to_give(const Graph& graph, const std::vector<std::size_t>& generated) {
  std::vector<std::string> options;
  const auto add = [&](const std::string& option) {
    if (std::ranges::count(options, option) == 0) options.push_back(option);
  };
  for (const std::size_t i : generated) {
    const Edge& input = graph.edges[graph.inputs[i]];
    for (const Dimension& dimension : input.type.dimensions.value_or(std::vector<Dimension>(1))) {
      if (!dimension.is_open()) continue;
      for (const std::string& name : inputs::names_in(dimension.symbol))
        add(name.empty() ? "--shape " + shell_quote(input.name + "=AxBxC") : "--dim " + shell_quote(name + "=N"));
    }
    if (!is_real(input.type.dtype)) add("--range " + shell_quote(input.name + "=LO:HI"));
  }
  options.resize(std::min<std::size_t>(options.size(), 6));
  return options.empty() ? "give real inputs with --inputs"
                         : text("give {}, or real inputs with --inputs", join(options, ", "));
}

}  // namespace

std::optional<std::string> reference_rejection(const Graph& graph, const Values& inputs) {
  const Window window = whole_window(graph);
  Values constants;
  for (const ValueId edge : window.constants) constants.push_back(graph.edges[edge].constant);
  const Result<Outputs> outputs = execute(*cpu::make_executor(), window, inputs, constants);
  if (outputs || outputs.failure().kind == Failure::Kind::Unsupported) return std::nullopt;
  return outputs.failure().message;
}

std::string model_file(const std::string& model) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored)) return model;
  std::vector<std::string> found;
  for (const fs::directory_entry& item : fs::directory_iterator(model, ignored)) {
    if (item.path().filename() == "model.onnx") return item.path().string();
    if (item.path().extension() == ".onnx") found.push_back(item.path().string());
  }
  require(found.size() == 1, "{}: the folder has no model.onnx; name a .onnx file, or check many with 'nodediff zoo'",
          model);
  return found.front();
}

InputSource::InputSource(const Graph& graph, const std::string& model, const InputRequest& request,
                         const std::vector<Binding>& dump)
    : graph_(graph), model_(model), generator_(graph, inputs::Settings(graph, request), request.seed, right_outputs) {
  const auto holds = [&](ValueId input) { return dump.front().entries.contains(input); };
  const bool dump_suffices = !dump.empty() && std::ranges::all_of(graph.inputs, holds);
  const std::string path = !request.path.empty() || dump_suffices ? request.path : inputs_beside(model, graph, request);
  if (!path.empty()) files_ = bind_inputs(path, graph);
  if (!dump.empty()) files_.resize(dump.size(), {.source = dump.front().source});
  for (std::size_t i = 0; i < dump.size(); ++i) {
    // Outputs stored with other inputs say nothing of the dump's.
    if (dump_suffices) files_[i] = {.source = dump[i].source};
    for (const ValueId input : graph.inputs) {
      if (dump[i].entries.contains(input)) files_[i].entries[input] = dump[i].entries.at(input);
      // A dump means nothing beside inputs other than its own.
      require(files_[i].entries.contains(input) || graph.edges[input].type.optional,
              "{}: the dump lacks input '{}'; save it there too, or give --inputs. The model wants {}", dump[i].source,
              graph.edges[input].name, wanted_inputs(graph));
    }
  }
  // Stored inputs would not have the sizes that were asked for.
  if (request.path.empty() && dump.empty() && !request.many_models && !request.dims.empty()) files_.clear();
  require(dump.empty() || (request.shapes.empty() && request.ranges.empty()),
          "a dump brings its own inputs, so --shape and --range do not apply");
  if (!files_.empty() && !request.many_models && !request.dims.empty()) {
    // This throws if a stored input contradicts --dim.
    const Sample first = read(0);
    generator_.shapes({first.inputs, first.summaries}, sizes_);
  }
  count_ = request.samples.value_or(std::max(1, static_cast<int>(files_.size())));
  require(dump.empty() || count_ <= dump.size(), "--samples {}: the dump holds only {}", count_, dump.size());
}

Sample InputSource::read(int number) const {
  Sample sample{.inputs = Values(graph_.inputs.size()), .summaries = std::vector<InputSummary>(graph_.inputs.size())};
  if (number >= files_.size()) {
    if (!files_.empty())
      sample.notes.push_back(
          text("the files hold {}; the others were generated", counted(std::ssize(files_), "sample")));
    return sample;
  }
  const Binding& files = files_[number];
  sample.stored = files;
  std::vector<std::string> missing;
  bool replaced = false;
  for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Edge& input = graph_.edges[graph_.inputs[i]];
    const auto found = files.entries.find(graph_.inputs[i]);
    sample.stored.entries.erase(graph_.inputs[i]);
    if (generator_.settings().mentions(graph_.inputs[i])) {
      replaced = true;
    } else if (found != files.entries.end()) {
      sample.inputs[i] = load_input(graph_, input, found->second, sample.notes);
      sample.summaries[i] = {input.name, describe(sample.inputs[i]), found->second.file};
    } else if (input.type.optional) {
      sample.inputs[i] = Value::none();
      sample.summaries[i] = {input.name, describe(sample.inputs[i]), "left out"};
    } else {
      missing.push_back(input.name);
    }
  }
  if (!missing.empty()) {
    fail("{}: has no input {}{}; the model wants {}", files.source, first_few(missing),
         files.unknown.empty() ? "" : text(" (it has {})", first_few(files.unknown)), wanted_inputs(graph_));
  }
  sample.stored.unknown.clear();
  if (!files.unknown.empty())
    sample.warnings.push_back(text("{}: the model has no tensor {}", files.source, first_few(files.unknown)));
  if (replaced && !sample.stored.entries.empty()) {
    sample.notes.emplace_back("the stored outputs were left out, since --shape or --range replaced an input");
    sample.stored.entries.clear();
  }
  return sample;
}

Sample InputSource::sample(int number) const {
  Sample sample = read(number);
  auto [values, summaries] = generator_.complete({sample.inputs, sample.summaries}, sizes_, number);
  sample.inputs = std::move(values);
  sample.summaries = std::move(summaries);
  return sample;
}

void InputSource::recover(int number, const std::string& cause) {
  const Sample stored = read(number);
  const inputs::InputSet given{stored.inputs, stored.summaries};
  std::vector<std::size_t> generated;
  for (std::size_t i = 0; i < given.values.size(); ++i) {
    if (!given.values[i]) generated.push_back(i);
  }
  require(!generated.empty(), "{}: {}", model_, cause);

  std::set<std::vector<Shape>> tried{generator_.shapes(given, sizes_)};
  for (const inputs::Sizes& sizes :
       std::exchange(searched_, true) ? std::vector<inputs::Sizes>() : inputs::sizes_to_try()) {
    try {
      if (!tried.insert(generator_.shapes(given, sizes)).second) continue;
      if (reference_rejection(graph_, generator_.complete(given, sizes, number).values)) continue;
    } catch (const OutOfMemory&) {
      continue;
    }
    sizes_ = sizes;
    return;
  }
  std::vector<std::string> made;
  for (const InputSummary& input : sample(number).summaries) made.push_back(input.name + " " + input.type);
  made.resize(std::min<std::size_t>(made.size(), 6));
  fail("{}: {}\nThe inputs were generated ({}). If the model is sound, {}.", model_, cause, join(made, ", "),
       options_to_give(graph_, generated));
}

}  // namespace nodediff
