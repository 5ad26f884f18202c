#include "executors/process/process.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <unordered_map>

#include "engine/platform/files.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"
#include "executors/process/child.h"
#include "executors/process/protocol.h"
#include "importers/onnx/import.h"
#include "importers/onnx/slice.h"

namespace nodediff::process {
namespace {

namespace fs = std::filesystem;

/// Importing a large framework takes longer than a short timeout, which is meant for one window.
constexpr double kLeastStartSeconds = 120;
/// A model that holds its own weights is the easiest to load, but protobuf must copy them and stops at 2 GB.
constexpr std::size_t kMostInlineWeights = std::size_t{256} << 20U;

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

std::string write_window(const Window& window, std::span<const Type> inputs, std::span<const Value> constants,
                         const std::string& folder) {
  std::size_t weights = 0;
  for (const Value& constant : constants) weights += constant.byte_size();
  SliceOptions options;
  if (weights > kMostInlineWeights) options.detach_above = 4096;
  const Slice slice = slice_model(window, inputs, constants, options);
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

Outputs outputs_of(const RunReply& reply, const Window& window) {
  const Graph& graph = *window.graph;
  Outputs outputs;
  for (const ValueId output : window.outputs) {
    const auto found = std::ranges::find(reply.outputs, graph.edges[output].name, &NamedValue::name);
    require(found != reply.outputs.end(), "it lacks the output '{}'", graph.edges[output].name);
    outputs.values.push_back(found->value);
  }
  if (reply.events.empty()) return outputs;
  std::unordered_map<std::string_view, NodeId> nodes{{"", kAbsent}};
  for (const NodeId node : window.nodes) nodes[graph.nodes[node].name] = node;
  for (const NamedEvent& event : reply.events) {
    if (nodes.contains(event.node)) outputs.events.push_back({event.kind, nodes[event.node], event.text});
  }
  return outputs;
}

/// The command, started again whenever it is gone. It holds one model at a time.
class Connection {
 public:
  Connection(std::string command, double timeout) : command_(std::move(command)), timeout_(timeout), traits_(start()) {}

  const ExecutorTraits& traits() const { return traits_; }

  std::string new_path(std::string_view role) {
    const std::scoped_lock lock(mutex_);
    return text("{}/{}-{}", workspace_.folder(), role, ++paths_);
  }

  /// `key` tells one plan from another, since two may load the same file.
  Result<Loaded> load(const LoadRequest& request, const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (!child_ || child_->has_ended()) start();
    if (loaded_ == key) return Loaded{};
    loaded_.clear();
    Result<Loaded> reply = ask<Loaded>(encode(request), decode_load_reply);
    if (reply) loaded_ = key;
    return reply;
  }

  Result<Outputs> run(const LoadRequest& model, const std::string& key, const RunRequest& request,
                      const Window& window) {
    const std::scoped_lock lock(mutex_);
    if (const Result<Loaded> loaded = load(model, key); !loaded) return loaded.failure();
    std::string line;
    try {
      line = encode(request);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      // A full disk is no fault of the candidate.
      return Failure{Failure::Kind::Unsupported, error.what()};
    }
    return ask<Outputs>(line, [&](std::string_view answer) -> Result<Outputs> {
      const Result<RunReply> reply = decode_run_reply(answer, request.folder);
      if (!reply) return reply.failure();
      return outputs_of(*reply, window);
    });
  }

 private:
  ExecutorTraits start() {
    loaded_.clear();
    child_.emplace(workspace_, command_);
    const Result<std::string> line = child_->exchange("", std::max(timeout_, kLeastStartSeconds));
    const auto refuse = [&](std::string_view why) {
      child_.reset();
      unsupported("'{}' did not start as an executor: {}", command_, why);
    };
    if (!line) refuse(line.failure().message);
    std::optional<Result<ExecutorTraits>> greeting;
    try {
      greeting = decode_greeting(*line);
    } catch (const Error& error) {
      refuse(text("its greeting is malformed: {}", error.what()));
    }
    if (*greeting) return **greeting;
    child_.reset();
    if (greeting->failure().kind == Failure::Kind::Error) throw Error(greeting->failure().message);
    throw Unsupported(greeting->failure().message);
  }

  template <class T, class Decode>
  Result<T> ask(const std::string& line, const Decode& decode) {
    const Result<std::string> answer = child_->exchange(line, timeout_);
    if (!answer) return answer.failure();
    try {
      return decode(*answer);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      // Its next line may be the rest of this reply.
      child_.reset();
      return Failure{Failure::Kind::Error, text("the process sent a malformed reply: {}", error.what())};
    }
  }

  std::string command_;
  double timeout_;
  std::recursive_mutex mutex_;
  std::size_t paths_ = 0;
  std::string loaded_;
  Workspace workspace_;
  std::optional<Child> child_;
  ExecutorTraits traits_;
};

class ProcessPlan final : public Plan {
 public:
  ProcessPlan(Connection& connection, const Window& window, std::span<const Type> inputs,
              std::span<const Value> constants)
      : connection_(connection), window_(window), folder_(connection.new_path("window")) {
    const Graph& graph = *window.graph;
    const std::string file = window.untouched ? file_of(graph) : "";
    load_.model = file.empty() ? write_window(window, inputs, constants, folder_.path()) : fs::absolute(file).string();
    for (std::size_t i = 0; i < inputs.size(); ++i)
      load_.inputs.push_back({graph.edges[window.inputs[i]].name, inputs[i]});
    // The model's first outputs, in its order. A slice lists none twice.
    for (const ValueId output : window.outputs) {
      const std::string& name = graph.edges[output].name;
      if (!file.empty() || std::ranges::count(outputs_, name) == 0) outputs_.push_back(name);
    }
  }

  Result<Loaded> load() { return connection_.load(load_, folder_.path()); }

  Result<Outputs> run(std::span<const Value> inputs) override {
    const Folder folder(connection_.new_path("run"));
    RunRequest request{.folder = folder.path(), .outputs = outputs_};
    for (std::size_t i = 0; i < inputs.size(); ++i) request.inputs.push_back({load_.inputs[i].name, inputs[i]});
    return connection_.run(load_, folder_.path(), request, window_);
  }

 private:
  Connection& connection_;
  const Window& window_;
  Folder folder_;
  LoadRequest load_;
  std::vector<std::string> outputs_;
};

class ProcessExecutor final : public Executor {
 public:
  ProcessExecutor(const std::string& command, double timeout) : connection_(command, timeout) {}

  ExecutorTraits traits() const override { return connection_.traits(); }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    auto plan = std::make_unique<ProcessPlan>(connection_, window, inputs, constants);
    if (const Result<Loaded> loaded = plan->load(); !loaded) return loaded.failure();
    return std::unique_ptr<Plan>(std::move(plan));
  }

 private:
  Connection connection_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const std::string& command, double timeout) {
  return std::make_unique<ProcessExecutor>(command, timeout);
}

}  // namespace nodediff::process
