#include "nodediff/check.h"

#include <algorithm>

#include "driver/candidates/registry.h"
#include "driver/library/criterion.h"
#include "driver/report/report.h"
#include "engine/check/sample.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "importers/onnx/import.h"

namespace nodediff {
namespace {

class GivenOutputs final : public Recording {
 public:
  GivenOutputs(const Graph& graph, const Values& values) : edges_(graph.outputs), values_(values) {}

  bool has(ValueId edge) const override { return static_cast<bool>(observed(edge)); }
  Value observed(ValueId edge) const override { return pick({&edge, 1}, edges_, values_)[0]; }

 private:
  const std::vector<ValueId>& edges_;
  const Values& values_;
};

CheckSettings settings_of(const CheckOptions& options) {
  CheckSettings settings{.seed = options.seed,
                         .quick = options.quick,
                         .allow_unchecked = options.allow_unchecked,
                         .allowed = options.allow};
  if (options.atol || options.rtol) settings.tolerances.all = {options.atol.value_or(0), options.rtol.value_or(0)};
  return settings;
}

void require_one_each(const Values& values, const std::vector<ValueId>& edges, std::string_view role) {
  require(values.size() == edges.size(), "the graph has {}, not {}", counted(std::ssize(edges), role), values.size());
  for (std::size_t i = 0; i < values.size(); ++i) require(static_cast<bool>(values[i]), "{} {} has no value", role, i);
}

Values dense_inputs(const Graph& graph, Values inputs) {
  require_one_each(inputs, graph.inputs, "input");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Edge& edge = graph.edges[graph.inputs[i]];
    const bool known = edge.type.dtype != DType::Undefined && inputs[i].dtype() != DType::Undefined;
    require(!known || edge.type.dtype == inputs[i].dtype(), "input '{}' must be {}, not {}", edge.name,
            to_string(edge.type), describe(inputs[i]));
    inputs[i] = inputs[i].dense();
  }
  return inputs;
}

/// Only the outputs have a right value, so all that leads to a wrong one shares the blame.
CandidateResult judge_by_function(const Graph& graph, const Values& inputs, Source& source,
                                  const CheckOptions& options) {
  const Values expected = options.reference(inputs);
  require_one_each(expected, graph.outputs, "output");
  Evidence evidence{whole_window(graph), inputs, {}, expected};
  for (const ValueId constant : evidence.window.constants) evidence.constants.push_back(graph.edges[constant].constant);
  std::vector<Criterion> criteria;
  for (const Value& value : expected) criteria.push_back(criterion_of({value, {}, options.atol, options.rtol}));

  const Structure structure(graph);
  Ledger ledger(structure, {});
  Trial trial = run_trial(source, ask_within(evidence, criteria), Effort::Full);
  const Values actual = trial.outcome == Trial::Outcome::Wrong ? trial.actual : Values();
  trial = settled(source, std::move(trial));
  if (!actual.empty()) trial = {.window = trial.window, .flaky = trial.flaky};
  if (!trial.window.nodes.empty()) ledger.enter(trial);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Window window = window_to(graph, {graph.outputs[i]}, [](ValueId) { return false; });
    const auto output = recorded_source({actual[i]}, Transport::Live, {});
    Trial part = run_trial(*output, ask_within({window, {}, {}, {expected[i]}}, {criteria[i]}), Effort::Full);
    part.flaky = trial.flaky;
    part.conclude();
    if (part.finding) part.finding->scope = window.nodes.size() == 1 ? Scope::Node : Scope::Stretch;
    if (part.finding) ledger.convict(window.nodes, std::move(*part.finding));
  }
  return ledger.close(&source);
}

CheckResult result_of(const Graph& graph, SampleResult sample, const CheckOptions& options) {
  CandidateResult& candidate = sample.candidates.front();
  candidate.label = candidate.spec = "candidate";
  if (!options.reference && candidate.runs > 0 && has_unreached_branches(graph, candidate))
    add_remark(candidate, remark(Code::BranchNotRun));
  if (sample.dead) sample.warnings.insert(sample.warnings.begin(), *sample.dead);
  candidate.status = status_of(candidate, options.allow_unchecked);
  const std::string file = file_of(graph);
  return {.model = file.empty() ? graph.name : file,
          .seed = options.seed,
          .reference = options.reference ? "the given function" : "cpu",
          .quick = options.quick,
          .status = candidate.status,
          .candidates = std::move(sample.candidates),
          .warnings = std::move(sample.warnings),
          .notes = std::move(sample.notes)};
}

}  // namespace

std::shared_ptr<const Graph> load_model(const std::string& path) { return import_model(path); }

std::unique_ptr<Executor> open_executor(std::string_view spec) { return make_executor(Spec::parse(spec)); }

CheckResult check(const Graph& graph, const Values& inputs, Executor& candidate, const CheckOptions& options) {
  const Values fed = dense_inputs(graph, inputs);
  if (!options.reference) {
    Executor* const executors[]{&candidate};
    return result_of(graph, check_sample(graph, fed, cpu::oracle(), executors, settings_of(options)), options);
  }
  Source source(candidate, {});
  return result_of(graph, {.candidates = {judge_by_function(graph, fed, source, options)}}, options);
}

CheckResult check(const Graph& graph, const Values& inputs, const Values& outputs, const CheckOptions& options) {
  const Values fed = dense_inputs(graph, inputs);
  require_one_each(outputs, graph.outputs, "output");
  CandidateResult judged =
      options.reference
          ? judge_by_function(graph, fed, *recorded_source(outputs, Transport::Live, {}), options)
          : check_recording(graph, fed, cpu::oracle(), GivenOutputs(graph, outputs), settings_of(options));
  return result_of(graph, {.candidates = {std::move(judged)}}, options);
}

std::string to_string(const CheckResult& result) { return terminal_report(result); }

NodeCheck check_node(const Operator& op, const Values& inputs, const Values& actual, int opset,
                     const CheckOptions& options) {
  require(!options.reference, "check_node takes no reference function; use compare");
  require(std::ranges::any_of(actual, &Value::operator bool), "check_node needs an output of {} to judge", op.type);
  GraphBuilder builder(opset);
  std::vector<std::string> names;
  Values fed;
  for (const Value& input : inputs) {
    names.push_back(input ? builder.input(text("input{}", names.size()), type_of(input)) : "");
    if (input) fed.push_back(input.dense());
  }
  builder.node_with_outputs(actual.size(), op, names, op.type);
  const std::shared_ptr<const Graph> graph = builder.build();

  Values constants;
  const Window window = whole_window(*graph);
  for (const ValueId constant : window.constants) constants.push_back(graph->edges[constant].constant);
  const Result<Outputs> right = execute(*cpu::make_executor(), window, fed, constants);
  if (!right) return {.reason = right.failure().message};
  const CandidateResult result =
      check_recording(*graph, fed, cpu::oracle(), GivenOutputs(*graph, actual), settings_of(options), Transport::Live);
  const NodeResult& node = result.nodes.back();
  if (node.verdict == Verdict::Unchecked) return {.reason = node.reason};
  if (result.findings.empty()) return {.verdict = Verdict::Match, .expected = right->values};
  return {.verdict = Verdict::Diverged, .expected = right->values, .finding = result.findings[0]};
}

}  // namespace nodediff
