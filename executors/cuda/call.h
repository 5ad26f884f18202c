#pragma once

#include <functional>
#include <initializer_list>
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

/// One run of one node. It keeps the buffers that it hands out, so that they can be audited afterwards.
class Call : public Operands {
 public:
  struct Allocation {
    /// "output 0", "a scratch buffer"
    std::string role;
    Tensor tensor;
    /// Every element must be written.
    bool whole = true;
  };

  Call(const Runtime& runtime, bool tensor_cores, const Node& node, std::span<const Value> values,
       std::span<Slot* const> slots, std::uint8_t poison);

  /// Null for an absent input.
  Ref input(std::size_t index);
  /// Null for an output that the node leaves out.
  Ref output(std::size_t index = 0);
  const Shape& output_shape(std::size_t index = 0) const { return types_.at(index).shape; }
  DType output_dtype(std::size_t index = 0) const { return types_.at(index).dtype; }
  Index output_size(std::size_t index = 0) const { return element_count(output_shape(index)); }
  /// Output 0 is input 0's memory under its own shape.
  void pass_on();
  /// Output 0 is known on the host.
  void set(const Tensor& value);
  /// Allocates the outputs, and says so, if none of them has an element.
  bool finish_if_empty();

  /// Memory that lasts until the node ends. All of a scratch buffer must be written, and any part of a workspace.
  Ref scratch(DType dtype, const Shape& shape);
  void* workspace(std::size_t bytes);
  /// A copy of an attribute.
  Ref constant(const Tensor& value);
  /// An input of indices. One that a kernel finds out of range fails the node.
  Indices indices(std::size_t index);

  template <class Kernel>
  void launch(Index count, const Kernel& kernel) {
    note_kernel(Kernel::kName);
    runtime_.launch(count, kernel);
  }
  template <class Kernel>
  void launch_blocks(Index count, Index length, const Kernel& kernel) {
    note_kernel(Kernel::kName);
    runtime_.launch_blocks(count, length, kernel);
  }
  /// Names a library routine that ran, for the report.
  void note(std::string what);

  Backend& backend() const { return runtime_.backend(); }
  /// `math=tf32`
  bool tensor_cores() const { return tensor_cores_; }

  /// Throws Error if a kernel met an index that is out of range.
  void require_valid_indices() const;
  const std::vector<Tensor>& outputs() const { return outputs_; }
  const std::vector<Allocation>& allocations() const { return allocations_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void note_kernel(const char* name);
  const Tensor& allocate(std::string role, DType dtype, const Shape& shape, bool whole = true);

  const Runtime& runtime_;
  bool tensor_cores_;
  const Node& node_;
  std::span<Slot* const> slots_;
  std::uint8_t poison_;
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
