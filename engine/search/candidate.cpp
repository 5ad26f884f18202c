#include "engine/search/candidate.h"

#include <algorithm>
#include <cmath>

#include "engine/support/text.h"

namespace nodediff {

Candidate::Candidate(Executor& tested, const Graph& graph, const CheckSettings& settings)
    : executor(tested),
      traits(tested.traits()),
      nodes(graph.nodes.size()),
      healed(graph.nodes.size()),
      graph_(graph),
      conditions_{.arithmetic = traits.arithmetic | settings.allowed},
      slots_(traits.concurrency > 0 ? traits.concurrency : 1 << 20) {}

Result<Outputs> Candidate::run(const Window& window, std::span<const Value> inputs, std::span<const Value> constants) {
  slots_.acquire();
  const std::unique_ptr<std::counting_semaphore<>, decltype([](auto* slots) { slots->release(); })> slot(&slots_);
  ++runs;
  return execute(executor, window, inputs, constants);
}

void Candidate::blame(const std::vector<NodeId>& blamed, Finding finding) {
  name_nodes(finding, graph_, blamed);
  for (const NodeId node : blamed) {
    nodes[node].verdict = Verdict::Diverged;
    nodes[node].score = finding.score;
    nodes[node].reason.clear();
    healed[node] = 1;
  }
  const std::scoped_lock lock(mutex_);
  findings[blamed.empty() ? kAbsent : blamed.front()] = std::move(finding);
}

void Candidate::leave_unchecked(NodeId node, const std::string& reason) {
  nodes[node] = {.verdict = Verdict::Unchecked, .reason = reason};
  healed[node] = 1;
}

void Candidate::set_gain(NodeId node, double gain) {
  const std::scoped_lock lock(mutex_);
  conditions_.gains[node] = gain;
}

void Candidate::note(const std::string& words) {
  const std::scoped_lock lock(mutex_);
  notes.insert(words);
}

Conditions Candidate::conditions(std::span<const NodeId> within) const {
  const std::scoped_lock lock(mutex_);
  Conditions conditions{.arithmetic = conditions_.arithmetic};
  for (const NodeId node : within) {
    if (const auto found = conditions_.gains.find(node); found != conditions_.gains.end())
      conditions.gains.insert(*found);
  }
  return conditions;
}

std::optional<Finding> finding_of_run(const Result<Outputs>& run) {
  if (!run) {
    const Failure& failure = run.failure();
    if (failure.kind == Failure::Kind::Unsupported) return std::nullopt;
    return Finding{.kind = FindingKind::Crash,
                   .hint = failure.kind == Failure::Kind::Error ? "failed: " + failure.message : failure.message};
  }
  for (const Event& event : run->events) {
    if (event.kind == Event::Kind::OutOfBounds) return Finding{.kind = FindingKind::OutOfBounds, .hint = event.text};
  }
  for (const Event& event : run->events) {
    if (event.kind == Event::Kind::Unwritten) return Finding{.kind = FindingKind::Unwritten, .hint = event.text};
  }
  return std::nullopt;
}

bool runs_agree(const Comparison& first, const Comparison& second) {
  return first.fault == second.fault &&
         std::fabs(first.max_abs - second.max_abs) <= 0.1 * std::max(first.max_abs, second.max_abs);
}

void call_nondeterministic(Finding& finding) {
  finding.kind = FindingKind::Nondeterministic;
  finding.hint = text("the result changes between identical runs{}{}",
                      finding.hint.empty() ? "" : "; in this one: ", finding.hint);
}

Type element_type_of(const Value& value) {
  Type type = type_of(value);
  type.dimensions.reset();
  return type;
}

void name_nodes(Finding& finding, const Graph& graph, std::span<const NodeId> nodes) {
  for (const NodeId node : nodes) {
    finding.nodes.push_back(graph.nodes[node].name);
    finding.ops.push_back(graph.nodes[node].op_type);
  }
  if (!finding.tensor.empty() || nodes.empty()) return;
  const std::vector<ValueId>& outputs = graph.nodes[nodes.back()].outputs;
  const auto named = std::ranges::find_if(outputs, [](ValueId output) { return output != kAbsent; });
  if (named != outputs.end()) finding.tensor = graph.edges[*named].name;
}

void record_figures(NodeResult& node, const Comparison& comparison) {
  node.score = comparison.score;
  if (!comparison.mismatch.empty()) return;
  node.max_abs = comparison.max_abs;
  node.max_rel = comparison.max_rel;
}

CandidateResult assemble(const Graph& graph, std::vector<NodeResult> nodes, std::map<NodeId, Finding> findings,
                         std::map<NodeId, CandidateResult> inner) {
  CandidateResult result;
  if (findings.contains(kAbsent)) result.findings.push_back(std::move(findings[kAbsent]));
  std::vector<int> positions(nodes.size(), -1);
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    if (graph.is_constant(id)) continue;
    NodeResult& node = nodes[id];
    node.name = graph.nodes[id].name;
    node.op = graph.nodes[id].op_type;
    for (const ValueId input : graph.nodes[id].inputs) {
      const NodeId producer = input == kAbsent ? kAbsent : graph.edges[input].producer;
      if (producer != kAbsent && positions[producer] >= 0 &&
          std::ranges::count(node.producers, positions[producer]) == 0)
        node.producers.push_back(positions[producer]);
    }
    positions[id] = static_cast<int>(result.nodes.size());
    result.nodes.push_back(std::move(node));
    if (const auto found = findings.find(id); found != findings.end())
      result.findings.push_back(std::move(found->second));
    const auto body = inner.find(id);
    if (body == inner.end()) continue;
    for (NodeResult& part : body->second.nodes) {
      for (int& producer : part.producers) producer += positions[id] + 1;
      result.nodes.push_back(std::move(part));
    }
    std::ranges::move(body->second.findings, std::back_inserter(result.findings));
  }
  return result;
}

}  // namespace nodediff
