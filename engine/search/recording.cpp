#include <algorithm>
#include <cmath>
#include <set>

#include "engine/judge/node_judge.h"
#include "engine/search/candidate.h"
#include "engine/search/check.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kTensorsSuggested = 6;

/// Tensors inside a stretch, evenly spread.
std::vector<std::string> tensors_to_save(const Structure& structure, const std::vector<NodeId>& nodes) {
  std::vector<std::string> inner;
  for (const NodeId id : std::span(nodes).first(nodes.size() - 1)) {
    const ValueId output = structure.graph.nodes[id].outputs[0];
    if (output != kAbsent && !structure.is_fixed(output)) inner.push_back(structure.graph.edges[output].name);
  }
  if (inner.size() <= kTensorsSuggested) return inner;
  std::vector<std::string> spread;
  for (std::size_t i = 1; i <= kTensorsSuggested; ++i)
    spread.push_back(inner[i * inner.size() / (kTensorsSuggested + 1)]);
  return spread;
}

/// The last decimal place of a tensor whose elements all end by the third to sixth, as printed ones do; otherwise 0.
double printed_place(const Value& value) {
  if (!value.is_tensor() || (value.dtype() != DType::Float32 && value.dtype() != DType::Float64)) return 0;
  const std::vector<double> values = value.tensor().to_reals();
  const auto ends_by = [&](double power) {
    return std::ranges::all_of(values, [&](double element) {
      const double decimal = std::nearbyint(element * power) / power;
      return element == decimal || element == static_cast<float>(decimal);
    });
  };
  // Such as 0.125, which is short in binary too.
  if (std::ranges::all_of(values, [](double element) { return std::nearbyint(element * 64) == element * 64; }))
    return 0;
  if (ends_by(1e2)) return 0;
  for (const double power : {1e3, 1e4, 1e5, 1e6}) {
    if (ends_by(power)) return 1 / power;
  }
  return 0;
}

struct Judged {
  Comparison comparison;
  std::string reason;
  std::optional<Finding> finding;
  /// The last node was judged on its own.
  bool alone = false;
};

