#include "importers/tensors/trace_file.h"

#include <filesystem>

#include "engine/platform/files.h"
#include "engine/support/json.h"
#include "engine/support/text.h"
#include "importers/tensors/tensor_set.h"

namespace nodediff {
namespace {

constexpr int kTraceSchema = 1;

int position(const JsonValue& json, std::size_t count) {
  if (json.integer() < 0 || json.integer() >= static_cast<std::int64_t>(count)) json.reject(text("under {}", count));
  return static_cast<int>(json.integer());
}

ProgramTrace::Run read_run(const JsonValue& json, const std::filesystem::path& folder, std::size_t modules) {
  ProgramTrace::Run run{.entered = std::vector<char>(modules)};
  for (const JsonValue& call : json.at("calls").items()) {
    Observation tensor;
    for (const JsonValue& read : call["reads"].items()) tensor.reads.push_back(position(read, run.calls.size()));
    if (call["file"])
      tensor.load = [path = folder / call["file"].string()] { return open_tensors(path).at(0).entries.at(0).load({}); };
    run.tensors.push_back(std::move(tensor));
    run.calls.push_back({call["function"].string(), position(call["module"], modules), call["source"].string(),
                         call["moves"].boolean(), call["folds"].boolean()});
  }
  const auto with_tensor = [&](const JsonValue& call) {
    const int found = position(call, run.calls.size());
    if (!run.tensors[found].load) call.reject("a call that has a file");
    return found;
  };
  for (const JsonValue& argument : json["arguments"].items())
    run.arguments.push_back({argument["name"].string(), with_tensor(argument["call"])});
  for (const JsonValue& result : json.at("results").items()) run.results.push_back(with_tensor(result));
  run.result_names = json["result_names"].strings();
  run.result_names.resize(run.results.size());
  run.random = json["random"].boolean();
  for (const JsonValue& decision : json["decisions"].items()) {
    run.decisions.push_back({position(decision["module"], modules), decision["source"].string(),
                             position(decision["after"], run.calls.size() + 1)});
  }
  for (const JsonValue& module : json["entered"].items()) run.entered[position(module, modules)] = 1;
  for (const std::string& name : json["types"].strings()) run.types.push_back(dtype_from_name(name).value_or(DType()));
  return run;
}

}  // namespace

ProgramTrace read_trace(const std::string& folder) {
  const std::string path = std::filesystem::path(folder) / "trace.json";
  const JsonValue json = JsonValue::parse(read_text(path), path);
  json.require_version("schema", kTraceSchema, "trace");
  ProgramTrace trace{.version = json["version"].string()};
  for (const JsonValue& module : json.at("modules").items()) {
    trace.modules.push_back({module["name"].string(), module["source"].string(), module["training"].boolean(),
                             module["builtin"].boolean()});
  }
  for (const JsonValue& run : json.at("runs").items())
    trace.runs.push_back(read_run(run, folder, trace.modules.size()));
  for (const JsonValue& run : json["compiled_runs"].items())
    trace.compiled_runs.push_back(read_run(run, folder, trace.modules.size()));
  trace.compile_error = json["compile_error"].string();
  require(!trace.modules.empty() && !trace.runs.empty(), "{}: it holds no run of any module", path);
  return trace;
}

}  // namespace nodediff
