#include "engine/evaluate/schedule.h"

#include <tbb/flow_graph.h>

#include <algorithm>
#include <deque>

#include "engine/support/parallel.h"

namespace nodediff {
namespace {

/// Graph order, but with what is computed from constants put off until it is read.
std::vector<NodeId> lazy_order(const Structure& structure) {
  const Graph& graph = structure.graph;
  std::vector<NodeId> due(graph.nodes.size());
  std::vector<NodeId> order;
  for (auto node = static_cast<NodeId>(graph.nodes.size()); node-- > 0;) {
    due[node] = node;
    if (!graph.is_constant(node)) order.push_back(node);
    if (structure.role(node) != Structure::Role::Constant) continue;
    NodeId first_use = kAbsent;
    for (const ValueId output : graph.nodes[node].outputs) {
      if (output == kAbsent) continue;
      for (const NodeId reader : graph.edges[output].readers)
        first_use = first_use == kAbsent ? due[reader] : std::min(first_use, due[reader]);
    }
    if (first_use != kAbsent) due[node] = first_use;
  }
  std::ranges::sort(order, {}, [&](NodeId node) { return std::pair(due[node], node); });
  return order;
}

}  // namespace

void run_schedule(const Structure& structure, std::size_t consumers, const std::function<void(NodeId)>& produce,
                  const std::function<void(NodeId, std::size_t)>& consume) {
  using Message = tbb::flow::continue_msg;
  using Task = tbb::flow::continue_node<Message>;
  const Graph& graph = structure.graph;
  const std::vector<NodeId> order = lazy_order(structure);
  const std::size_t lead = 2 * static_cast<std::size_t>(thread_count());
  // A long graph goes in sections, so that the tasks themselves take little memory.
  constexpr std::size_t kSection = 2048;
  std::vector<std::size_t> position(graph.nodes.size(), order.size());
  for (std::size_t i = 0; i < order.size(); ++i) position[order[i]] = i;

  for (std::size_t begin = 0; begin < order.size(); begin += kSection) {
    tbb::flow::graph flow;
    tbb::flow::broadcast_node<Message> start(flow);
    std::deque<Task> producing;
    std::deque<Task> consuming;
    for (std::size_t i = begin; i < std::min(begin + kSection, order.size()); ++i) {
      const NodeId node = order[i];
      Task& task = producing.emplace_back(flow, [&produce, node](Message) { produce(node); });
      tbb::flow::make_edge(start, task);
      for (const ValueId input : graph.nodes[node].inputs) {
        const NodeId producer = input == kAbsent ? kAbsent : graph.edges[input].producer;
        if (producer != kAbsent && position[producer] >= begin && position[producer] < i)
          tbb::flow::make_edge(producing[position[producer] - begin], task);
      }
      for (std::size_t consumer = 0; consumer < consumers; ++consumer) {
        if (i - begin >= lead) tbb::flow::make_edge(consuming[(i - begin - lead) * consumers + consumer], task);
        tbb::flow::make_edge(
            task, consuming.emplace_back(flow, [&consume, node, consumer](Message) { consume(node, consumer); }));
      }
    }
    start.try_put({});
    flow.wait_for_all();
  }
}

}  // namespace nodediff
