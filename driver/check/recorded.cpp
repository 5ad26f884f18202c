#include "driver/check/recorded.h"

#include <algorithm>
#include <set>

#include "engine/check/export.h"
#include "engine/check/sample.h"
#include "engine/generate/settings.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "executors/dump/dump.h"
#include "importers/onnx/scopes.h"
#include "importers/tensors/trace_file.h"

namespace nodediff {
namespace {

/// Whether findings that rest on names can stand, where values could not be asked about those names and layouts.
bool names_are_borne_out(const CandidateResult& result) {
  const auto count = [&](Verdict verdict) { return std::ranges::count(result.nodes, verdict, &NodeResult::verdict); };
  return count(Verdict::Match) > count(Verdict::Diverged) &&
         std::ranges::count(result.findings, FindingKind::Shape, &Finding::kind) == 0;
}

/// "tensor = file" for each, with the files that are wrong first.
std::vector<std::string> describe_pairs(const Graph& graph, const Binding& tensors, std::vector<ValueId> edges,
                                        const CandidateResult& result) {
  std::set<std::string> wrong;
  for (const Finding& finding : result.findings) wrong.insert(finding.tensor);
  std::ranges::stable_partition(edges, [&](ValueId edge) { return wrong.contains(graph.edges[edge].name); });
  std::vector<std::string> pairs;
  for (const ValueId edge : edges) {
    const std::string& name = graph.edges[edge].name;
    const std::string& file = tensors.entries.at(edge).name;
    pairs.push_back(file == name ? name : text("{} = {}", name, file));
  }
  return pairs;
}

}  // namespace

Ledger check_stored(const Graph& graph, const Binding& tensors, const Values& inputs, const Oracle& oracle,
                    const CheckSettings& settings) {
  const dump::StoredRecording recording(tensors, graph);
  RecordedSource source(recording, Transport::Saved, settings);
  Ledger result = check_recording(graph, inputs, oracle, source, settings);
  std::ranges::move(recording.notes(), std::back_inserter(result.notes()));
  std::ranges::move(recording.warnings(), std::back_inserter(result.warnings()));
  return result;
}

Recorded::Recorded(const Spec& spec, const Graph& graph, const CheckRequest& request, const CheckSettings& settings)
    : graph_(graph) {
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
    placed_inputs_.push_back(dump::place_inputs(
        tensors, graph, cpu::oracle(), given ? dump::MissingInputs::Given : dump::MissingInputs::Sought, settings));
    if (settings.is_stopped()) return;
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
    candidate.add_sample(check_dump(number, fed, oracle, settings), number);
  }
}

Ledger Recorded::check_dump(int number, const Values& inputs, const Oracle& oracle, const CheckSettings& settings) {
  Binding& tensors = tensors_[number];
  std::optional<Ledger> result;
  if (tensors.unplaced.empty()) result = check_stored(graph_, tensors, inputs, oracle, settings);
  const auto is_fault = [](const Finding& finding) { return finding.allow.empty(); };
  std::vector<ValueId> placed = placed_inputs_[number].edges;
  // Values are asked only where names leave files over, or lead to a finding.
  if (!result || std::ranges::any_of(result->findings(), is_fault)) {
    const std::size_t bound = tensors.entries.size();
    const dump::Placed results = dump::place_results(tensors, graph_, inputs, placed_inputs_[number], oracle, settings);
    if (results.edges.empty() && settings.is_stopped()) {
      if (result && names_are_borne_out(result->result())) return std::move(*result);
      return {graph_, kStoppedReason};
    }
    dump::require_results(tensors, graph_);
    if (!result || !results.edges.empty() || tensors.entries.size() != bound)
      result = check_stored(graph_, tensors, inputs, oracle, settings);
    placed.insert(placed.end(), results.edges.begin(), results.edges.end());
  }
  if (!placed.empty())
    result->note(remark(Code::PairedByValue, {first_few(describe_pairs(graph_, tensors, placed, result->result()))}));
  return std::move(*result);
}

}  // namespace nodediff