/// The scene's reference holds the inputs of the nodes. Throws Unsupported or Error where it cannot go on from them.
Judged judge_observed(const Scene& scene, const std::vector<NodeId>& nodes, const std::vector<ValueId>& outputs,
                      const Values& actual, bool recorded) {
  const Conditions conditions{.arithmetic = scene.settings.allowed, .recorded = recorded};
  const Node& last = scene.graph.nodes[nodes.back()];
  const auto before = std::span(nodes).first(nodes.size() - 1);
  for (const NodeId id : before) {
    const Node& node = scene.graph.nodes[id];
    if (scene.structure.is_random(id) || node.op.traits().unordered)
      unsupported("node '{}' may give any of several results, and its own is not known", node.name);
  }
  Judged judged;
  const bool from_last =
      std::ranges::all_of(outputs, [&](ValueId edge) { return scene.graph.edges[edge].producer == nodes.back(); });
  const bool fixed_before =
      std::ranges::all_of(before, [&](NodeId id) { return scene.structure.role(id) != Structure::Role::Varying; });
  if (from_last && (fixed_before || scene.structure.is_random(nodes.back()) || last.op.traits().unordered)) {
    const Values inputs = scene.reference.get(last.inputs);
    const auto expected = scene.reference.oracle.evaluate(last, inputs, {});
    if (!expected) throw Unsupported(expected.failure().message);
    Values placed(last.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      placed[std::ranges::find(last.outputs, outputs[i]) - last.outputs.begin()] = actual[i];
    NodeJudge judge(scene, nodes.back(), inputs, *expected, conditions);
    const NodeVerdict verdict = judge.judge(placed);
    judged = {verdict.outputs.comparison, verdict.reason, std::nullopt, true};
    if (verdict.passed()) return judged;
    if (before.empty()) judged.finding = judge.describe(verdict, placed);
    if (!judged.finding && last.op.traits().unordered)
      unsupported("node '{}' may give its results in any order, and its input is not known", last.name);
  }
  if (!judged.finding) {
    WindowJudge judge(scene, nodes, outputs, conditions);
    const WindowVerdict verdict = judge.judge(actual, kAllShadows);
    judged = {verdict.comparison};
    if (verdict.passed()) return judged;
    judged.finding = judge.describe(verdict, actual);
  }
  judged.finding->scope = before.empty() ? Scope::Node : Scope::Stretch;
  name_nodes(*judged.finding, scene.graph, nodes);
  return judged;
}

class RecordingCheck {
 public:
  RecordingCheck(const Graph& graph, const Values& inputs, const Oracle& oracle, const Recording& recording,
                 const CheckSettings& settings)
      : graph_(graph),
        structure_(graph),
        oracle_(oracle),
        recording_(recording),
        settings_(settings),
        nodes_(graph.nodes.size()) {
    for (std::size_t i = 0; i < inputs.size(); ++i) known_[graph.inputs[i]] = inputs[i];
    for (NodeResult& node : nodes_) node.reason = "no tensor that depends on it was saved";
  }

  CandidateResult run() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      std::vector<ValueId> outputs;
      std::ranges::copy_if(graph_.nodes[id].outputs, std::back_inserter(outputs),
                           [&](ValueId edge) { return edge != kAbsent && recording_.has(edge); });
      if (!graph_.is_constant(id) && !outputs.empty()) check(id, outputs);
      if (settings_.progress) settings_.progress("tensors", id + 1, std::ssize(graph_.nodes));
    }
    return assemble(graph_, std::move(nodes_), std::move(findings_), {});
  }

 private:
  /// The node, and its ancestors back to what was saved. Those values go into the reference.
  std::vector<NodeId> stretch_to(NodeId last, Reference& reference) {
    std::set<NodeId> nodes{last};
    std::set<ValueId> seen{kAbsent};
    for (std::vector<NodeId> pending{last}; !pending.empty();) {
      const Node& node = graph_.nodes[pending.back()];
      pending.pop_back();
      for (const ValueId input : node.inputs) {
        if (!seen.insert(input).second || graph_.edges[input].constant) continue;
        if (const auto found = known_.find(input); found != known_.end()) {
          reference.pin(input, found->second);
        } else if (recording_.has(input)) {
          reference.pin(input, recording_.observed(input));
        } else if (nodes.insert(graph_.edges[input].producer).second) {
          pending.push_back(graph_.edges[input].producer);
        }
      }
    }
    return {nodes.begin(), nodes.end()};
  }

  void check(NodeId id, const std::vector<ValueId>& outputs) {
    Reference reference(graph_, oracle_);
    const std::vector<NodeId> stretch = stretch_to(id, reference);
    const Scene scene{graph_, structure_, reference, settings_};
    Values actual;
    for (const ValueId output : outputs) actual.push_back(recording_.observed(output).dense());
    Judged judged;
    try {
      judged = judge_observed(scene, stretch, outputs, actual, true);
      remember_sizes(stretch, reference);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const std::runtime_error& error) {
      for (const NodeId node : stretch) {
        if (nodes_[node].verdict == Verdict::Unchecked) nodes_[node].reason = error.what();
      }
      return;
    }
    if (judged.finding && judged.comparison.fault == FindingKind::Values && actual.size() == 1) {
      const double place = printed_place(actual[0]);
      if (judged.comparison.max_abs <= place && judged.finding->kind != FindingKind::NonFinite && place > 0) {
        judged.finding.reset();
        judged.comparison.score = judged.comparison.max_abs / place;
        judged.reason = text("the saved values are rounded to {:g}, and right to that place", place);
      }
    }
    record_figures(nodes_[id], judged.comparison);
    if (judged.finding) return blame(scene, stretch, outputs, std::move(*judged.finding));
    for (const NodeId node : stretch) {
      if (nodes_[node].verdict != Verdict::Unchecked) continue;
      nodes_[node].verdict = node == id && judged.alone ? Verdict::Match : Verdict::Covered;
      nodes_[node].reason = node == id ? judged.reason : "";
    }
  }

  /// A later stretch that needs a size then need not reach back to the tensor that it was read from.
  void remember_sizes(const std::vector<NodeId>& stretch, Reference& reference) {
    for (const NodeId node : stretch) {
      if (!graph_.nodes[node].op.traits().reads_shape) continue;
      const ValueId output = graph_.nodes[node].outputs[0];
      if (!recording_.has(output)) known_[output] = reference.get(output);
    }
  }

  void blame(const Scene& scene, const std::vector<NodeId>& stretch, const std::vector<ValueId>& outputs,
             Finding finding) {
    // Nothing can go on from a tensor of the wrong form.
    if (finding.kind == FindingKind::Shape || finding.kind == FindingKind::Type) {
      for (const ValueId output : outputs) known_[output] = scene.reference.get(output);
    }
    const auto is_blamed = [&](NodeId node) {
      return nodes_[node].verdict == Verdict::Diverged && structure_.role(node) == Structure::Role::Varying;
    };
    if (std::ranges::any_of(stretch, is_blamed)) {
      for (const NodeId node : stretch) {
        if (nodes_[node].verdict == Verdict::Unchecked)
          nodes_[node].reason = "it was saved only behind a stretch that is wrong";
      }
      return;
    }
    finding.save_next = tensors_to_save(structure_, stretch);
    if (settings_.keep_evidence) {
      Window window = window_of(graph_, stretch);
      window.outputs = outputs;
      window.shared_outputs.clear();
      finding.evidence =
          std::make_shared<Evidence>(window, scene.reference.get(window.inputs), scene.reference.get(window.constants),
                                     scene.reference.get(outputs));
    }
    for (const NodeId node : stretch) {
      nodes_[node].verdict = Verdict::Diverged;
      nodes_[node].reason.clear();
    }
    findings_[stretch.back()] = std::move(finding);
  }

  const Graph& graph_;
  const Structure structure_;
  const Oracle& oracle_;
  const Recording& recording_;
  const CheckSettings& settings_;
  /// Values that come from elsewhere than the recording.
  std::unordered_map<ValueId, Value> known_;
  std::vector<NodeResult> nodes_;
  std::map<NodeId, Finding> findings_;
};

}  // namespace

