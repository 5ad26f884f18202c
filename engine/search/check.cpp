#include "engine/search/check.h"

#include <algorithm>

#include "engine/analysis/windows.h"
#include "engine/ir/statistics.h"
#include "engine/search/drift.h"
#include "engine/search/node_pass.h"
#include "engine/search/window_pass.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Checks each run of a body as a model of its own. What is found there stands for the node that owns the body.
void check_bodies(const Scene& scene, const std::vector<BodyRun>& runs, std::span<Executor* const> executors,
                  std::deque<Candidate>& candidates) {
  std::set<const Graph*> seen;
  for (const BodyRun& run : runs) {
    const Node& owner = scene.graph.nodes[run.owner];
    CheckSettings settings = scene.settings;
    settings.quick = settings.quick || !seen.insert(run.body).second;
    settings.measure_drift = false;
    settings.progress = nullptr;
    SampleResult sample = check_sample(*run.body, run.inputs, scene.reference.oracle, executors, settings);
    const bool loops = owner.op_type == "Loop" || owner.op_type == "Scan" || owner.op_type == "SequenceMap";
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      CandidateResult& found = sample.candidates[i];
      for (Finding& finding : found.findings) {
        finding.path.insert(finding.path.begin(), owner.name);
        if (loops && !finding.iteration) finding.iteration = run.iteration;
      }
      Candidate& candidate = candidates[i];
      candidate.runs += found.runs;
      if (!found.findings.empty()) {
        candidate.findings.erase(run.owner);
        candidate.nodes[run.owner] = {.verdict = Verdict::Diverged, .reason = "a node inside it is wrong"};
        candidate.healed[run.owner] = 1;
      }
      merge_sample(candidate.inner[run.owner], std::move(found), 0);
    }
  }
  for (const Node& node : scene.graph.nodes) {
    for (const auto& body : node.bodies) {
      if (seen.contains(body.get()) || body->nodes.empty()) continue;
      for (Candidate& candidate : candidates)
        candidate.note("these inputs never reach some branches, so the nodes in those were not run");
    }
  }
}

/// One note for each kind of benign difference.
std::vector<std::string> notes_on_nodes(const std::vector<NodeResult>& nodes) {
  std::map<std::string, std::vector<const NodeResult*>> groups;
  for (const NodeResult& node : nodes) {
    if (node.verdict == Verdict::Match && !node.reason.empty()) groups[node.reason].push_back(&node);
  }
  std::vector<std::string> notes;
  for (const auto& [reason, group] : groups) {
    const std::string others = group.size() > 1 ? text(" and {} more", group.size() - 1) : "";
    notes.push_back(text("{} ({}){}: {}", group[0]->name, group[0]->op, others, reason));
  }
  return notes;
}

void warn_of_zero_outputs(const Scene& scene, const std::deque<Candidate>& candidates,
                          std::vector<std::string>& warnings) {
  for (const ValueId output : scene.graph.outputs) {
    const NodeId producer = scene.graph.edges[output].producer;
    if (scene.structure.is_fixed(output) || producer == kAbsent || !is_real(scene.reference.dtype(output)) ||
        candidates.empty())
      continue;
    const Value value = scene.reference.get(output);
    if (!value.is_tensor() || !is_all_zeros(value.tensor())) continue;
    warnings.push_back(
        text("output '{}' is all zeros, so these inputs may not exercise the model", scene.graph.edges[output].name));
  }
}

void explain_drift(const Scene& scene, Candidate& candidate, bool drifted) {
  drifted = drifted && candidate.findings.empty();
  if (!drifted && !scene.settings.measure_drift) return;
  const auto [amplifier, factor] = trace_drift(scene, candidate);
  if (!drifted) return;
  std::string words = "every node is right, yet the outputs drift apart as rounding errors grow";
  const auto chooses = [&](const Node& node) {
    const auto id = static_cast<NodeId>(&node - scene.graph.nodes.data());
    return scene.structure.role(id) == Structure::Role::Varying &&
           (scene.structure.is_decider(id) || node.op.traits().step);
  };
  // Alone, each node rounds as declared. A choice may tip only when they run together.
  if (const auto choice = std::ranges::find_if(scene.graph.nodes, chooses);
      factor < 2 && choice != scene.graph.nodes.end()) {
    words += text("; {} ({}) is the first where they can tip a choice", choice->name, choice->op_type);
  } else if (amplifier != kAbsent) {
    const Node& node = scene.graph.nodes[amplifier];
    words += text("; {} ({}) amplifies them most, {:.3g} times", node.name, node.op_type, factor);
  }
  candidate.note(words);
}

}  // namespace

std::optional<Tolerance> Tolerances::of(const Node& node) const {
  if (const auto found = by_node.find(node.name); found != by_node.end()) return found->second;
  if (const auto found = by_op.find(node.op_type); found != by_op.end()) return found->second;
  return all;
}

SampleResult check_sample(const Graph& graph, const Values& inputs, const Oracle& oracle,
                          std::span<Executor* const> executors, const CheckSettings& settings) {
  require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
          counted(std::ssize(graph.inputs), "input"), inputs.size());
  const Structure structure(graph);
  Reference reference(graph, oracle);
  reference.set_checkpoints(edges_between_bands(structure));
  for (std::size_t i = 0; i < inputs.size(); ++i) reference.pin(graph.inputs[i], inputs[i]);
  const Scene scene{graph, structure, reference, settings};
  std::deque<Candidate> candidates;
  for (Executor* executor : executors) candidates.emplace_back(*executor, graph, settings);
  if (candidates.empty()) return {};

  const bool fuses = std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.traits.fuses; });
  NodePass pass = run_node_pass(
      scene, candidates, settings.quick ? std::vector<bool>(graph.edges.size()) : edges_wanted(structure, fuses));
  check_bodies(scene, std::exchange(pass.bodies, {}), executors, candidates);
  const std::vector<bool> drifted =
      settings.quick ? std::vector<bool>(candidates.size()) : run_window_pass(scene, candidates);

  SampleResult result{.warnings = std::move(pass.warnings)};
  warn_of_zero_outputs(scene, candidates, result.warnings);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    Candidate& candidate = candidates[i];
    explain_drift(scene, candidate, drifted[i]);
    CandidateResult& found = result.candidates.emplace_back(
        assemble(graph, std::move(candidate.nodes), std::move(candidate.findings), std::move(candidate.inner)));
    found.version = candidate.traits.version;
    found.runs = candidate.runs;
    found.problem = candidate.problem;
    found.notes = notes_on_nodes(found.nodes);
    found.notes.insert(found.notes.end(), candidate.notes.begin(), candidate.notes.end());
  }
  return result;
}

}  // namespace nodediff
