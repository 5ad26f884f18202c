#include "driver/torch/judge_trace.h"

#include <algorithm>
#include <set>

#include "driver/options/config.h"
#include "engine/diagnose/agreement.h"
#include "engine/search/blindness.h"
#include "engine/support/errors.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/recorded.h"
#include "engine/trial/sample_ledger.h"
#include "importers/aten/import.h"

namespace nodediff::torch {
namespace {

using Edges = std::vector<ValueId>;

/// Judges as usual, but a sum that cancels has no say in the resolution. Some gradients are zero by design, as that of
/// a bias before a softmax or a normalisation is, so no other input would show more.
class BesideCancelledSums final : public Question {
 public:
  BesideCancelledSums(const Context& context, std::shared_ptr<Question> usual)
      : Question(usual->evidence), context_(context), usual_(std::move(usual)) {}

  Judgement judge(const Values& actual, Effort effort) override {
    Judgement judgement = usual_->judge(actual, effort);
    if (!judgement.passed() || judgement.resolution < kCancelled) return judgement;
    Values others = actual;
    for (std::size_t i = 0; i < others.size(); ++i) {
      if (cancels(context_, evidence.window.outputs[i], others[i])) others[i] = {};
    }
    if (std::ranges::any_of(others, [](const Value& value) { return !value; }))
      judgement.resolution = usual_->judge(others, effort).resolution;
    return judgement;
  }

  Finding describe(const Judgement& judgement) const override { return usual_->describe(judgement); }

 private:
  Context context_;
  std::shared_ptr<Question> usual_;
};

/// A lone node's budgets come with its values, which the reference then need not compute too.
std::optional<Expected> evaluate_once(const Context& context, NodeId id) {
  const Node& node = context.graph.nodes[id];
  Result<Expected> expected = context.reference.oracle.evaluate(node, context.reference.get(node.inputs), {});
  if (!expected) return std::nullopt;
  context.reference.pin(node.outputs, expected->values);
  return std::move(*expected);
}

/// What the candidate gave, and what the tracer saw it do.
class GivenSource final : public Source {
 public:
  GivenSource(const Message& trace, const aten::Program& program, const CheckSettings& settings)
      : Source({}, settings), edges_(program.outputs), values_(trace.outputs.begin(), trace.outputs.end()) {
    conditions_.unseen = !trace.json["alone"].boolean();
    for (const auto& [key, kind] :
         {std::pair("unwritten", Event::Kind::Unwritten), std::pair("overwritten", Event::Kind::Overwritten)}) {
      if (trace.json[key]) events_.push_back({.kind = kind, .text = trace.json[key].string()});
    }
  }

  Result<std::vector<Outputs>> answers(const Evidence& evidence) override {
    return std::vector<Outputs>{{pick(evidence.window.outputs, edges_, values_), events_}};
  }

  std::shared_ptr<Question> ask(const Context& context, Subgraph subgraph) const override {
    const Members nodes = subgraph.window.nodes;
    const std::optional<Expected> known = nodes.size() == 1 ? evaluate_once(context, nodes[0]) : std::nullopt;
    return std::make_shared<BesideCancelledSums>(
        context,
        ask_within_rounding(context, std::move(subgraph.window), conditions(nodes), known ? &*known : nullptr));
  }

