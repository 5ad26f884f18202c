#include "executors/cuda/executor.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "engine/ir/elements.h"
#include "engine/ir/ops/basic.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"

namespace nodediff::cuda {
namespace {

/// One check per allocation of the call. With a `rerun`, only what that left unwritten too counts as unwritten.
std::vector<BufferCheck> check_buffers(const Runtime& runtime, const Call& call, const Call* rerun = nullptr) {
  std::vector<BufferCheck> checks(call.allocations().size());
  if (checks.empty()) return checks;
  const Tensor results = runtime.allocate(DType::UInt8, {static_cast<Index>(checks.size() * sizeof(BufferCheck))}, 0);
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const Tensor& tensor = call.allocations()[i].tensor;
    BufferCheck* result = reinterpret_cast<BufferCheck*>(results.bytes()) + i;
    const auto* begin = reinterpret_cast<const std::uint8_t*>(tensor.bytes());
    runtime.launch(kGuardBytes, CheckGuards{begin, begin + tensor.byte_size(), result});
    if (!call.allocations()[i].whole) continue;
    const Ref again = rerun != nullptr ? ref_of(rerun->allocations().at(i).tensor) : Ref{};
    runtime.launch(tensor.size(), FindPoison{ref_of(tensor), again, tensor.size(), result});
  }
  runtime.backend().download(std::as_writable_bytes(std::span(checks)), results.bytes());
  return checks;
}

void report(NodeId node, const Call::Allocation& allocation, const BufferCheck& found, std::vector<Event>& events) {
  const Tensor& tensor = allocation.tensor;
  const std::string where = text("{} ({})", allocation.role, describe(tensor));
  if (found.unwritten != 0) {
    const Shape first = unravel(tensor.size() - static_cast<Index>(found.first_from_end), tensor.shape());
    events.push_back(
        {Event::Kind::Unwritten, node,
         text("never wrote {} of {}, from {} on", counted(found.unwritten, "element"), where, to_string(first))});
  }
  for (const auto& [bytes, side] :
       {std::pair(found.bytes_before, "before the start"), {found.bytes_after, "past the end"}}) {
    if (bytes == 0) continue;
    events.push_back({Event::Kind::OutOfBounds, node, text("wrote {} {} of {}", counted(bytes, "byte"), side, where)});
  }
}

Failure failure_at(const Node& node, Failure::Kind kind, std::string_view cause) {
  return {kind, text("node '{}' ({}): {}", node.name, node.op_type, cause)};
}

const char* why_no_kernel(const Op& op) {
  const auto* opaque = op.get_if<op::Opaque>();
  return opaque != nullptr ? opaque->reason.c_str() : "there is no device kernel for this operator";
}

class DevicePlan final : public Plan, private Runner {
 public:
  DevicePlan(std::shared_ptr<Equipment> equipment, const Window& window, std::span<const Value> constants)
      : equipment_(std::move(equipment)), runtime_(*equipment_->runtime), window_(window) {
    for (std::size_t i = 0; i < constants.size(); ++i) constants_[window.constants[i]].value = constants[i];
    for (const NodeId id : window.nodes) units_.push_back({id, window.graph->nodes[id]});
    if (equipment_->library) equipment_->library->fuse(window, units_);
    for (const Unit& unit : units_) {
      for (const ValueId input : unit.node.inputs) last_reader_[input] = unit.id;
    }
    for (const ValueId output : window.outputs) last_reader_[output] = kAbsent;
  }

  Result<Outputs> run(std::span<const Value> inputs) override {
    require(inputs.size() == window_.inputs.size(), "the window takes {}, not {}",
            counted(std::ssize(window_.inputs), "input"), inputs.size());
    try {
      runtime_.backend().synchronize();
    } catch (const DeviceFault& fault) {
      runtime_.report_fault(fault.what());
      return Failure{Failure::Kind::Unsupported, text("an earlier fault left the device unusable: {}", fault.what())};
    }
    const std::size_t turn = std::exchange(equipment_->turn, 0);
    turn_ = window_.nodes.size() == 1 ? std::optional(turn) : std::nullopt;
    events_.clear();
    try {
      Values values = evaluate(inputs);
      return Outputs{std::move(values), std::move(events_)};
    } catch (const OutOfMemory&) {
      throw;
    } catch (const DeviceFault& fault) {
      return crash(fault);
    } catch (const Error& error) {
      return failure(Failure::Kind::Error, error.what());
    } catch (const Unsupported& error) {
      return failure(Failure::Kind::Unsupported, error.what());
    }
  }

 private:
  using Slots = std::unordered_map<ValueId, Slot>;

  /// A fault hides any other cause. A library reports one as an error of its own, and work may still be queued.
  Failure failure(Failure::Kind kind, const char* cause) const try {
    runtime_.backend().synchronize();
    return failure_at(running_->node, kind, cause);
  } catch (const DeviceFault& fault) {
    return crash(fault);
  }

  Failure crash(const DeviceFault& fault) const {
    Failure crash = failure_at(running_->node, Failure::Kind::Crash,
                               kernels_.empty() ? fault.what() : text("{}, after {}", fault.what(), kernels_));
    runtime_.report_fault(crash.message);
    return crash;
  }

