#include "engine/search/range_pass.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numbers>

#include "engine/analysis/ranges.h"
#include "engine/evaluate/replay.h"
#include "engine/ir/elements.h"

namespace nodediff {
namespace {

/// With so few weights, a run of the reference costs too little to be spared.
constexpr std::int64_t kSmallModel = 1 << 20;
/// Arguments are spread evenly in their logarithm between these sizes. Float16 holds both.
constexpr double kSmallestArgument = 1e-4;
constexpr double kLargestArgument = 1e4;
/// A function is tried on at least so many arguments. The last axis of a smaller tensor is lengthened for that.
constexpr std::int64_t kArguments = 512;
/// It is tried again once its arguments reach so many times further.
constexpr double kFurther = 4;
/// More arguments than this only repeat.
constexpr std::int64_t kDistinctArguments = 4099;

/// -infinity is how a mask hides an element.
bool has_overflowed(const Value& value) {
  if (!value.is_tensor() || !is_real(value.dtype())) return false;
  return std::ranges::any_of(value.tensor().dense().to_reals(), [](double x) { return !(x < HUGE_VAL); });
}

/// The two ends, and then each in the widest gap, on a scale that is logarithmic on both sides of zero.
double argument(double low, double high, std::int64_t number) {
  if (number < 2) return number == 0 ? high : low;
  const double from = std::asinh(low / kSmallestArgument);
  const double to = std::asinh(high / kSmallestArgument);
  const double share = std::fmod(static_cast<double>(number) * std::numbers::phi, 1);
  return std::clamp(kSmallestArgument * std::sinh(std::lerp(from, to, share)), low, high);
}

std::int64_t elements_of(const Graph& graph) {
  std::int64_t count = 0;
  for (const Edge& edge : graph.edges) count += edge.constant.is_tensor() ? edge.constant.tensor().size() : 0;
  for (const Node& node : graph.nodes) {
    for (const auto& body : node.bodies) count += elements_of(*body);
  }
  return count;
}

/// The first run of each of a node's bodies.
std::map<const Graph*, Values> body_runs(const Node& node, const Oracle& oracle, const Values& operands) {
  std::map<const Graph*, Values> runs;
  Rounding watched{.values_only = true};
  watched.on_body = [&](const Graph& body, const Values& inputs, std::int64_t /*iteration*/) {
    runs.emplace(&body, inputs);
  };
  return oracle.evaluate(node, operands, watched) ? runs : decltype(runs)();
}

}  // namespace

RangePass::RangePass(const Graph& graph, const Oracle& oracle, std::vector<Executor*> executors, CheckSettings settings)
    : graph_(graph),
      oracle_(oracle),
      executors_(std::move(executors)),
      settings_(std::move(settings)),
      is_small_(elements_of(graph) < kSmallModel) {}

bool RangePass::is_due(const Node& node, Scale scale) const {
  for (const auto& body : node.bodies) {
    if (std::ranges::any_of(body->nodes, [&](const Node& inner) { return is_due(inner, scale); })) return true;
  }
  const Sensitivity sensitivity = sensitivity_of(node);
  if (sensitivity == Sensitivity::Pointwise && is_small_) return true;
  const bool matters = scale == Scale::Small ? sensitivity == Sensitivity::Scale : sensitivity != Sensitivity::None;
  return matters && !tried_.contains({&node, scale});
}

bool RangePass::wants(Scale scale) const {
  const bool spent = !is_small_ && std::ranges::count(passes_, scale) > 0;
  return !spent && std::ranges::any_of(graph_.nodes, [&](const Node& node) { return is_due(node, scale); });
}

std::vector<Ledger> RangePass::run(const Values& inputs, Scale scale) {
  passes_.push_back(scale);
  Sources sources;
  for (Executor* executor : executors_) sources.push_back(std::make_unique<LiveSource>(*executor, settings_));
  std::vector<Ledger> results = walk(graph_, inputs, sources, scale);
  for (Ledger& result : results) {
    if (result.findings().empty()) result.drop_verdicts();
  }
  return results;
}

Values RangePass::operands_to_try(const Node& node, Values operands, Scale scale) {
  if (!operands[0].is_tensor() || !is_real(operands[0].dtype()) || operands[0].tensor().size() == 0) return {};
  if (sensitivity_of(node) != Sensitivity::Pointwise) {
    if (has_overflowed(operands[0])) return {};
    tried_.emplace(&node, scale);
    return operands;
  }
  // The model's inputs can lead to any value between two that they have led to.
  const Tensor given = operands[0].tensor().dense();
  const auto known = spans_.find(&node);
  Interval span = known != spans_.end() ? known->second : Interval{HUGE_VAL, -HUGE_VAL};
  const Interval before = span;
  for (const double value : given.to_reals()) {
    if (!std::isfinite(value)) continue;
    const double held = std::clamp(value, -kLargestArgument, kLargestArgument);
    span = {std::min(span.low, held), std::max(span.high, held)};
  }
  const auto is_past = [](double end, double old) { return end > std::max(old * kFurther, old / kFurther) + 1; };
  if (span.low > span.high) return {};
  if (known != spans_.end() && !is_past(span.high, before.high) && !is_past(-span.low, -before.low)) return {};
  spans_[&node] = span;
  tried_.emplace(&node, scale);

  Shape shape = given.rank() > 0 ? given.shape() : Shape{1};
  shape.back() *= (kArguments + given.size() - 1) / given.size();
  std::vector<double> arguments(element_count(shape));
  for (std::int64_t i = 0; i < std::ssize(arguments); ++i)
    arguments[i] = i < kDistinctArguments ? argument(span.low, span.high, i) : arguments[i - kDistinctArguments];
  operands[0] = Tensor::of_reals(given.dtype(), shape, arguments);
  return operands;
}

std::vector<Ledger> RangePass::walk(const Graph& graph, const Values& inputs, const Sources& sources, Scale scale) {
  const Structure structure(graph);
  std::deque<SampleLedger> ledgers;
  for (std::size_t i = 0; i < sources.size(); ++i)
    ledgers.emplace_back(structure, settings_, "it ran only on scaled inputs");

  const auto try_node = [&](NodeId id, const Values& operands) {
    Reference reference(graph, oracle_);
    reference.pin(graph.nodes[id].inputs, operands);
    const Context context{graph, structure, reference, settings_};
    for (std::size_t i = 0; i < sources.size(); ++i) {
      Window window = window_of(graph, {id});
      if (sources[i]->traits.compiles) fix_inputs(window, [&](ValueId edge) { return structure.is_fixed(edge); });
      ledgers[i].enter(settled(*sources[i], run_trial(*sources[i], context, {std::move(window)}, Effort::Full)));
    }
  };
  const auto try_body = [&](NodeId owner, const Graph& body, const Values& body_inputs) {
    Sources inner;
    for (const auto& source : sources) inner.push_back(source->inside(owner, body, settings_));
    for (std::size_t i = 0; Ledger& found : walk(body, body_inputs, inner, scale))
      ledgers[i++].enter_body(owner, std::move(found), 0);
  };

  auto end = static_cast<NodeId>(graph.nodes.size());
  while (end > 0 && !is_due(graph.nodes[end - 1], scale)) --end;
  Replay replay(graph, oracle_, inputs);
  for (NodeId id = 0; id < end && !settings_.is_stopped(); ++id) {
    if (graph.is_constant(id)) continue;
    const Node& node = graph.nodes[id];
    const auto is_known = [&](ValueId edge) { return edge == kAbsent || replay.value(edge); };
    if (structure.role(id) == Structure::Role::Varying && is_due(node, scale) &&
        std::ranges::all_of(node.inputs, is_known)) {
      const Values operands = operands_of(node, [&](ValueId edge) { return replay.value(edge); });
      if (node.bodies.empty()) {
        if (const Values tried = operands_to_try(node, operands, scale); !tried.empty()) try_node(id, tried);
      } else {
        for (const auto& [body, body_inputs] : body_runs(node, oracle_, operands)) try_body(id, *body, body_inputs);
      }
    }
    // Behind a normalisation, values are seldom small again.
    if (!is_small_ && scale == Scale::Small && tried_.contains({&node, scale})) break;
    replay.advance(id);
  }
  std::vector<Ledger> results;
  for (std::size_t i = 0; i < sources.size(); ++i) results.push_back(ledgers[i].close(sources[i].get()));
  return results;
}

}  // namespace nodediff