 private:
  Edges edges_;
  Values values_;
  std::vector<Event> events_;
};

Window window_of_outputs(const Graph& graph, Edges outputs) {
  return window_to(graph, std::move(outputs), [](ValueId) { return false; });
}

/// The outputs that each node makes.
std::vector<Edges> by_producer(const Graph& graph) {
  std::map<NodeId, Edges> groups;
  for (const ValueId output : graph.outputs) groups[graph.edges[output].producer].push_back(output);
  std::vector<Edges> all;
  for (auto& [node, outputs] : groups) all.push_back(std::move(outputs));
  return all;
}

/// A program's outputs share their shadows. Those of one call are judged apart, each by its own node's budget.
Ledger judge_graph(const Message& trace, const aten::Program& program, const CheckSettings& settings,
                   const Oracle& oracle) {
  const Graph& graph = *program.graph;
  const Structure structure(graph);
  Reference reference(graph, oracle);
  reference.set_checkpoints(edges_between_bands(structure));
  reference.widen();
  reference.pin(graph.inputs, program.inputs);
  const Context context{graph, structure, reference, settings};
  GivenSource source(trace, program, settings);
  SampleLedger ledger(structure, settings);
  const auto trial_of = [&](const Edges& outputs) {
    return settled(source, run_trial(source, context, {window_of_outputs(graph, outputs)}, Effort::Full));
  };
  const auto enter = [&](const Edges& outputs, Trial trial) {
    Stretch stretch{std::move(trial)};
    const bool wrong = stretch.trial.outcome() == Trial::Outcome::Wrong;
    stretch.responsible = window_of_outputs(graph, wrong ? Edges{stretch.trial.judgement().edge} : outputs).nodes;
    stretch.finding = stretch.trial.finding();
    ledger.enter(stretch);
    // The ledger's own advice is for a dump.
    for (const NodeId node : stretch.trial.passed() ? stretch.responsible : Members()) {
      if (ledger.verdict(node) == Verdict::Unchecked)
        ledger.leave_unchecked(node, "rounding could explain an error as large as its values");
    }
  };
  const std::vector<Edges> groups = by_producer(graph);
  if (!trace.json["alone"].boolean() && groups.size() > 1) {
    Trial all = trial_of(graph.outputs);
    // A narrower arithmetic is named for one output, and another may be plainly wrong.
    if (!all.finding() || all.finding()->kind != FindingKind::Precision) enter(graph.outputs, std::move(all));
  }
  for (const Edges& outputs : groups) {
    if (ledger.verdict(graph.edges[outputs[0]].producer) == Verdict::Unchecked) enter(outputs, trial_of(outputs));
  }
  Ledger closed = ledger.close();
  const std::vector<JsonValue> names = trace.json["outputs"].items();
  for (std::size_t i = 0; i < program.outputs.size() && !trace.json["alone"].boolean(); ++i) {
    const ValueId output = program.outputs[i];
    if (output == kAbsent) continue;
    try {
      closed.outputs().push_back(agreement_between(reference.get(output), trace.outputs[i]));
      closed.outputs().back().name = names[i]["name"].string();
    } catch (const Unsupported&) {
      // Its call is unchecked, and says why.
    }
  }
  return closed;
}

/// Says of the calls what was found of their nodes.
void translate(const Ledger& found, const aten::Program& program, const JsonValue& trace, Ledger& ledger) {
  const Graph& graph = *program.graph;
  std::map<std::size_t, std::size_t> owners;
  for (const NodeId node : window_of_outputs(graph, graph.outputs).nodes) owners[node] = program.calls[node];
  ledger.add_parts(found, owners, trace["alone"].boolean());
  ledger.outputs() = found.result().outputs;
  const std::vector<JsonValue> outputs = trace["outputs"].items();
  for (Finding finding : found.findings()) {
    std::set<std::int32_t> calls;
    for (const std::string& name : finding.nodes)
      calls.insert(static_cast<std::int32_t>(program.calls[graph.find_node(name)]));
    const auto output = std::ranges::find(program.outputs, graph.find_edge(finding.tensor));
    finding.tensor = output == program.outputs.end() ? "" : outputs[output - program.outputs.begin()]["name"].string();
    finding.evidence.reset();
    finding.scope = calls.size() == 1 ? Scope::Node : Scope::Stretch;
    lay_on({calls.begin(), calls.end()}, trace, std::move(finding), ledger);
    if (trace["alone"].boolean()) break;
  }
}

}  // namespace

void lay_on(const Items& calls, const JsonValue& trace, Finding finding, Ledger& ledger) {
  const JsonValue last = trace["calls"].items().at(calls.back());
  finding.module = last["module"].string();
  finding.source = last["source"].string();
  finding.trigger = trace["trigger"].string();
  if (trace["repeats"].boolean()) {
    finding.kind = FindingKind::State;
    lead_with(finding, remark(Code::AfterEarlierRuns));
  }
  ledger.blame(calls, std::move(finding));
}

Ledger judge_trace(const Message& trace, const CheckRequest& request, const Oracle& oracle) {
  const std::vector<JsonValue> calls = trace.json["calls"].items();
  CandidateResult listed;
  // A call that no output needs cannot be wrong.
  for (const JsonValue& call : calls)
    listed.nodes.push_back({call["name"].string(), call["op"].string(), Verdict::Covered});
  Ledger result(std::move(listed));
  const auto leave_all = [&](const std::string& reason) {
    for (const JsonValue& step : trace.json["steps"].items()) result.leave_unchecked(step["call"].natural(), reason);
  };
  CheckRequest declared = request;
  std::ranges::copy(trace.json["allow"].strings(), std::back_inserter(declared.allow));
  const CheckSettings settings = settings_of(declared, Graph());
  aten::Program program;
  try {
    program = aten::import_program(trace.json, trace.inputs);
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Error& error) {
    leave_all(error.what());
  }
  const bool is_partial = std::ranges::count(program.outputs, kAbsent) > 0;
  if (is_partial) leave_all("every output that depends on it also depends on an unchecked call");
  if (program.graph) translate(judge_graph(trace, program, settings, oracle), program, trace.json, result);
  for (const auto& [call, reason] : program.unknown) {
    result.leave_unchecked(call, reason);
    if (!trace.json["alone"].boolean() && result.problem().empty())
      result.problem() = text("{}: {}; write that line with other operators", calls[call]["source"].string(), reason);
  }
  if (!trace.json["alone"].boolean() && result.problem().empty() && is_partial)
    result.problem() = "an output has no right values";
  return result;
}

}  // namespace nodediff::torch
