// Linked with the program's own objects, this gives it a built-in executor that reports events, which otherwise only a
// faulty GPU kernel does: `eventful:node=NAME,event=unwritten|out-of-bounds`. Its values are ONNX Runtime's, and right.

#include <algorithm>

#include "driver/candidates/registry.h"
#include "nodediff/check.h"

namespace nodediff {
namespace {

class EventfulPlan final : public Plan {
 public:
  EventfulPlan(std::unique_ptr<Plan> inner, Event event) : inner_(std::move(inner)), event_(std::move(event)) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    Result<Outputs> outputs = inner_->run(inputs);
    if (outputs) outputs->events.push_back(event_);
    return outputs;
  }

 private:
  std::unique_ptr<Plan> inner_;
  Event event_;
};

class EventfulExecutor final : public Executor {
 public:
  explicit EventfulExecutor(const Spec& spec)
      : node_(spec.get("node")),
        kind_(spec.get("event") == "unwritten" ? Event::Kind::Unwritten : Event::Kind::OutOfBounds) {}

  ExecutorTraits traits() const override { return inner_->traits(); }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    Result<std::unique_ptr<Plan>> plan = inner_->prepare(window, inputs, constants);
    const NodeId node = window.graph->find_node(node_);
    if (!plan || std::ranges::count(window.nodes, node) == 0) return plan;
    return std::unique_ptr<Plan>(std::make_unique<EventfulPlan>(std::move(*plan), Event{kind_, node, "planted"}));
  }

 private:
  std::unique_ptr<Executor> inner_ = open_executor("ort");
  std::string node_;
  Event::Kind kind_;
};

std::unique_ptr<Executor> make_eventful(const Spec& spec) { return std::make_unique<EventfulExecutor>(spec); }

const ExecutorEntries kEntries{{"eventful", "ONNX Runtime, with an event at one node", make_eventful, true}};

}  // namespace
}  // namespace nodediff