  Values evaluate(std::span<const Value> inputs) {
    Slots live;
    for (std::size_t i = 0; i < inputs.size(); ++i) live[window_.inputs[i]].value = inputs[i];
    for (const Unit& unit : units_) {
      running_ = &unit;
      run_unit(unit, live);
    }
    Values outputs;
    for (const ValueId output : window_.outputs) outputs.push_back(slot(output, live).value);
    return outputs;
  }

  Slot& slot(ValueId id, Slots& live) {
    const auto constant = constants_.find(id);
    return constant != constants_.end() ? constant->second : live[id];
  }

  void dispatch(const Op& op, Call& call) override {
    const Operator* own = find_operator(op.name());
    if (own == nullptr) unsupported("its body has a {}: {}", call.node().op_type, why_no_kernel(op));
    if (!call.finish_if_empty() && !(equipment_->library && equipment_->library->run(op, call))) own->run(op, call);
  }

  Values run_body(const Graph& body, const Values& inputs) override {
    const Window window = whole_window(body);
    Values constants;
    for (const ValueId constant : window.constants) constants.push_back(body.edges[constant].constant);
    DevicePlan plan(equipment_, window, constants);
    Values outputs = plan.evaluate(inputs);
    for (Event& event : plan.events_) {
      if (event.kind != Event::Kind::Kernel && event.kind != Event::Kind::AnotherKernel)
        events_.push_back({event.kind, running_->id, std::move(event.text)});
    }
    return outputs;
  }

  /// Leaves the names of the kernels that were started, however the node ends.
  void start(const Op& op, Call& call) {
    const auto remember = [&] { kernels_ = join(call.notes(), " + "); };
    try {
      dispatch(op, call);
    } catch (...) {
      remember();
      throw;
    }
    remember();
  }

  void run_unit(const Unit& unit, Slots& live) {
    const auto& [id, node] = unit;
    std::vector<Slot*> slots;
    Values values;
    for (const ValueId input : node.inputs) values.push_back(slots.emplace_back(&slot(input, live))->value);

    Call call({runtime_, *this, equipment_->tensor_cores, kPoison, turn_}, node, values, slots);
    start(node.op, call);
    std::vector<BufferCheck> checks = check_buffers(runtime_, call);
    runtime_.backend().synchronize();
    call.require_valid_indices();
    if (std::ranges::any_of(checks, [](const BufferCheck& found) { return found.unwritten != 0; })) {
      Call rerun({runtime_, *this, equipment_->tensor_cores, kOtherPoison, turn_}, node, values, slots);
      dispatch(node.op, rerun);
      checks = check_buffers(runtime_, call, &rerun);
    }

    if (!kernels_.empty()) events_.push_back({Event::Kind::Kernel, id, kernels_});
    for (std::size_t i = 0; i < checks.size(); ++i) report(id, call.allocations()[i], checks[i], events_);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kAbsent || !last_reader_.contains(node.outputs[i])) continue;
      if (!call.outputs()[i]) unsupported("there is no kernel for output {}", i);
      live[node.outputs[i]].value = call.outputs()[i];
    }
    if (call.has_turns_left()) {
      equipment_->turn = *turn_ + 1;
      events_.push_back({Event::Kind::AnotherKernel});
    }
    for (const ValueId input : node.inputs) {
      if (last_reader_[input] != id) continue;
      live.erase(input);
      // A weight leaves the device too, so that a model may be larger than its memory.
      if (const auto constant = constants_.find(input); constant != constants_.end())
        constant->second = {.value = constant->second.value};
    }
  }

  std::shared_ptr<Equipment> equipment_;
  const Runtime& runtime_;
  const Window& window_;
  std::vector<Unit> units_;
  Slots constants_;
  std::unordered_map<ValueId, NodeId> last_reader_;
  // Of the current run.
  std::optional<std::size_t> turn_;
  const Unit* running_ = nullptr;
  std::string kernels_;
  std::vector<Event> events_;
};

}  // namespace

ExecutorTraits DeviceExecutor::traits() const {
  const auto& [runtime, tensor_cores, library, turn] = *equipment_;
  const bool could_use_them =
      library ? !library->overrides_math() : runtime->backend().device().kind == Device::Kind::Cuda;
  // A pass must not be taken to cover the kernels that frameworks run by default.
  const std::string caveat = could_use_them && !tensor_cores ? "without tensor cores, " : "";
  return {.version = caveat + (library ? library->version() + ", " : "") + runtime->backend().version(),
          .arithmetic = {.tf32 = tensor_cores, .truncating = tensor_cores},
          .fuses = library && library->fuses()};
}

Result<std::unique_ptr<Plan>> DeviceExecutor::prepare(const Window& window, std::span<const Type> /*inputs*/,
                                                      std::span<const Value> constants) {
  for (const NodeId id : window.nodes) {
    const Node& node = window.graph->nodes[id];
    if (find_operator(node.op.name()) == nullptr)
      return failure_at(node, Failure::Kind::Unsupported, why_no_kernel(node.op));
  }
  return std::unique_ptr<Plan>(std::make_unique<DevicePlan>(equipment_, window, constants));
}

void nodediff_make_cuda_host(const Options& options, std::unique_ptr<Executor>& executor) {
  executor = std::make_unique<DeviceExecutor>(std::make_shared<Runtime>(make_host_backend()), options.tensor_cores);
}

void nodediff_list_cuda_operators(std::vector<std::string>& names) { names = operator_names(); }

}  // namespace nodediff::cuda
