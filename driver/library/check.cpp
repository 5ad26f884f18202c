#include "nodediff/check.h"

#include <algorithm>

#include "driver/candidates/registry.h"
#include "driver/check/check_state.h"
#include "driver/library/criterion.h"
#include "driver/report/report.h"
#include "engine/support/text.h"
#include "engine/trial/sample_ledger.h"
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
Ledger judge_by_function(const Graph& graph, const Values& inputs, Source& source, const CheckOptions& options) {
  const Values expected = options.reference(inputs);
  require_one_each(expected, graph.outputs, "output");
  Evidence evidence{whole_window(graph), inputs, {}, expected};
  for (const ValueId constant : evidence.window.constants) evidence.constants.push_back(graph.edges[constant].constant);
  std::vector<Criterion> criteria;
  for (const Value& value : expected) criteria.push_back(criterion_of({value, {}, options.atol, options.rtol}));

  const Structure structure(graph);
  SampleLedger ledger(structure, {});
  Trial whole = run_trial(source, ask_within(evidence, criteria), Effort::Full);
  if (whole.outcome() != Trial::Outcome::Wrong) {
    if (!whole.window().nodes.empty()) ledger.enter(settled(source, std::move(whole)));
    return ledger.close(&source);
  }
  const bool steady = whole.confirm(source, Effort::Full);
  ledger.cover(whole.window().nodes);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Window window = window_to(graph, {graph.outputs[i]}, [](ValueId) { return false; });
    Trial part = run_trial({whole.actual()[i]}, ask_within({window, {}, {}, {expected[i]}}, {criteria[i]}));
    if (!steady) part.mark_flaky();
    part.conclude();
    if (part.finding()) ledger.enter_fault(window.nodes, *part.finding());
  }
  return ledger.close(&source);
}

/// A check of this graph with one candidate, which `fill` takes through the stages before the conclusion.
CheckResult checked(const Graph& graph, const CheckOptions& options, const std::function<void(CheckState&)>& fill) {
  const std::string file = file_of(graph);
  CheckState check({.model = file.empty() ? graph.name : file,
                    .reference = options.reference ? "the given function" : "cpu",
                    .inputs = {.seed = options.seed, .thorough = options.thorough},
                    .min_sqnr = options.min_sqnr,
                    .steps = options.steps,
                    .quick = options.quick,
                    .allow_unchecked = options.allow_unchecked},
                   {{.ledger = Ledger({.label = "candidate", .spec = "candidate"})}});
  // The caller owns the graph and the executor.
  check.graph = {std::shared_ptr<void>(), &graph};
  check.own_reference = std::make_unique<OwnReference>(options.reference_device);
  check.own_reference->expect(graph);
  check.oracle = check.own_reference.get();
  check.settings = settings_of(options);
  fill(check);
  return conclude(check);
}

CheckResult checked_once(const Graph& graph, const CheckOptions& options,
                         const std::function<Ledger(const Oracle&)>& judge) {
  return checked(graph, options, [&](CheckState& check) {
    check.tried = {.sets = 1};
    check.candidates[0].add_sample(judge(*check.oracle), 0);
  });
}

/// Without `given` inputs, they are generated.
CheckResult checked_live(const Graph& graph, const Values* given, Executor& executor, const CheckOptions& options) {
  return checked(graph, options, [&](CheckState& check) {
    check.candidates[0].executor = {std::shared_ptr<void>(), &executor};
    check.inputs = std::make_shared<InputSource>(graph, check.request.model, check.request.inputs, given);
    check_samples(check);
    check_variants(check);
  });
}

}  // namespace

std::shared_ptr<const Graph> load_model(const std::string& path) { return import_model(path); }

std::unique_ptr<Executor> open_executor(std::string_view spec) { return make_executor(Spec::parse(spec)); }

CheckResult check(const Graph& graph, const Values& inputs, Executor& candidate, const CheckOptions& options) {
  const Values fed = dense_inputs(graph, inputs);
  if (!options.reference) return checked_live(graph, &fed, candidate, options);
  LiveSource source(candidate, {});
  return checked_once(graph, options, [&](const Oracle&) { return judge_by_function(graph, fed, source, options); });
}

CheckResult check(const Graph& graph, Executor& candidate, const CheckOptions& options) {
  require(!options.reference, "a reference function needs inputs to be given");
  return checked_live(graph, nullptr, candidate, options);
}

CheckResult check(const Graph& graph, const Values& inputs, const Values& outputs, const CheckOptions& options) {
  const Values fed = dense_inputs(graph, inputs);
  require_one_each(outputs, graph.outputs, "output");
  const GivenOutputs given(graph, outputs);
  const CheckSettings settings = settings_of(options);
  RecordedSource source(given, Transport::Saved, settings);
  return checked_once(graph, options, [&](const Oracle& oracle) {
    return options.reference ? judge_by_function(graph, fed, source, options)
                             : check_recording(graph, fed, oracle, source, settings);
  });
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
  const GivenOutputs given(*graph, actual);
  const CheckSettings settings = settings_of(options);
  RecordedSource source(given, Transport::Live, settings);
  const CandidateResult result = check_recording(*graph, fed, OwnReference(options.reference_device), source, settings)
                                     .conclude(options.allow_unchecked);
  const NodeResult& node = result.nodes.back();
  if (node.verdict == Verdict::Unchecked) return {.reason = node.reason};
  if (result.findings.empty()) return {.verdict = Verdict::Match, .expected = right->values};
  return {.verdict = Verdict::Diverged, .expected = right->values, .finding = result.findings[0]};
}

}  // namespace nodediff
