#include "executors/cpu/kernels/loops.h"

#include <algorithm>
#include <utility>

#include "engine/ir/ops/control.h"
#include "engine/ir/ops/sequence.h"
#include "engine/support/text.h"

namespace nodediff::cpu {
namespace {

/// A thread that waits for parallel work takes on no other, so the loops on its stack are truly nested.
thread_local TripCounter* innermost = nullptr;

bool is_identity(const Node& node) { return node.op_type == "Identity" && node.domain.empty(); }

/// The output of a node that is the input at `position` with items appended, if there is one.
ValueId appended_by(const Node& node, std::size_t position) {
  if (is_identity(node)) return node.outputs[0];
  if (node.op.get_if<op::SequenceInsert>() != nullptr)
    return position == 0 && (node.inputs.size() <= 2 || node.inputs[2] == kAbsent) ? node.outputs[0] : kAbsent;
  if (const auto* loop = node.op.get_if<op::Loop>()) {
    const bool carried = position >= 2 && position < 2 + loop->carried;
    return carried && only_appends(*node.bodies[0], position, position - 1) ? node.outputs[position - 2] : kAbsent;
  }
  if (node.op.get_if<op::If>() == nullptr || position == 0) return kAbsent;
  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    const auto appends = [&](const auto& body) { return only_appends(*body, position - 1, output); };
    if (std::ranges::all_of(node.bodies, appends)) return node.outputs[output];
  }
  return kAbsent;
}

}  // namespace

TripCounter::TripCounter(std::int64_t certain)
    : outer_(innermost),
      outermost_(outer_ != nullptr ? outer_->outermost_ : this),
      certain_(static_cast<double>(std::max<std::int64_t>(certain, 1)) * (outer_ != nullptr ? outer_->certain_ : 1)) {
  require(certain_ <= op::Loop::kMostIterations, "its {} iterations{} are more than the limit of {}", certain,
          outer_ != nullptr ? ", times those of the loops around it," : "", op::Loop::kMostIterations);
  innermost = this;
}

TripCounter::~TripCounter() { innermost = outer_; }

void TripCounter::count() {
  fresh_ = true;
  if (outer_ != nullptr && std::exchange(outer_->fresh_, false)) return;
  require(outermost_->total_++ < op::Loop::kMostIterations, "the loop has not ended after {} iterations{}",
          op::Loop::kMostIterations, outer_ != nullptr ? ", counting those of the loops around it" : "");
}

bool keeps_condition(const Graph& body) {
  ValueId edge = body.outputs[0];
  while (body.edges[edge].producer != kAbsent) {
    const Node& node = body.nodes[body.edges[edge].producer];
    if (!is_identity(node) || node.inputs.empty() || node.inputs[0] == kAbsent) break;
    edge = node.inputs[0];
  }
  const Value& constant = body.edges[edge].constant;
  return edge == body.inputs[1] || (constant.is_tensor() && constant.dtype() == DType::Bool &&
                                    constant.tensor().to_integers() == std::vector<std::int64_t>{1});
}

bool only_appends(const Graph& graph, std::size_t input, std::size_t output) {
  for (ValueId edge = graph.inputs[input]; edge != kAbsent;) {
    const std::vector<NodeId>& readers = graph.edges[edge].readers;
    const auto listed = std::ranges::count(graph.outputs, edge);
    if (edge == graph.outputs[output]) return readers.empty() && listed == 1;
    if (readers.size() != 1 || listed > 0) return false;
    const Node& node = graph.nodes[readers[0]];
    if (std::ranges::count(node.inputs, edge) != 1 || node.outputs.empty()) return false;
    edge = appended_by(node, std::ranges::find(node.inputs, edge) - node.inputs.begin());
  }
  return false;
}

}  // namespace nodediff::cpu
