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

Call::Call(const Setting& setting, const Node& node, std::span<const Value> values, std::span<Slot* const> slots,
           Call* parent)
    : Operands(values, node.outputs.size()),
      setting_(setting),
      root_(parent != nullptr ? parent->root_ : *this),
      node_(node),
      slots_(slots),
      outputs_(node.outputs.size()) {
  earlier_allocations_ = root_.allocations_.size();
  earlier_notes_ = root_.notes_;
  for (const Value& value : values) {
    if (value && !value.is_tensor()) unsupported("the device holds tensors only, not {}", describe(value));
  }
  require(!outputs_.empty(), "the node has no output");
  types_ = node.op.infer(*this).value_or(TensorTypes{});
}

Tensor Call::on_device(std::size_t index) {
  if (!has(index)) return {};
  Slot& slot = *slots_[index];
  if (!slot.on_device) slot.on_device = setting_.runtime.upload(slot.value.tensor());
  return slot.on_device;
}

Tensor Call::allocate(std::string role, DType dtype, const Shape& shape, bool whole) {
  Tensor tensor = setting_.runtime.allocate(dtype, shape, setting_.poison);
  root_.allocations_.emplace_back(std::move(role), tensor, whole);
  return tensor;
}

Ref Call::output(std::size_t index) {
  // Kernels always write output 0.
  if (index > 0 && !wants(index)) return {};
  if (!outputs_[index]) {
    outputs_[index] = &root_ == this ? allocate(text("output {}", index), output_dtype(index), output_shape(index))
                                     : temporary(output_dtype(index), output_shape(index));
  }
  return ref_of(outputs_[index]);
}

void Call::pass_on() {
  require(has(0), "input 0 is missing");
  outputs_[0] = on_device(0).reshaped(types_.empty() ? shape(0) : output_shape());
  if (&root_ == this) note_kernel("view");
}

void Call::set(const Tensor& value) {
  outputs_[0] = value;
  note("host");
}

void Call::give(std::size_t index, Tensor value) {
  if (index < outputs_.size()) outputs_[index] = std::move(value);
}

bool Call::finish_if_empty() {
  if (types_.size() < outputs_.size()) return false;
  for (std::size_t index = 0; index < outputs_.size(); ++index) {
    if (output_size(index) > 0) return false;
  }
  for (std::size_t index = 0; index < outputs_.size(); ++index) output(index);
  return true;
}

Tensor Call::temporary(DType dtype, const Shape& shape) { return allocate("a scratch buffer", dtype, shape); }

void* Call::workspace(std::size_t bytes) {
  return bytes == 0 ? nullptr : allocate("the workspace", DType::UInt8, {static_cast<Index>(bytes)}, false).bytes();
}

Ref Call::constant(const Tensor& value) {
  return value ? ref_of(constants_.emplace_back(setting_.runtime.upload(value))) : Ref{};
}

Indices Call::indices(std::size_t index) {
  require(is_integer(dtype(index)), "indices must be integers, not {}", name_of(dtype(index)));
  Tensor& counter = root_.out_of_range_;
  if (!counter) counter = setting_.runtime.allocate(DType::UInt64, {}, 0);
  return {input(index), reinterpret_cast<Counter*>(counter.bytes())};
}

std::vector<Tensor> Call::apply(const Op& op, const Values& inputs, std::size_t outputs) {
  const Node node{.op = op, .outputs = std::vector<ValueId>(outputs)};
  std::vector<Slot> own(inputs.size());
  std::vector<Slot*> slots;
  for (std::size_t i = 0; i < inputs.size(); ++i) slots.push_back(&(own[i] = {.value = inputs[i]}));
  Call step(setting_, node, inputs, slots, this);
  setting_.runner.dispatch(op, step);
  return std::move(step.outputs_);
}

Values Call::run_body(std::size_t position, Values inputs) {
  const Graph& body = *node_.bodies.at(position);
  // Uploaded once for all iterations, if the device can hold their type.
  for (std::size_t i = size() - body.captures; i < size(); ++i)
    inputs.push_back(has(i) && dtype(i) != DType::String ? Value(on_device(i)) : value(i));
  note_kernel("body");
  return setting_.runner.run_body(body, inputs);
}

void Call::undo() {
  root_.allocations_.resize(earlier_allocations_);
  root_.notes_ = earlier_notes_;
  std::ranges::fill(outputs_, Tensor());
}

std::size_t Call::take_turn(std::size_t count) {
  if (!setting_.turn || *setting_.turn + 1 >= count) return 0;
  root_.turns_left_ = true;
  return count - 1 - *setting_.turn;
}

void Call::require_valid_indices() const {
  if (out_of_range_ && out_of_range_.to_integers()[0] != 0) fail("an index is out of range for {}", describe(value(0)));
}

void Call::note(std::string what) {
  if (std::ranges::find(root_.notes_, what) == root_.notes_.end()) root_.notes_.push_back(std::move(what));
}

void Call::credit(std::string what) {
  std::erase(root_.notes_, what);
  root_.notes_.insert(root_.notes_.begin(), std::move(what));
}

void Call::note_kernel(const char* name) { note(backend().name() + " " + name); }

}  // namespace nodediff::cuda