CandidateResult check_recording(const Graph& graph, const Values& inputs, const Oracle& oracle,
                                const Recording& recording, const CheckSettings& settings) {
  require(inputs.size() == graph.inputs.size(), "the model takes {}, not {}",
          counted(std::ssize(graph.inputs), "input"), inputs.size());
  return RecordingCheck(graph, inputs, oracle, recording, settings).run();
}

Result<std::optional<Finding>> check_outputs(const Window& window, const Values& inputs, const Values& actual,
                                             const Oracle& oracle, const CheckSettings& settings) {
  require(inputs.size() == window.inputs.size() && actual.size() == window.outputs.size(),
          "the window takes {} and gives {}", counted(std::ssize(window.inputs), "input"),
          counted(std::ssize(window.outputs), "output"));
  require(!window.nodes.empty(), "the window has no nodes");
  const Structure structure(*window.graph);
  Reference reference(*window.graph, oracle);
  for (std::size_t i = 0; i < inputs.size(); ++i) reference.pin(window.inputs[i], inputs[i]);
  try {
    return judge_observed({*window.graph, structure, reference, settings}, window.nodes, window.outputs, actual,
                          window.nodes.size() > 1)
        .finding;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Unsupported& error) {
    return Failure{Failure::Kind::Unsupported, error.what()};
  } catch (const Error& error) {
    return Failure{Failure::Kind::Error, error.what()};
  }
}

}  // namespace nodediff
