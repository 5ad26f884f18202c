#include "driver/recorded.h"

#include <algorithm>

#include "engine/generate/settings.h"
#include "engine/search/check.h"
#include "engine/search/export.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "executors/dump/dump.h"
#include "executors/dump/placing.h"
#include "importers/onnx/scopes.h"
#include "importers/tensors/trace_file.h"

namespace nodediff {

CandidateResult check_stored(const Graph& graph, const Binding& tensors, const Values& inputs, const Oracle& oracle,
                             const CheckSettings& settings) {
  const dump::StoredRecording recording(tensors, graph);
  CandidateResult result = check_recording(graph, inputs, oracle, recording, settings);
  std::ranges::move(recording.notes(), std::back_inserter(result.notes));
  std::ranges::move(recording.warnings(), std::back_inserter(result.warnings));
  return result;
}

Recorded::Recorded(const Spec& spec, const Graph& graph, const CheckRequest& request) : graph_(graph) {
  if (spec.name == kExportName) {
    spec.require_keys({"dir"});
    require(!spec.get("dir").empty(), "executor '{0}' needs the folder that nodediff.torch wrote: {0}:dir=PATH",
            spec.name);
    trace_ = read_trace(spec.get("dir"));
    source = std::make_shared<InputSource>(graph, request.model, request.inputs, inputs_of_trace());
    return;
  }
  tensors_ = dump::open(spec, graph);
  const bool given = !request.inputs.path.empty() || !inputs_beside(request.model, graph, request.inputs).empty();
  for (Binding& tensors : tensors_) {
    placed_inputs_ = dump::place_inputs(tensors, graph, cpu::oracle(),
                                        given ? dump::MissingInputs::Given : dump::MissingInputs::Sought);
    const auto is_fed = [&](ValueId input) { return given || tensors.entries.contains(input); };
    if (tensors.unplaced.empty() || !std::ranges::all_of(graph.inputs, is_fed)) dump::require_results(tensors, graph);
  }
  source = std::make_shared<InputSource>(graph, request.model, request.inputs, tensors_);
}

/// Of the runs whose shapes the graph takes.
std::vector<Binding> Recorded::inputs_of_trace() const {
  std::vector<Binding> all;
  for (const ProgramTrace::Run& run : trace_->runs) {
    Binding binding{.source = "the module's arguments"};
    for (std::size_t i = 0; const int position : arguments_for(graph_, run)) {
      const ValueId input = graph_.inputs[i++];
      const ProgramTrace::Argument& argument = run.arguments[position];
      const auto& load = run.tensors[argument.call].load;
      if (!inputs::suits(load().tensor().shape(), graph_.edges[input].type)) continue;
      binding.entries[input] = {.name = argument.name,
                                .file = text("the module's argument {}", argument.name),
                                .load = [load](const Type&) { return load(); }};
    }
    if (binding.entries.size() == graph_.inputs.size()) all.push_back(std::move(binding));
  }
  return all;
}

void Recorded::check(NamedCandidate& candidate, int number, const Values* inputs, const Oracle& oracle,
                     const CheckSettings& settings) {
  if (trace_ && number == 0) {
    candidate.add_samples(check_export(graph_, module_paths(graph_), *trace_, oracle, settings),
                          static_cast<int>(trace_->runs.size()));
  } else if (!trace_ && number < source->count()) {
    const Values fed = inputs != nullptr ? *inputs : source->sample(number).inputs;
    candidate.add_sample(check_dump(tensors_[number], fed, oracle, settings), number);
  }
}

CandidateResult Recorded::check_dump(Binding& tensors, const Values& inputs, const Oracle& oracle,
                                     const CheckSettings& settings) const {
  // Names are believed for as long as all is well.
  std::optional<CandidateResult> result;
  if (tensors.unplaced.empty()) result = check_stored(graph_, tensors, inputs, oracle, settings);
  const auto is_fault = [](const Finding& finding) { return finding.allow.empty(); };
  std::vector<std::string> placed;
  if (!result || std::ranges::any_of(result->findings, is_fault)) {
    const std::size_t bound = tensors.entries.size();
    placed = dump::place_results(tensors, graph_, inputs, oracle, settings.allowed);
    dump::require_results(tensors, graph_);
    if (!result || !placed.empty() || tensors.entries.size() != bound)
      result = check_stored(graph_, tensors, inputs, oracle, settings);
  }
  placed.insert(placed.begin(), placed_inputs_.begin(), placed_inputs_.end());
  // The files that are wrong come first.
  std::ranges::stable_partition(placed, [&](const std::string& name) {
    return std::ranges::count(result->findings, name, &Finding::tensor) > 0;
  });
  for (std::string& name : placed) {
    const auto entry = tensors.entries.find(graph_.find_edge(name));
    if (entry != tensors.entries.end() && entry->second.name != name) name += " = " + entry->second.name;
  }
  if (!placed.empty()) add_remark(*result, remark(Code::PairedByValue, {first_few(placed)}));
  return std::move(*result);
}

}  // namespace nodediff
