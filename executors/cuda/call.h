#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "executors/cuda/runtime.h"
#include "nodediff/executor.h"

namespace nodediff::cuda {

/// A value of a running window. One that came from the host is uploaded when a kernel first reads it.
struct Slot {
  Value value;
  Tensor on_device;
};

class Call;

/// What runs nodes, for those that are made of other operators or have bodies.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void dispatch(const Op& op, Call& call) = 0;
  /// Takes the body's own inputs, then its captures.
  virtual Values run_body(const Graph& body, const Values& inputs) = 0;
};

/// What a node runs with.
struct Setting {
  const Runtime& runtime;
  Runner& runner;
  bool tensor_cores = false;
  std::uint8_t poison = kPoison;
  /// Of a node that may take turns with several kernels: how many have had theirs.
  std::optional<std::size_t> turn;
};

/// One run of one node. It keeps the buffers that it hands out, so that they can be checked afterwards.
class Call : public Operands {
 public:
  struct Allocation {
    /// "output 0", "a scratch buffer"
    std::string role;
    Tensor tensor;
    /// Every element must be written.
    bool whole = true;
  };

  /// A step of `parent` counts as part of it: its buffers are checked, and its kernels named, with the parent's.
  Call(const Setting& setting, const Node& node, std::span<const Value> values, std::span<Slot* const> slots,
       Call* parent = nullptr);

  const Node& node() const { return node_; }
  /// No tensor, and null, for an absent input.
  Tensor on_device(std::size_t index);
  Ref input(std::size_t index) { return ref_of(on_device(index)); }
  bool wants(std::size_t output) const { return output < outputs_.size() && node_.outputs[output] != kAbsent; }
  /// Null for an output that the node leaves out.
  Ref output(std::size_t index = 0);
  const Shape& output_shape(std::size_t index = 0) const { return types_.at(index).shape; }
  DType output_dtype(std::size_t index = 0) const { return types_.at(index).dtype; }
  Index output_size(std::size_t index = 0) const { return element_count(output_shape(index)); }
  /// Output 0 is input 0's memory under its own shape.
  void pass_on();
  /// Output 0 is known on the host.
  void set(const Tensor& value);
  /// A step's result becomes this output, if the node has it.
  void give(std::size_t index, Tensor value);
  /// Allocates the outputs, and says so, if none of them has an element.
  bool finish_if_empty();

  /// Memory that lasts until the node ends. All of a scratch buffer must be written, and any part of a workspace.
  Tensor temporary(DType dtype, const Shape& shape);
  Ref scratch(DType dtype, const Shape& shape) { return ref_of(temporary(dtype, shape)); }
  void* workspace(std::size_t bytes);
  /// An attribute or a step's result, on the device. Null for no tensor.
  Ref constant(const Tensor& value);
  /// An input of indices. One that a kernel finds out of range fails the node.
  Indices indices(std::size_t index);

  /// Runs another operator as a step of this one.
  std::vector<Tensor> apply(const Op& op, const Values& inputs, std::size_t outputs);
  /// Runs one of the node's bodies, and adds the captures to `inputs`.
  Values run_body(std::size_t position, Values inputs);
  /// Forgets all that this call has done, so that other kernels can start afresh.
  void undo();
  /// Which of so many kernels to run now. The first is the usual one, and has the last turn.
  std::size_t take_turn(std::size_t count);
  bool has_turns_left() const { return turns_left_; }

  template <class Kernel>
  void launch(Index count, const Kernel& kernel) {
    note_kernel(Kernel::kName);
    setting_.runtime.launch(count, kernel);
  }
  /// With one item per element of output 0.
  template <class Kernel>
  void launch(const Kernel& kernel) {
    launch(output_size(), kernel);
  }
  template <class Kernel>
  void launch_blocks(Index count, Index length, const Kernel& kernel) {
    note_kernel(Kernel::kName);
    setting_.runtime.launch_blocks(count, length, kernel);
  }
  /// Names a library routine that ran, for the report.
  void note(std::string what);
  /// The same for the one that does the main work, which reports name first.
  void credit(std::string what);

  Backend& backend() const { return setting_.runtime.backend(); }
  /// `math=tf32`
  bool tensor_cores() const { return setting_.tensor_cores; }

  /// Throws Error if a kernel met an index that is out of range.
  void require_valid_indices() const;
  const std::vector<Tensor>& outputs() const { return outputs_; }
  const std::vector<Allocation>& allocations() const { return allocations_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void note_kernel(const char* name);
  Tensor allocate(std::string role, DType dtype, const Shape& shape, bool whole = true);

  Setting setting_;
  /// The call of the model's own node, which holds what its steps allocate and note.
  Call& root_;
  std::size_t earlier_allocations_ = 0;
  std::vector<std::string> earlier_notes_;
  bool turns_left_ = false;
  const Node& node_;
  std::span<Slot* const> slots_;
  TensorTypes types_;
  std::vector<Tensor> outputs_;
  std::vector<Allocation> allocations_;
  std::vector<Tensor> constants_;
  Tensor out_of_range_;
  std::vector<std::string> notes_;
};

/// Runs a node. It throws Unsupported for what it lacks and Error for invalid inputs. It is not called when every
/// output is empty.
struct Operator {
  std::string_view name;
  std::function<void(const Op&, Call&)> run;
};

template <class T>
Operator implement(void (*run)(const T&, Call&)) {
  return {T::kName, [run](const Op& op, Call& call) { run(*op.get_if<T>(), call); }};
}

/// One of these at namespace scope adds a family to the registry.
struct Operators {
  Operators(std::initializer_list<Operator> operators);
};

/// Null if there is none.
const Operator* find_operator(std::string_view name);
/// Sorted.
std::vector<std::string> operator_names();

}  // namespace nodediff::cuda
