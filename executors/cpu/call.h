#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "engine/evaluate/budget.h"
#include "engine/evaluate/oracle.h"

namespace nodediff::cpu {

/// A value just before it is rounded to a grid.
struct Unrounded {
  double value = 0;
  /// How far float32 arithmetic may have moved it.
  double slack = 0;
  /// How much it moves per unit of input 0.
  double gain = 1;
  /// The distance between neighbours of the grid.
  double size = 1;
  /// The specification leaves the result open, so any is right.
  bool undefined = false;
};

/// One evaluation of one operator: what a reference kernel reads, and where it leaves values and budgets.
///
/// Inputs are dense. `dtype(i)` is the declared type and `tensor(i).dtype()` the stored one, which in a shadow may be
/// wider. Inputs and outputs of one declared type are stored alike, so that moving bytes between them is always right.
/// A kernel may fill outputs that the node does not have. Only the spans and tensors are safe to use in parallel.
class Call : public Operands {
 public:
  Call(std::span<const Value> inputs, std::size_t output_count, const Op& op, const Rounding& rounding,
       const Node* node);

  /// An input as float64 or int64, converted on first use. UInt64 keeps its bits in `integers`.
  std::span<const double> reals(std::size_t input);
  std::span<const std::int64_t> integers(std::size_t input);

  /// From the shape rule. An operator without one declares each output itself, or uses `set`.
  const TensorType& output_type(std::size_t output = 0) const;
  const Shape& output_shape(std::size_t output = 0) const { return output_type(output).shape; }
  void declare(std::size_t output, TensorType type);

  /// The output's own uninitialised storage, for moving elements into or for `write_reals`. Exact by default.
  const Tensor& output(std::size_t output = 0);
  /// Zeroed float64 values, rounded once when the kernel returns. For a real type the scale starts as |y|.
  std::span<double> real_output(std::size_t output = 0);
  /// Zeroed int64 values, of which the output keeps the low bits. Exact.
  std::span<std::int64_t> integer_output(std::size_t output = 0);
  /// A finished value, which may be a strided view of an input. Exact, unless it came from `apply` or `run`.
  void set(std::size_t output, const Value& value);

  Budget& budget(std::size_t output = 0);
  /// Each element's scale, zeroed, in place of |y|.
  std::span<double> scales(std::size_t output = 0);

  /// Computes each element of a real output as a sum of `count` terms, with a budget that these terms refine.
  void sums(std::size_t output, std::int64_t count, Terms terms);
  /// Computes each element as round(i, before(i).value), where `round` is monotonic, with the interval as its budget.
  void discretise(std::size_t output, const std::function<Unrounded(std::int64_t)>& before,
                  const std::function<double(std::int64_t, double)>& round);

  /// The same for a quantiser, whose `round` adds a zero point. Under `Rounding::clipping` its codes are real numbers.
  void quantise(std::size_t output, const std::function<Unrounded(std::int64_t)>& before,
                const std::function<double(std::int64_t, double)>& round);
  /// An input that holds codes, as what they may have been before a conversion rounded them. Read it as reals.
  Tensor codes(std::size_t input) const;

  /// Evaluates another operator as a part of this one, with no rounding in between. This makes the node a composite:
  /// its budget comes from shadows of the parts, so the kernel needs no error analysis of its own.
  Values apply(const Op& op, const Values& inputs, std::size_t output_count);
  Tensor apply(const Op& op, const Values& inputs) { return apply(op, inputs, 1)[0].tensor(); }
  /// The same for a graph that defines this operator.
  Values apply(const Graph& definition, const Values& inputs);
  /// Runs one of the node's bodies on its inputs and captures, rounding as the model says. Also a composite.
  Values run(const Graph& body, const Values& inputs, std::int64_t iteration = 0);

  const Rounding& rounding() const { return rounding_; }
  /// Null under `apply`.
  const Node* node() const { return node_; }

  Expected finish();

 private:
  struct Slot {
    TensorType type;
    Value value;
    Budget budget;
    Tensor wide;
    Tensor scales;
  };

  Slot& slot(std::size_t output);
  Rounding inner_rounding(bool precise);

  const Rounding& rounding_;
  const Node* node_;
  std::vector<Tensor> reals_;
  std::vector<Tensor> integers_;
  /// Behind pointers, so that references into a slot outlive the adding of another.
  std::vector<std::unique_ptr<Slot>> slots_;
  std::uint64_t parts_ = 0;
};

struct Kernel {
  std::string_view name;
  std::function<void(const Op&, Call&)> run;
  /// The kernel reads inputs of any stored type, so a shadow need not widen them first.
  bool any_storage = false;
};

/// Kernels throw Error for invalid inputs and Unsupported for what they lack.
template <class T>
Kernel kernel(void (*run)(const T&, Call&), bool any_storage = false) {
  return {T::kName, [run](const Op& op, Call& call) { run(*op.get_if<T>(), call); }, any_storage};
}

/// One of these at namespace scope adds a family's kernels to the registry.
struct Kernels {
  Kernels(std::initializer_list<Kernel> kernels);
};

}  // namespace nodediff::cpu
