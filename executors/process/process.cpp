#include "executors/process/process.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <unordered_map>

#include "engine/platform/files.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "engine/trial/question.h"
#include "executors/process/connection.h"
#include "executors/process/packing.h"
#include "executors/process/trouble.h"
#include "importers/onnx/import.h"
#include "importers/onnx/slice.h"

namespace nodediff::process {
namespace {

namespace fs = std::filesystem;

/// Every runtime reads it, and some have dropped or never had the older forms of operators.
constexpr int kCommonOpset = 13;
/// A model that holds its own weights is the easiest to load, but protobuf must copy them and stops at 2 GB.
constexpr std::size_t kMostInlineWeights = std::size_t{256} << 20U;
/// Importing a large framework takes longer than a short timeout, which is meant for one window.
constexpr double kLeastStartSeconds = 120;
/// A build times many kernels for each layer.
constexpr double kTimeoutsPerBuild = 10;

/// A folder that is removed with its contents.
class Folder {
 public:
  explicit Folder(std::string path) : path_(std::move(path)) {
    std::error_code error;
    if (!fs::create_directory(path_, error)) unsupported("cannot make the folder {}: {}", path_, error.message());
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::string write_model(std::span<const SlicePart> parts, const std::string& folder) {
  std::size_t weights = 0;
  for (const SlicePart& part : parts) {
    for (const Value& constant : part.constants) weights += constant.byte_size();
  }
  SliceOptions options{.keep_opset_to = kCommonOpset};
  if (weights > kMostInlineWeights) options.detach_above = 4096;
  const Slice slice = slice_model(parts, options);
  if (!slice.detached.empty()) {
    std::ofstream data(folder + "/" + options.data_file, std::ios::binary);
    for (const auto& [name, tensor, offset] : slice.detached) {
      data.seekp(static_cast<std::streamoff>(offset));
      data.write(reinterpret_cast<const char*>(tensor.bytes()), static_cast<std::streamsize>(tensor.byte_size()));
    }
    if (!data.flush()) unsupported("cannot write {} of weights to {}; set TMPDIR", size_text(weights), folder);
  }
  std::string path = folder + "/model.onnx";
  write_file(path, slice.model);
  return path;
}

/// One window's share of a reply.
Outputs outputs_of(const RunReply& reply, const Window& window, const std::string& prefix = "") {
  const Graph& graph = *window.graph;
  Outputs outputs;
  for (const ValueId output : window.outputs)
    outputs.values.push_back(
        std::ranges::find(reply.outputs, prefix + graph.edges[output].name, &NamedValue::name)->value);
  if (reply.events.empty()) return outputs;
  std::unordered_map<std::string, NodeId> nodes{{"", kAbsent}};
  for (const NodeId node : window.nodes) nodes[prefix + graph.nodes[node].name] = node;
  for (const NamedEvent& event : reply.events) {
    if (nodes.contains(event.node)) outputs.events.push_back({event.kind, nodes[event.node], event.text});
  }
  return outputs;
}

/// One or more windows as a file for the command.
class Model {
 public:
  Model(Connection& connection, std::span<const SlicePart> parts)
      : connection_(connection), folder_(connection.new_path("window")) {
    const Window& first = *parts.front().window;
    const std::string file = first.untouched ? file_of(*first.graph) : "";
    load_.model = file.empty() ? write_model(parts, folder_.path()) : fs::absolute(file).string();
    load_.deployed = first.as_deployed;
    load_.alone = std::ranges::all_of(parts, [](const SlicePart& part) { return holds_lone_nodes(*part.window); });
    for (const SlicePart& part : parts) {
      const Window& window = *part.window;
      const std::vector<Edge>& edges = window.graph->edges;
      load_.nodes += std::ssize(window.nodes);
      for (std::size_t i = 0; i < part.inputs.size(); ++i)
        load_.inputs.push_back({part.prefix + edges[window.inputs[i]].name, part.inputs[i]});
      // The model's first outputs, in its order. A slice lists none twice.
      for (std::size_t i = 0; i < window.outputs.size(); ++i) {
        const Edge& edge = edges[window.outputs[i]];
        if (file.empty() && std::ranges::count(load_.outputs, part.prefix + edge.name, &NamedType::name) > 0) continue;
        const bool known = !window.output_types.empty() && window.output_types[i].dtype != DType::Undefined;
        Type type = known ? window.output_types[i] : edge.type;
        if (!known || window.as_deployed) type.dimensions = of_any_size(type.dimensions);
        load_.outputs.push_back({part.prefix + edge.name, std::move(type)});
      }
    }
  }

  Result<Loaded> load() { return connection_.load(load_, folder_.path()); }

  Result<RunReply> run(std::span<const Value> inputs) {
    const Folder folder(connection_.new_path("run"));
    RunRequest request{.folder = folder.path()};
    for (const NamedType& output : load_.outputs) request.outputs.push_back(output.name);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      request.inputs.push_back({load_.inputs[i].name, inputs[i]});
      if (!connection_.greeting().reshapes && !fits(load_.inputs[i].type, inputs[i]))
        return Failure{Failure::Kind::Unsupported, "the model was loaded for other shapes"};
    }
    return connection_.run(load_, folder_.path(), request);
  }

 private:
  using Dimensions = std::optional<std::vector<Dimension>>;

  static Dimensions of_any_size(const Dimensions& dimensions) {
    return dimensions ? Dimensions(std::in_place, dimensions->size()) : std::nullopt;
  }

  static bool fits(const Type& type, const Value& value) {
    return !value.is_tensor() || !type.dimensions ||
           std::ranges::equal(*type.dimensions, value.tensor().shape(), {}, &Dimension::size);
  }

  Connection& connection_;
  Folder folder_;
  LoadRequest load_;
};

struct ProcessPlan final : Plan {
  ProcessPlan(Connection& connection, const SlicePart& part) : window(*part.window), model(connection, {&part, 1}) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    const Result<RunReply> reply = model.run(inputs);
    if (!reply) return reply.failure();
    return outputs_of(*reply, window);
  }

