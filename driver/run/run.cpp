#include "driver/run/run.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "driver/inputs/inputs.h"
#include "driver/isolation/supervisor.h"
#include "driver/options/scoped_limits.h"
#include "driver/report/report.h"
#include "driver/show/show.h"
#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/output_files.h"
#include "engine/support/text.h"
#include "executors/faulty/faulty.h"
#include "importers/onnx/import.h"
#include "importers/tensors/save.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// The graph's outputs first, then every other tensor that a node makes.
Window exposing_everything(const Graph& graph) {
  Window window = whole_window(graph);
  window.untouched = false;
  for (const NodeId node : window.nodes) {
    for (const ValueId output : graph.nodes[node].outputs) {
      if (output != kAbsent && std::ranges::count(graph.outputs, output) == 0) window.outputs.push_back(output);
    }
  }
  return window;
}

struct Run {
  Sample sample;
  Values outputs;
};

Run run_window(const RunRequest& request, const Window& window) {
  const Graph& graph = *window.graph;
  for (const std::string& fault : request.check.inject) faulty::Fault::parse(fault).require_plantable(graph);
  InputSource source(graph, request.check.model, request.check.inputs);
  const Spec spec = Spec::parse(request.executor);
  const std::unique_ptr<Executor> executor = make_candidate(spec, request.check.inject, request.check.timeout);
  Values constants;
  for (const ValueId edge : window.constants) constants.push_back(graph.edges[edge].constant);
  while (true) {
    Sample sample = source.sample(0);
    if (source.count() > 1) sample.notes.push_back(text("only the first of {} samples was run", source.count()));
    const Result<Outputs> outputs = execute(*executor, window, sample.inputs, constants);
    if (outputs) {
      Values values;
      for (const Value& output : outputs->values) values.push_back(output.dense());
      return {std::move(sample), std::move(values)};
    }
    // Only the reference can tell bad inputs from a bad executor.
    const Failure& failure = outputs.failure();
    std::optional<std::string> cause;
    if (failure.kind == Failure::Kind::Error)
      cause = spec.name == "cpu" ? failure.message : reference_rejection(graph, sample.inputs);
    if (!cause) unsupported("{}: {} cannot run it: {}", request.check.model, spec.name, failure.message);
    source.recover(0, *cause);
  }
}

std::string table_of(const Graph& graph, const Run& run) {
  std::vector<std::string> lines;
  for (const InputSummary& input : run.sample.summaries)
    lines.push_back(text("input   {}  {}  {}", input.name, input.type, input.source));
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& output = run.outputs[i];
    lines.push_back(text("output  {}  {}  {}", graph.edges[graph.outputs[i]].name, describe(output),
                         output.is_tensor() ? statistics_text(output.tensor()) : ""));
  }
  for (const std::string& warning : import_warnings(graph)) lines.push_back("warning: " + warning);
  for (const std::string& warning : run.sample.warnings) lines.push_back("warning: " + warning);
  for (const std::string& note : run.sample.notes) lines.push_back("note: " + note);
  std::string table;
  for (const std::string& line : lines) table += printable(line) + "\n";
  return table;
}

/// Throws Error if one of `names`, which are those that may be written, is the user's.
OutputFiles output_to(const std::string& folder, std::string_view option, const std::set<std::string>& names) {
  require_writable(folder, true);
  OutputFiles files(folder, option);
  for (const std::string& name : names) files.require_replaceable(name);
  return files;
}

/// Those that will be written, and those in the folder that would be read with them.
std::set<std::string> test_data_names(const std::string& folder, const Graph& graph) {
  std::set<std::string> names;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) names.insert(text("input_{}.pb", i));
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) names.insert(text("output_{}.pb", i));
  std::ranges::copy_if(names_in(folder), std::inserter(names, names.end()), is_test_data_name);
  return names;
}

}  // namespace

std::string run_model(const RunRequest& request) {
  const ScopedLimits limits(request.check.threads, request.check.memory);
  const std::shared_ptr<const Graph> graph = import_model(model_file(request.check.model));
  const Window window = request.dump.empty() ? whole_window(*graph) : exposing_everything(*graph);
  std::vector<std::size_t> order(window.outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return graph->edges[window.outputs[i]].producer; });
  std::vector<ValueId> dumped = graph->inputs;
  for (const std::size_t i : order) dumped.push_back(window.outputs[i]);

  std::optional<OutputFiles> save;
  std::optional<OutputFiles> dump;
  if (!request.save.empty()) save = output_to(request.save, "--save", test_data_names(request.save, *graph));
  if (!request.dump.empty()) dump = output_to(request.dump, "--dump", dump_names(*graph, dumped));
  const Run run = run_window(request, window);
  if (save) {
    save->replace([&](const fs::path& stage) {
      save_test_data(stage, "input", *graph, graph->inputs, run.sample.inputs);
      save_test_data(stage, "output", *graph, graph->outputs, run.outputs);
    });
  }
  if (dump) {
    Values values = run.sample.inputs;
    for (const std::size_t i : order) values.push_back(run.outputs[i]);
    dump->replace([&](const fs::path& stage) { save_dump(stage, *graph, dumped, values); });
  }
  return table_of(*graph, run);
}

}  // namespace nodediff
