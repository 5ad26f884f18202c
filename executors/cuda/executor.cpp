#include "executors/cuda/executor.h"

#include <algorithm>
#include <unordered_map>

#include "engine/ir/elements.h"
#include "engine/ir/ops/basic.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff::cuda {
namespace {

/// One audit per allocation of the call. With a `rerun`, only what that left unwritten too counts as unwritten.
std::vector<Audit> audit(const Runtime& runtime, const Call& call, const Call* rerun = nullptr) {
  std::vector<Audit> audits(call.allocations().size());
  if (audits.empty()) return audits;
  const Tensor results = runtime.allocate(DType::UInt8, {static_cast<Index>(audits.size() * sizeof(Audit))}, 0);
  for (std::size_t i = 0; i < audits.size(); ++i) {
    const Tensor& tensor = call.allocations()[i].tensor;
    Audit* result = reinterpret_cast<Audit*>(results.bytes()) + i;
    const auto* begin = reinterpret_cast<const std::uint8_t*>(tensor.bytes());
    runtime.launch(kGuardBytes, CheckGuards{begin, begin + tensor.byte_size(), result});
    if (!call.allocations()[i].whole) continue;
    const Ref again = rerun != nullptr ? ref_of(rerun->allocations().at(i).tensor) : Ref{};
    runtime.launch(tensor.size(), FindPoison{ref_of(tensor), again, tensor.size(), result});
  }
  runtime.backend().download(std::as_writable_bytes(std::span(audits)), results.bytes());
  return audits;
}

void report(NodeId node, const Call::Allocation& allocation, const Audit& found, std::vector<Event>& events) {
  const Tensor& tensor = allocation.tensor;
  const std::string where = text("{} ({})", allocation.role, describe(tensor));
  if (found.unwritten != 0) {
    const Shape first = unravel(tensor.size() - static_cast<Index>(found.first_from_end), tensor.shape());
    events.push_back(
        {Event::Kind::Unwritten, node,
         text("never wrote {} of {}, from {} on", counted(found.unwritten, "element"), where, to_string(first))});
  }
  if (found.bytes_before != 0) {
    events.push_back({Event::Kind::OutOfBounds, node,
                      text("wrote {} before the start of {}", counted(found.bytes_before, "byte"), where)});
  }
  if (found.bytes_after != 0) {
    events.push_back({Event::Kind::OutOfBounds, node,
                      text("wrote {} past the end of {}", counted(found.bytes_after, "byte"), where)});
  }
}

Failure failure_at(const Node& node, Failure::Kind kind, const char* cause) {
  return {kind, text("node '{}' ({}): {}", node.name, node.op_type, cause)};
}

class DevicePlan final : public Plan {
 public:
  DevicePlan(std::shared_ptr<const Runtime> runtime, bool tensor_cores, std::shared_ptr<Library> library,
             const Window& window, std::span<const Value> constants)
      : runtime_(std::move(runtime)), tensor_cores_(tensor_cores), library_(std::move(library)), window_(window) {
    for (std::size_t i = 0; i < constants.size(); ++i) constants_[window.constants[i]].value = constants[i];
    for (const NodeId id : window.nodes) {
      for (const ValueId input : window.graph->nodes[id].inputs) last_reader_[input] = id;
    }
    for (const ValueId output : window.outputs) last_reader_[output] = kAbsent;
  }

  Result<Outputs> run(std::span<const Value> inputs) override {
    require(inputs.size() == window_.inputs.size(), "the window takes {}, not {}",
            counted(std::ssize(window_.inputs), "input"), inputs.size());
    try {
      runtime_->backend().synchronize();
    } catch (const DeviceFault& fault) {
      return Failure{Failure::Kind::Unsupported, text("an earlier fault left the device unusable: {}", fault.what())};
    }
    Slots live;
    for (std::size_t i = 0; i < inputs.size(); ++i) live[window_.inputs[i]].value = inputs[i];
    Outputs outputs;
    for (const NodeId id : window_.nodes) {
      const Node& node = window_.graph->nodes[id];
      try {
        run_node(id, live, outputs.events);
      } catch (const OutOfMemory&) {
        throw;
      } catch (const DeviceFault& fault) {
        return failure_at(node, Failure::Kind::Crash, fault.what());
      } catch (const Error& error) {
        return failure_at(node, Failure::Kind::Error, error.what());
      } catch (const Unsupported& error) {
        return failure_at(node, Failure::Kind::Unsupported, error.what());
      }
    }
    for (const ValueId output : window_.outputs) outputs.values.push_back(slot(output, live).value);
    return outputs;
  }

