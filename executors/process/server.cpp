#include "executors/process/server.h"

#include <algorithm>
#include <fstream>

#include "engine/judge/compare.h"
#include "engine/platform/system.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"
#include "executors/process/protocol.h"
#include "importers/onnx/import.h"

namespace nodediff::process {
namespace {

template <class Named>
const Named& named(const std::vector<Named>& list, const std::string& name) {
  const auto found = std::ranges::find(list, name, &Named::name);
  if (found == list.end()) unsupported("the request lacks the input '{}'", name);
  return *found;
}

/// One loaded model.
class Session {
 public:
  Session(Executor& executor, const LoadRequest& request)
      : executor_(executor), graph_(import_model(request.model)), window_(whole_window(*graph_)) {
    window_.as_deployed = request.deployed;
    for (const ValueId input : window_.inputs) types_.push_back(named(request.inputs, graph_->edges[input].name).type);
    for (const ValueId constant : window_.constants) constants_.push_back(graph_->edges[constant].constant);
  }

  Result<Loaded> prepare() {
    if (plan_) return Loaded{};
    Result<std::unique_ptr<Plan>> plan = executor_.prepare(window_, types_, constants_);
    if (!plan) return plan.failure();
    plan_ = std::move(*plan);
    return Loaded{};
  }

  /// `unchanged` is the same request, with copies of its own.
  std::string run(const RunRequest& request, const RunRequest& unchanged) {
    if (const Result<Loaded> loaded = prepare(); !loaded) return encode(loaded.failure());
    Values inputs;
    for (const ValueId input : window_.inputs) inputs.push_back(named(request.inputs, graph_->edges[input].name).value);
    const Result<Outputs> outputs = plan_->run(inputs);
    // The plan goes before the reply does, so that a crash in freeing it counts against this window and not the next.
    if (!window_.as_deployed) plan_.reset();
    if (!outputs) return encode(outputs.failure());

    RunReply reply;
    for (std::size_t i = 0; i < std::min(window_.outputs.size(), outputs->values.size()); ++i) {
      const std::string& name = graph_->edges[window_.outputs[i]].name;
      if (std::ranges::count(request.outputs, name) > 0) reply.outputs.push_back({name, outputs->values[i].dense()});
    }
    for (const Event& event : outputs->events)
      reply.events.push_back({event.kind, event.node == kAbsent ? "" : graph_->nodes[event.node].name, event.text});
    for (std::size_t i = 0; i < request.inputs.size(); ++i) {
      if (!identical(request.inputs[i].value, unchanged.inputs[i].value))
        reply.events.push_back({Event::Kind::Overwritten, "", request.inputs[i].name});
    }
    try {
      return encode(reply, request.folder);
    } catch (const Error& error) {
      // A full disk is no fault of the executor.
      throw Unsupported(error.what());
    }
  }

 private:
  Executor& executor_;
  std::shared_ptr<const Graph> graph_;
  Window window_;
  std::vector<Type> types_;
  Values constants_;
  std::unique_ptr<Plan> plan_;
};

std::string reply_from(const std::function<std::string()>& work) {
  try {
    return work();
  } catch (const ExecutorTrouble& trouble) {
    return encode(trouble);
  } catch (const MachineTrouble& error) {
    return encode(Failure{Failure::Kind::Unsupported, error.what()});
  } catch (const Unsupported& error) {
    return encode(Failure{Failure::Kind::Unsupported, error.what()});
  } catch (const std::exception& error) {
    return encode(Failure{Failure::Kind::Error, error.what()});
  }
}

std::string pipe_named_by(const char* variable) {
  std::string path = environment_variable(variable);
  require(!path.empty(), "{} is not set: this command is for nodediff to start, with -c process:cmd=...", variable);
  return path;
}

}  // namespace

void answer_requests(const std::function<std::unique_ptr<Executor>()>& make, Names names) {
  std::ifstream requests(pipe_named_by(kRequestsVariable));
  std::ofstream replies(pipe_named_by(kRepliesVariable));
  require(requests && replies, "cannot open the pipes that {} and {} name", kRequestsVariable, kRepliesVariable);

  std::unique_ptr<Executor> executor;
  replies << reply_from([&] {
    ExecutorTraits traits = (executor = make())->traits();
    if (names == Names::Kept) traits.packing = 1;
    return encode(Greeting{traits, true});
  }) << std::endl;
  std::optional<Session> session;
  const auto answer = [&](const std::string& line) {
    const Request request = decode_request(line);
    if (const auto* load = std::get_if<LoadRequest>(&request)) {
      const Result<Loaded> loaded = session.emplace(*executor, *load).prepare();
      return loaded ? encode(*loaded) : encode(loaded.failure());
    }
    require(session.has_value(), "no model is loaded");
    return session->run(std::get<RunRequest>(request), std::get<RunRequest>(decode_request(line)));
  };
  for (std::string line; executor && std::getline(requests, line);) {
    replies << reply_from([&] { return answer(line); }) << std::endl;
  }
}

}  // namespace nodediff::process
