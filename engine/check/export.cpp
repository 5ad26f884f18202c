#include "engine/check/export.h"

#include <algorithm>

#include "engine/attribution/modules.h"
#include "engine/check/lost_precision.h"
#include "engine/check/program_source.h"
#include "engine/check/sample.h"
#include "engine/check/single_answer.h"
#include "engine/diagnose/describe.h"
#include "engine/generate/settings.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/random.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/sample_ledger.h"

namespace nodediff {
namespace {

/// Paired observations, in the types of their edges.
class PairedRecording final : public Recording {
 public:
  PairedRecording(const Graph& graph, const Observations& observed, const Matches& matches)
      : graph_(graph), observed_(observed), matches_(matches) {}

  bool has(ValueId edge) const override { return matches_.pairs.contains(edge); }
  Value observed(ValueId edge) const override {
    const DType seen = matches_.types.at(edge);
    return observed_.load(matches_.pairs.at(edge), seen != DType::Undefined ? seen : graph_.edges[edge].type.dtype);
  }

 private:
  const Graph& graph_;
  const Observations& observed_;
  const Matches& matches_;
};

/// Whether the program computed this tensor in float64, whatever it was converted to afterwards.
bool is_from_float64(const ProgramTrace::Run& run, const Observations& observed, int call) {
  while (run.calls[call].moves && observed.reads(call).size() == 1) call = observed.reads(call).front();
  return !run.calls[call].moves && observed[call].dtype == DType::Float64;
}

bool draws_numbers(const Graph& graph, const Node& node) {
  if (!node.op.traits().random || !node.bodies.empty()) return false;
  if (node.op.get_if<op::TrainingDropout>() == nullptr) return true;
  const Values operands = operands_of(node, [&](ValueId edge) { return graph.edges[edge].constant; });
  return op::Dropout::drops({operands, node.outputs.size()});
}

class ExportCheck {
 public:
  ExportCheck(const Graph& graph, const std::vector<std::string>& paths, const ProgramTrace& trace,
              const Oracle& oracle, CheckSettings settings)
      : graph_(graph),
        structure_(graph),
        trace_(trace),
        oracle_(oracle),
        settings_(std::move(settings)),
        scopes_(modules_named(trace, paths)) {}

  Ledger run() {
    Ledger all;
    for (int number = 0; const ProgramTrace::Run& run : trace_.runs) {
      Ledger result = check_in_any_order(run);
      if (result.findings().empty() && number < std::ssize(trace_.compiled_runs))
        check_compiled(trace_.compiled_runs[number], arguments_for(graph_, run), result);
      if (number == 0 && result.findings().empty()) right_run_ = &run;
      all.add_sample(std::move(result), number++);
    }
    all.notes().push_back(text("the module ran in PyTorch {}, {}", trace_.version,
                               trace_.compiled_runs.empty() ? "eagerly" : "eagerly and as torch.compile compiles it"));
    if (!trace_.compile_error.empty())
      all.problem() = "the module's compiled code did not run: " + trace_.compile_error;
    // A module that runs several times, or a tensor that several read, is still one thing to mend.
    for (const Annotation& each : all.annotations())
      each.group = text("module={} source={}", each.finding.module, each.finding.source);
    all.join_groups();
    std::vector<std::string> training;
    for (const ProgramTrace::Module& module : trace_.modules) {
      if (module.training) training.push_back(module.name);
    }
    if (!training.empty())
      all.note(remark(Code::TrainingMode, {training[0].empty() ? "the top module" : first_few(training)}));
    return all;
  }

 private:
  /// Inputs that are swapped are one fault, however many nodes read them.
  Ledger check_in_any_order(const ProgramTrace::Run& run) const {
    const ArgumentOrder usual = arguments_for(graph_, run);
    const auto diagnosis_of = [&](const ArgumentOrder& feeds) {
      return remark(Code::SwappedInputs, {join(swapped_inputs(graph_, run, usual, feeds), ", ")});
    };
    ArgumentOrder feeds = usual;
    Ledger result = check(run, feeds);
    if (const auto other = result.findings().empty() ? std::nullopt : better_feeds(graph_, oracle_, run, usual)) {
      Ledger reordered = check(run, other->feeds);
      const bool better = reordered.findings().size() < result.findings().size();
      if (better && !other->in_order && result.findings().size() == 1 && !result.findings()[0].nodes.empty()) {
        // It may as well be this one place that has its operands the wrong way round.
        result.annotations()[0].end_with(diagnosis_of(other->feeds));
      } else if (better || other->in_order) {
        feeds = other->feeds;
        result = std::move(reordered);
      }
    }
    if (swapped_inputs(graph_, run, usual, feeds).empty()) return result;
    Finding swap = of_whole(FindingKind::Values, {});
    set_diagnoses(swap, {diagnosis_of(feeds)});
    result.add(std::move(swap));
    return result;
  }

