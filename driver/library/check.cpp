#include "nodediff/check.h"

#include <algorithm>

#include "driver/registry.h"
#include "driver/report/report.h"
#include "engine/search/check.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "importers/onnx/import.h"
#include "nodediff/compare.h"

namespace nodediff {
namespace {

class GivenOutputs final : public Recording {
 public:
  GivenOutputs(const Graph& graph, const Values& values) : edges_(graph.outputs), values_(values) {}

  bool has(ValueId edge) const override { return std::ranges::count(edges_, edge) > 0; }
  Value observed(ValueId edge) const override {
    return values_[std::ranges::find(edges_, edge) - edges_.begin()].dense();
  }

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

Values constants_of(const Window& window) {
  Values constants;
  for (const ValueId constant : window.constants) constants.push_back(window.graph->edges[constant].constant);
  return constants;
}

/// Whether each node is needed for this edge.
std::vector<bool> ancestors_of(const Graph& graph, ValueId edge) {
  std::vector<bool> needed(graph.nodes.size());
  const auto mark = [&](ValueId read) {
    if (read != kAbsent && graph.edges[read].producer != kAbsent) needed[graph.edges[read].producer] = true;
  };
  mark(edge);
  for (NodeId node = graph.edges[edge].producer; node >= 0; --node) {
    if (needed[node]) std::ranges::for_each(graph.nodes[node].inputs, mark);
  }
  return needed;
}

/// Only the outputs have a right value, so all that leads to a wrong one shares the blame.
CandidateResult judge_by_function(const Graph& graph, const Values& inputs, const Result<Outputs>& actual,
                                  const CheckOptions& options) {
  const std::vector<NodeId> nodes = whole_window(graph).nodes;
  const bool refused = !actual && actual.failure().kind == Failure::Kind::Unsupported;
  const Verdict clean = refused ? Verdict::Unchecked : nodes.size() == 1 ? Verdict::Match : Verdict::Covered;
  CandidateResult result{.runs = 1};
  for (const NodeId node : nodes) {
    result.nodes.push_back({.name = graph.nodes[node].name,
                            .op = graph.nodes[node].op_type,
                            .verdict = clean,
                            .reason = refused ? actual.failure().message : ""});
  }
  const auto blame = [&](Finding finding, const std::vector<bool>& guilty) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!guilty[nodes[i]]) continue;
      finding.nodes.push_back(result.nodes[i].name);
      finding.ops.push_back(result.nodes[i].op);
      result.nodes[i].verdict = Verdict::Diverged;
    }
    finding.scope = finding.nodes.size() == 1 ? Scope::Node : Scope::Stretch;
    result.findings.push_back(std::move(finding));
  };
  if (!actual) {
    if (!refused)
      blame({.kind = FindingKind::Crash, .hint = actual.failure().message}, std::vector(graph.nodes.size(), true));
    return result;
  }
  const Values expected = options.reference(inputs);
  require_one_each(expected, graph.outputs, "output");
  for (std::size_t i = 0; i < expected.size(); ++i) {
    auto finding = compare({expected[i], actual->values[i], options.atol, options.rtol});
    if (!finding) continue;
    finding->tensor = graph.edges[graph.outputs[i]].name;
    blame(std::move(*finding), ancestors_of(graph, graph.outputs[i]));
  }
  return result;
}

CheckResult result_of(const Graph& graph, SampleResult sample, const CheckOptions& options) {
  CandidateResult& candidate = sample.candidates.front();
  candidate.label = candidate.spec = "candidate";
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
  const Window window = whole_window(graph);
  CandidateResult judged =
      judge_by_function(graph, fed, execute(candidate, window, fed, constants_of(window)), options);
  judged.version = candidate.traits().version;
  return result_of(graph, {.candidates = {std::move(judged)}}, options);
}

CheckResult check(const Graph& graph, const Values& inputs, const Values& outputs, const CheckOptions& options) {
  const Values fed = dense_inputs(graph, inputs);
  require_one_each(outputs, graph.outputs, "output");
  CandidateResult judged = options.reference ? judge_by_function(graph, fed, Outputs{outputs, {}}, options)
                                             : check_recording(graph, fed, cpu::oracle(), GivenOutputs(graph, outputs),
                                                               settings_of(options));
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

  Window window = whole_window(*graph);
  const Result<Outputs> right = execute(*cpu::make_executor(), window, fed, constants_of(window));
  if (!right) return {.reason = right.failure().message};
  Values given;
  window.outputs.clear();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!actual[i]) continue;
    window.outputs.push_back(graph->outputs[i]);
    given.push_back(actual[i]);
  }
  const auto finding = check_outputs(window, fed, given, cpu::oracle(), settings_of(options));
  if (!finding) return {.reason = finding.failure().message};
  return {.verdict = *finding ? Verdict::Diverged : Verdict::Match, .expected = right->values, .finding = *finding};
}

}  // namespace nodediff