  const Window& window;
  Model model;
};

class ProcessExecutor final : public Executor {
 public:
  explicit ProcessExecutor(Launch launch)
      : connection_(std::move(launch)),
        packing_(traits().packing, [this](const PackedWindows& pack) { return run_pack(pack); }) {}

  ExecutorTraits traits() const override { return connection_.greeting().traits; }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    auto plan = std::make_unique<ProcessPlan>(connection_, SlicePart{&window, inputs, constants});
    const Result<Loaded> loaded = plan->model.load();
    if (loaded) return std::unique_ptr<Plan>(std::move(plan));
    // A compiler is given shape arithmetic as a model of constants, unlike any in the user's file.
    const auto is_computed = [&](ValueId edge) { return !window.graph->edges[edge].constant; };
    const bool is_folded = traits().compiles && inputs.empty() && std::ranges::any_of(window.constants, is_computed);
    return Failure{is_folded ? Failure::Kind::Unsupported : loaded.failure().kind, loaded.failure().message};
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    return packing_.run(windows, loads);
  }

 private:
  Result<std::vector<std::optional<Outputs>>> run_pack(const PackedWindows& pack) try {
    const Result<RunReply> reply = Model(connection_, pack.parts()).run(pack.inputs());
    if (!reply) return reply.failure();
    std::vector<std::optional<Outputs>> answers;
    for (const SlicePart& part : pack.parts()) {
      // Only a run alone tells whose doing an event is that names no node.
      const auto is_in_doubt = [&](const NamedEvent& event) {
        return event.node.empty() && event.kind != Event::Kind::Kernel &&
               (event.kind != Event::Kind::Overwritten || event.text.starts_with(part.prefix));
      };
      Outputs outputs = outputs_of(*reply, *part.window, part.prefix);
      std::erase_if(outputs.events,
                    [](const Event& event) { return event.node == kAbsent && event.kind != Event::Kind::Kernel; });
      answers.emplace_back(std::move(outputs));
      if (std::ranges::any_of(reply->events, is_in_doubt)) answers.back().reset();
    }
    return answers;
  } catch (const Unsupported& error) {
    return Failure{Failure::Kind::Unsupported, error.what()};
  } catch (const ExecutorTrouble& trouble) {
    // Fewer windows may yet fit.
    return Failure{Failure::Kind::Timeout, trouble.what()};
  }

  Connection connection_;
  Packing packing_;
};

}  // namespace

double Launch::start_seconds() const { return std::max(timeout, kLeastStartSeconds); }
double Launch::load_seconds() const { return builds == Builds::Never ? timeout : kTimeoutsPerBuild * timeout; }
double Launch::run_seconds() const { return builds == Builds::AtLoadAndRun ? load_seconds() : timeout; }

std::unique_ptr<Executor> make_executor(Launch launch) { return std::make_unique<ProcessExecutor>(std::move(launch)); }

}  // namespace nodediff::process