  void check_compiled(const ProgramTrace::Run& run, const ArgumentOrder& feeds, Ledger& result) const {
    Ledger compiled = check(run, feeds);
    for (const Annotation& annotation : compiled.annotations()) {
      std::erase_if(annotation.diagnoses, [](const Remark& diagnosis) {
        return is(diagnosis, Code::InCalls) || is(diagnosis, Code::RightOnFirstInputs);
      });
      annotation.lead_with(remark(Code::OnlyCompiled));
    }
    const auto unchecked = std::ranges::find(compiled.result().nodes, Verdict::Unchecked, &NodeResult::verdict);
    if (compiled.findings().empty() && unchecked != compiled.result().nodes.end())
      result.problem() = "the results of the module's compiled code cannot be judged: " + unchecked->reason;
    result.add_variant(std::move(compiled), 0);
  }

  Ledger check(const ProgramTrace::Run& run, const ArgumentOrder& feeds) const {
    const Observations observed(run.tensors, Layouts::Same);
    PairingPriors priors{.results = run.results, .shapes_may_differ = true, .stopped = settings_.stopped};
    Values inputs;
    for (std::size_t i = 0; const int position : feeds) {
      const ValueId input = graph_.inputs[i++];
      const Edge& edge = graph_.edges[input];
      priors.inputs[input] = run.arguments[position].call;
      const Value& value = inputs.emplace_back(observed.load({priors.inputs[input]}, edge.type.dtype));
      if (inputs::suits(value.tensor().shape(), edge.type)) continue;
      Finding finding = of_whole(FindingKind::Shape, edge);
      set_diagnoses(finding, {remark(Code::FixedInput, {edge.name, to_string(edge.type), describe(value)})});
      Ledger refused = right_run_ != nullptr ? Ledger() : Ledger(graph_, "");
      refused.add(std::move(finding));
      return refused;
    }
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const std::size_t place = named_result(run, graph_.outputs[i]).value_or(i);
      if (place < run.results.size()) priors.hints.emplace(graph_.outputs[i], run.results[place]);
    }

    CheckSettings settings = settings_;
    // Where either side has a half type, the other may have kept more.
    const auto uses = [&](DType half) {
      return std::ranges::any_of(graph_.edges, [&](const Edge& edge) { return edge.type.dtype == half; }) ||
             std::ranges::count(run.types, half) > 0;
    };
    settings.allowed = settings.allowed | Arithmetic{.f16 = uses(DType::Float16), .bf16 = uses(DType::BFloat16)};
    priors.tolerance = rounding_tolerance_in(graph_, settings.allowed);
    Matches matches = pair_by_value(structure_, inputs, oracle_, observed, priors);
    // An argument that the exporter dropped is nobody's fault but that of the calls which read it.
    for (const ProgramTrace::Argument& argument : run.arguments) matches.placed[argument.call] = 1;
    const ModuleAttribution attribution{structure_, oracle_, trace_,  run,       observed,
                                        priors,     matches, scopes_, right_run_};
    const PairedRecording recording(graph_, observed, matches);
    ProgramSource program(recording, attribution, oracle_, settings);
    Ledger result = check_recording(graph_, inputs, oracle_, program, settings);
    check_precision(attribution, recording, inputs, result);
    if (!run.random) check_randomness(result);
    check_uncomputed_outputs(inputs, observed, priors, result);
    check_order_of_outputs(attribution, result);
    if (run.results.size() > graph_.outputs.size()) {
      result.warnings().push_back(text("the module gives {}, and the export only {}",
                                       counted(std::ssize(run.results), "tensor"), graph_.outputs.size()));
    }
    return result;
  }

  Finding of_whole(FindingKind kind, const Edge& edge) const {
    return {.kind = kind, .scope = Scope::Stretch, .tensor = edge.name, .source = trace_.modules[0].source};
  }

  std::optional<std::size_t> named_result(const ProgramTrace::Run& run, ValueId output) const {
    const auto named = std::ranges::find(run.result_names, graph_.edges[output].name);
    return named != run.result_names.end() ? std::optional(named - run.result_names.begin()) : std::nullopt;
  }

  /// Adds a fault that no comparison of values shows.
  void add_fault(const Members& nodes, Finding finding, Ledger& result) const {
    SampleLedger fault(structure_, settings_);
    fault.enter_fault(nodes, std::move(finding));
    result.add_variant(fault.close(), 0);
  }