 private:
  using Slots = std::unordered_map<ValueId, Slot>;

  Slot& slot(ValueId id, Slots& live) {
    const auto constant = constants_.find(id);
    return constant != constants_.end() ? constant->second : live[id];
  }

  void dispatch(const Op& op, Call& call) const {
    if (!call.finish_if_empty() && !(library_ && library_->run(op, call))) find_operator(op.name())->run(op, call);
  }

  void run_node(NodeId id, Slots& live, std::vector<Event>& events) {
    const Node& node = window_.graph->nodes[id];
    std::vector<Slot*> slots;
    Values values;
    for (const ValueId input : node.inputs) values.push_back(slots.emplace_back(&slot(input, live))->value);

    Call call(*runtime_, tensor_cores_, node, values, slots, kPoison);
    dispatch(node.op, call);
    std::vector<Audit> audits = audit(*runtime_, call);
    runtime_->backend().synchronize();
    call.require_valid_indices();
    if (std::ranges::any_of(audits, [](const Audit& found) { return found.unwritten != 0; })) {
      Call rerun(*runtime_, tensor_cores_, node, values, slots, kOtherPoison);
      dispatch(node.op, rerun);
      audits = audit(*runtime_, call, &rerun);
    }

    if (!call.notes().empty()) events.push_back({Event::Kind::Kernel, id, join(call.notes(), " + ")});
    for (std::size_t i = 0; i < audits.size(); ++i) report(id, call.allocations()[i], audits[i], events);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kAbsent || !last_reader_.contains(node.outputs[i])) continue;
      if (!call.outputs()[i]) unsupported("there is no kernel for output {}", i);
      live[node.outputs[i]].value = call.outputs()[i];
    }
    for (const ValueId input : node.inputs) {
      if (last_reader_[input] != id) continue;
      live.erase(input);
      // A weight leaves the device too, so that a model may be larger than its memory.
      if (const auto constant = constants_.find(input); constant != constants_.end())
        constant->second = {.value = constant->second.value};
    }
  }

  std::shared_ptr<const Runtime> runtime_;
  bool tensor_cores_;
  std::shared_ptr<Library> library_;
  const Window& window_;
  Slots constants_;
  std::unordered_map<ValueId, NodeId> last_reader_;
};

}  // namespace

ExecutorTraits DeviceExecutor::traits() const {
  return {.version = (library_ ? library_->version() + ", " : "") + runtime_->backend().version(),
          .arithmetic = {.tf32 = tensor_cores_, .truncating = tensor_cores_},
          .fuses = false};
}

Result<std::unique_ptr<Plan>> DeviceExecutor::prepare(const Window& window, std::span<const Type> /*inputs*/,
                                                      std::span<const Value> constants) {
  for (const NodeId id : window.nodes) {
    const Node& node = window.graph->nodes[id];
    if (find_operator(node.op.name()) != nullptr) continue;
    const auto* opaque = node.op.get_if<op::Opaque>();
    return failure_at(node, Failure::Kind::Unsupported,
                      opaque != nullptr ? opaque->reason.c_str() : "there is no device kernel for this operator");
  }
  return std::unique_ptr<Plan>(std::make_unique<DevicePlan>(runtime_, tensor_cores_, library_, window, constants));
}

void nodediff_make_cuda_host(const Options& options, std::unique_ptr<Executor>& executor) {
  executor = std::make_unique<DeviceExecutor>(std::make_shared<Runtime>(make_host_backend()), options.tensor_cores);
}

void nodediff_list_cuda_operators(std::vector<std::string>& names) { names = operator_names(); }

}  // namespace nodediff::cuda
