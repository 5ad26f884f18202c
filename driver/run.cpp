#include "driver/run.h"

#include <algorithm>
#include <numeric>

#include "driver/inputs.h"
#include "driver/scoped_limits.h"
#include "driver/show/tensor_text.h"
#include "driver/supervisor.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"
#include "executors/faulty/faulty.h"
#include "importers/onnx/import.h"
#include "importers/tensors/save.h"

namespace nodediff {
namespace {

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
  for (const std::string& fault : request.inject) faulty::Fault::parse(fault).require_plantable(graph);
  InputSource source(graph, request.model, request.inputs);
  const Spec spec = Spec::parse(request.executor);
  const std::unique_ptr<Executor> executor = make_candidate(spec, request.inject, request.timeout);
  Values constants;
  for (const ValueId edge : window.constants) constants.push_back(graph.edges[edge].constant);
  while (true) {
    Sample sample = source.sample(0);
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
    if (!cause) unsupported("{}: {} cannot run it: {}", request.model, spec.name, failure.message);
    source.recover(0, *cause);
  }
}

std::string table_of(const Graph& graph, const Run& run) {
  std::string table;
  for (const InputSummary& input : run.sample.summaries)
    table += text("input   {}  {}  {}\n", input.name, input.type, input.source);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value& output = run.outputs[i];
    table += text("output  {}  {}  {}\n", graph.edges[graph.outputs[i]].name, describe(output),
                  output.is_tensor() ? statistics_text(output.tensor()) : "");
  }
  for (const std::string& warning : run.sample.warnings) table += text("warning: {}\n", warning);
  for (const std::string& note : run.sample.notes) table += text("note: {}\n", note);
  return table;
}

}  // namespace

std::string run_model(const RunRequest& request) {
  const ScopedLimits limits(request.threads, request.memory);
  for (const std::string& folder : {request.save, request.dump}) {
    if (!folder.empty()) require_writable(folder, true);
  }
  const std::shared_ptr<const Graph> graph = import_model(model_file(request.model));
  const Window window = request.dump.empty() ? whole_window(*graph) : exposing_everything(*graph);
  const Run run = run_window(request, window);
  if (!request.save.empty()) {
    save_test_data(request.save, "input", *graph, graph->inputs, run.sample.inputs);
    save_test_data(request.save, "output", *graph, graph->outputs, run.outputs);
  }
  if (!request.dump.empty()) {
    std::vector<ValueId> edges = graph->inputs;
    Values values = run.sample.inputs;
    std::vector<std::size_t> order(window.outputs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return graph->edges[window.outputs[i]].producer; });
    for (const std::size_t i : order) {
      edges.push_back(window.outputs[i]);
      values.push_back(run.outputs[i]);
    }
    save_dump(request.dump, *graph, edges, values);
  }
  return table_of(*graph, run);
}

}  // namespace nodediff
