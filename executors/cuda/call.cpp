#include "executors/cuda/call.h"

#include <algorithm>

#include "engine/support/text.h"

namespace nodediff::cuda {
namespace {

std::map<std::string_view, Operator>& registry() {
  static std::map<std::string_view, Operator> operators;
  return operators;
}

}  // namespace

Operators::Operators(std::initializer_list<Operator> operators) {
  for (const Operator& entry : operators) registry().emplace(entry.name, entry);
}

const Operator* find_operator(std::string_view name) {
  const auto found = registry().find(name);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : registry()) names.emplace_back(entry.first);
  return names;
}

Call::Call(const Runtime& runtime, bool tensor_cores, const Node& node, std::span<const Value> values,
           std::span<Slot* const> slots, std::uint8_t poison)
    : Operands(values, node.outputs.size()),
      runtime_(runtime),
      tensor_cores_(tensor_cores),
      node_(node),
      slots_(slots),
      poison_(poison),
      outputs_(node.outputs.size()) {
  for (const Value& value : values) {
    if (value && !value.is_tensor()) unsupported("the device holds tensors only, not {}", describe(value));
  }
  require(!outputs_.empty(), "the node has no output");
  types_ = node.op.infer(*this).value_or(TensorTypes{});
}

Ref Call::input(std::size_t index) {
  if (!has(index)) return {};
  Slot& slot = *slots_[index];
  if (!slot.on_device) slot.on_device = runtime_.upload(slot.value.tensor());
  return ref_of(slot.on_device);
}

const Tensor& Call::allocate(std::string role, DType dtype, const Shape& shape, bool whole) {
  return allocations_.emplace_back(std::move(role), runtime_.allocate(dtype, shape, poison_), whole).tensor;
}

Ref Call::output(std::size_t index) {
  // Kernels always write output 0.
  if (index > 0 && (index >= outputs_.size() || node_.outputs[index] == kAbsent)) return {};
  if (!outputs_[index]) outputs_[index] = allocate(text("output {}", index), output_dtype(index), output_shape(index));
  return ref_of(outputs_[index]);
}

void Call::pass_on() {
  require(has(0), "input 0 is missing");
  input(0);
  outputs_[0] = slots_[0]->on_device.reshaped(types_.empty() ? shape(0) : output_shape());
  note_kernel("view");
}

void Call::set(const Tensor& value) {
  outputs_[0] = value;
  note("host");
}

bool Call::finish_if_empty() {
  if (types_.size() < outputs_.size()) return false;
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    if (output_size(index) > 0) return false;
  }
  for (std::size_t index = 0; index < outputs_.size(); ++index) output(index);
  return true;
}

Ref Call::scratch(DType dtype, const Shape& shape) { return ref_of(allocate("a scratch buffer", dtype, shape)); }

void* Call::workspace(std::size_t bytes) {
  return bytes == 0 ? nullptr : allocate("the workspace", DType::UInt8, {static_cast<Index>(bytes)}, false).bytes();
}

Ref Call::constant(const Tensor& value) { return ref_of(constants_.emplace_back(runtime_.upload(value))); }

Indices Call::indices(std::size_t index) {
  require(is_integer(dtype(index)), "indices must be integers, not {}", name_of(dtype(index)));
  if (!out_of_range_) out_of_range_ = runtime_.allocate(DType::UInt64, {}, 0);
  return {input(index), reinterpret_cast<Counter*>(out_of_range_.bytes())};
}

void Call::require_valid_indices() const {
  if (out_of_range_ && out_of_range_.to_integers()[0] != 0) fail("an index is out of range for {}", describe(value(0)));
}

void Call::note(std::string what) {
  if (std::ranges::find(notes_, what) == notes_.end()) notes_.push_back(std::move(what));
}

void Call::note_kernel(const char* name) { note(backend().name() + " " + name); }

}  // namespace nodediff::cuda
