#include "engine/search/blindness.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/random.h"
#include "engine/ir/statistics.h"
#include "engine/judge/sampling.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

bool holds_nonfinite(const Value& value) { return value.is_tensor() && has_nonfinite(value.tensor()); }

bool holds_only(const Tensor& tensor, bool (*test)(double)) {
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (!test(real_at(tensor, i))) return false;
  }
  return true;
}

}  // namespace

void Blindness::see(NodeId id, const Values& inputs, const Values& outputs) {
  if (structure_.role(id) != Structure::Role::Varying) return;
  const Node& node = structure_.graph.nodes[id];
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent || !outputs[i].is_tensor() || !is_real(outputs[i].dtype())) continue;
    const Tensor& tensor = outputs[i].tensor();
    if (is_all_zeros(tensor)) states_[node.outputs[i]] = State::Zeros;
    if (tensor.size() > 0 && holds_only(tensor, [](double x) { return std::isnan(x); }))
      states_[node.outputs[i]] = State::Nan;
  }
  const auto first = std::ranges::find_if(outputs, holds_nonfinite);
  const bool starts = first != outputs.end() && std::ranges::none_of(inputs, holds_nonfinite);
  const bool overflows =
      starts && is_half(first->dtype()) && holds_only(first->tensor(), [](double x) { return !std::isnan(x); });
  const bool drops = node.op.get_if<op::TrainingDropout>() != nullptr && op::Dropout::drops({inputs, outputs.size()});
  const std::scoped_lock lock(mutex_);
  if (starts) nonfinite_.insert(id);
  if (overflows) overflowing_.insert(id);
  if (drops) training_.insert(id);
}

bool Blindness::has_output(NodeId node, State state) const {
  return std::ranges::all_of(structure_.graph.nodes[node].outputs,
                             [&](ValueId edge) { return !structure_.is_used(edge) || states_[edge] == state; });
}

bool Blindness::is_fed(NodeId node, State state) const {
  return std::ranges::any_of(structure_.graph.nodes[node].inputs,
                             [&](ValueId edge) { return edge != kAbsent && states_[edge] == state; });
}

std::vector<NodeId> Blindness::blind_nodes() const {
  const Graph& graph = structure_.graph;
  // Zeros that end inside the graph are common and meant: a mask without padding, an empty state.
  std::set<ValueId> reaching(graph.outputs.begin(), graph.outputs.end());
  std::vector<NodeId> blind;
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const bool zeroes =
        has_output(id, State::Zeros) && is_fed(id, State::Zeros) &&
        std::ranges::any_of(node.outputs, [&](ValueId edge) { return edge != kAbsent && reaching.contains(edge); });
    if (zeroes) reaching.insert(node.inputs.begin(), node.inputs.end());
    if (zeroes || (has_output(id, State::Nan) && is_fed(id, State::Nan))) blind.push_back(id);
  }
  return blind;
}

std::optional<std::string> Blindness::why_dead() const {
  const Graph& graph = structure_.graph;
  if (!training_.empty()) {
    return text(
        "the model itself is random: node '{}' is a Dropout in training mode. Export the model again in "
        "evaluation mode, and check that",
        graph.nodes[*training_.begin()].name);
  }
  const auto dead = std::ranges::find_if(graph.outputs, [&](ValueId edge) { return states_[edge] != State::Alive; });
  if (dead == graph.outputs.end() || overflowing_.empty()) return std::nullopt;
  const Node& node = graph.nodes[*overflowing_.begin()];
  return text(
      "the model itself is dead: output '{}' is all {}, after node '{}' ({}) overflows its half type. To find "
      "what must stay in float32, run: nodediff check FLOAT32_MODEL --candidate-model THIS_MODEL",
      graph.edges[*dead].name, states_[*dead] == State::Nan ? "NaN" : "zeros", node.name, node.op_type);
}

std::vector<std::string> Blindness::warnings() const {
  const Graph& graph = structure_.graph;
  std::vector<std::string> warnings;
  if (!nonfinite_.empty()) {
    const Node& node = graph.nodes[*nonfinite_.begin()];
    warnings.push_back(
        text("the reference itself gives NaN or infinity, first at node '{}' ({}), which may hide faults "
             "after it; try other inputs",
             node.name, node.op_type));
  }
  for (const ValueId output : graph.outputs) {
    if (states_[output] == State::Zeros)
      warnings.push_back(
          text("output '{}' is all zeros, so these inputs may not exercise the model", graph.edges[output].name));
  }
  return warnings;
}

bool cancels(const Context& context, ValueId edge, const Value& given) {
  constexpr std::int64_t kSumsSampled = 64;
  const Node* maker = context.structure.producer(edge);
  if (maker == nullptr || !given.is_tensor() || !is_real(given.dtype())) return false;
  if (maker->op.traits().moves || maker->op.traits().cast) {
    const Value before = context.reference.get(maker->inputs[0]);
    return before.is_tensor() && before.tensor().size() == given.tensor().size() &&
           cancels(context, maker->inputs[0], given);
  }
  const Result<Expected> sums = context.reference.oracle.evaluate(*maker, context.reference.get(maker->inputs), {});
  if (!sums || maker->outputs[0] != edge || !sums->budgets[0].terms) return false;
  std::vector<double> norms;
  for (const std::int64_t index : spread_over(given.tensor().size(), kSumsSampled))
    norms.push_back(std::sqrt(squares_of(sums->budgets[0].sum_at(index).terms)));
  const double most = kCancelled * rms_of(norms);
  return rms(sums->values[0].tensor().dense()) < most && rms(given.tensor().dense()) < most;
}

}  // namespace nodediff