  void check_precision(const ModuleAttribution& attribution, const Recording& recording, const Values& inputs,
                       Ledger& result) const {
    const auto is_known = [&](ValueId edge) { return recording.has(edge) || attribution.priors.inputs.contains(edge); };
    for (const auto& [edge, like] : attribution.matches.pairs) {
      if (!is_from_float64(attribution.run, attribution.observed, like.observation)) continue;
      const Window stretch = window_to(graph_, {edge}, is_known);
      Reference reference(graph_, oracle_);
      reference.pin(graph_.inputs, inputs);
      for (const NodeId id : stretch.nodes) {
        for (const ValueId input : graph_.nodes[id].inputs) {
          if (recording.has(input)) reference.pin(input, recording.observed(input));
        }
      }
      const Value wanted = recording.observed(edge);
      const auto lost = lost_precision({graph_, structure_, reference, settings_}, stretch, wanted, inputs,
                                       attribution.priors.tolerance);
      if (!lost) continue;
      Finding finding{.kind = FindingKind::Precision, .tensor = graph_.edges[edge].name, .type = describe(wanted)};
      set_diagnoses(
          finding, {remark(Code::NarrowerExport, {std::string(name_of(lost->dtype)), text("{:.0e}", lost->movement)})});
      attribution.place(finding, stretch, reference);
      add_fault(stretch.nodes, std::move(finding), result);
    }
  }

  /// For a run that drew no random numbers.
  void check_randomness(Ledger& result) const {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (!draws_numbers(graph_, graph_.nodes[id])) continue;
      const ProgramTrace::Module& module = trace_.modules[std::max(scopes_[id], 0)];
      Finding finding{.kind = FindingKind::Nondeterministic};
      finding.module = module.name;
      finding.source = module.source;
      set_diagnoses(finding, {remark(Code::RandomExport)});
      add_fault({id}, std::move(finding), result);
    }
  }

  /// An output goes by its name, or by its position if there are as many as results.
  void check_order_of_outputs(const ModuleAttribution& attribution, Ledger& result) const {
    const ProgramTrace::Run& run = attribution.run;
    const auto is_named = [&](ValueId output) { return named_result(run, output).has_value(); };
    const bool by_position =
        run.results.size() == graph_.outputs.size() && std::ranges::none_of(graph_.outputs, is_named);
    std::vector<std::string> swapped;
    for (const auto& [output, hint] : attribution.priors.hints) {
      const auto pair = attribution.matches.pairs.find(output);
      if (pair == attribution.matches.pairs.end() || !(by_position || is_named(output))) continue;
      const std::size_t held = std::ranges::find(run.results, pair->second.observation) - run.results.begin();
      if (held == run.results.size() || separation(attribution.observed.load({run.results[held]}),
                                                   attribution.observed.load({hint})) <= attribution.priors.tolerance)
        continue;
      swapped.push_back(text("'{}' holds the module's result {}", graph_.edges[output].name,
                             run.result_names[held].empty() ? std::to_string(held) : run.result_names[held]));
    }
    if (swapped.empty()) return;
    Finding finding = of_whole(FindingKind::Values, {});
    set_diagnoses(finding, {remark(Code::SwappedOutputs, {join(swapped, ", ")})});
    result.add(std::move(finding));
  }

  /// Tracing makes a constant of a result that left PyTorch on its way, and no node stands for that.
  void check_uncomputed_outputs(const Values& inputs, const Observations& observed, const PairingPriors& priors,
                                Ledger& result) const {
    for (const auto& [output, hint] : priors.hints) {
      const Edge& edge = graph_.edges[output];
      const Value given = edge.constant ? edge.constant : pick({&output, 1}, graph_.inputs, inputs)[0];
      const auto is_given = [&](int call) { return separation(given, observed.load({call})) <= priors.tolerance; };
      if (!given || std::ranges::any_of(priors.results, is_given)) continue;
      const Judge judge(observed.load({hint}, given.dtype()), {.fixed = Tolerance{.rtol = priors.tolerance}});
      if (judge.compare(given).passed()) continue;
      Finding finding = describe_failure(judge, given);
      finding.scope = Scope::Stretch;
      finding.tensor = edge.name;
      finding.source = trace_.modules[0].source;
      if (right_run_ != nullptr) end_with(finding, remark(Code::Frozen, {"this output"}));
      result.add(std::move(finding));
    }
  }

  const Graph& graph_;
  Structure structure_;
  const ProgramTrace& trace_;
  SingleAnswerOracle oracle_;
  CheckSettings settings_;
  std::vector<int> scopes_;
  const ProgramTrace::Run* right_run_ = nullptr;
};

}  // namespace

Ledger check_export(const Graph& graph, const std::vector<std::string>& paths, const ProgramTrace& trace,
                    const Oracle& oracle, const CheckSettings& settings) {
  return ExportCheck(graph, paths, trace, oracle, settings).run();
}

}  // namespace nodediff
