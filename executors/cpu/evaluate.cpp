#include "executors/cpu/evaluate.h"

#include <cmath>
#include <map>
#include <utility>

#include "engine/evaluate/walk.h"
#include "engine/ir/elements.h"
#include "engine/ir/ops/basic.h"
#include "engine/platform/memory.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

std::map<std::string_view, Kernel>& registry() {
  static std::map<std::string_view, Kernel> kernels;
  return kernels;
}

bool holds_unrounded_codes(const Value& value, const Rounding& rounding) {
  return rounding.clipping && value.is_tensor() && is_integer(value.tensor().declared()) &&
         is_real(value.tensor().dtype());
}

/// Moves codes as real numbers, so that they stay unrounded and beyond their range.
Expected move_unrounded(const Op& op, std::span<const Value> inputs, std::size_t output_count, const Rounding& rounding,
                        const Node* node) {
  const DType codes = inputs[0].tensor().declared();
  Values reals(inputs.begin(), inputs.end());
  for (Value& input : reals) {
    if (input.is_tensor() && input.tensor().declared() == codes)
      input = convert(input.tensor(), DType::Float64).declared_as(DType::Float64);
  }
  Expected expected = evaluate(op, reals, output_count, rounding, node);
  for (Value& output : expected.values) {
    if (output.is_tensor() && output.dtype() == DType::Float64) output = output.tensor().declared_as(codes);
  }
  return expected;
}

Tensor carry_tensor(const Tensor& tensor, const Rounding& rounding) {
  Tensor source = tensor.dense();
  // For a kernel that cannot take them so.
  if (holds_unrounded_codes(tensor, rounding)) {
    std::vector<double> codes = source.to_reals();
    for (double& code : codes) code = std::nearbyint(code);
    source = Tensor::of_reals(tensor.declared(), tensor.shape(), codes);
  }
  return convert(source, storage_of(tensor.declared(), rounding)).declared_as(tensor.declared());
}

/// The format that a product inside a node may round its factors to is the node's.
void round_factors(Values& operands, const Rounding& rounding) {
  const NodeArithmetic& arithmetic = rounding.arithmetic;
  const bool biased = arithmetic.direction == Direction::TowardZero;
  if (arithmetic.operands == NodeArithmetic::Rounds::Nothing || (rounding.stretch == 0 && !biased)) return;
  for (Value& factor : std::span(operands).first(std::min<std::size_t>(operands.size(), 2))) {
    if (factor.is_tensor() && is_real(factor.dtype()))
      factor = rounded(factor.tensor(), arithmetic.format, arithmetic.direction, std::max(rounding.stretch, 1.0));
  }
}

/// Adds a shadow's noise, and stores the results of a node's parts in its narrow format.
void round_results(const Op& op, Expected& expected, const Rounding& rounding) {
  const NodeArithmetic& arithmetic = rounding.arithmetic;
  for (std::size_t output = 0; output < expected.values.size(); ++output) {
    Value& value = expected.values[output];
    Budget& budget = expected.budgets[output];
    if (!value.is_tensor() || !is_real(value.dtype()) || budget.composite || !budget.has_scale()) continue;
    const DType dtype = value.tensor().declared();
    if (op.traits().product && (is_half(dtype) || arithmetic.format > Format::Float32 ||
                                (rounding.inner && arithmetic.has(Formula::Truncating))))
      budget.accumulator = Accumulator::TensorCore;
    if (rounding.shadow) {
      Budget noise = budget;
      if (!rounding.approximates && std::exchange(noise.floor, 0) != 0) noise.relative = std::max(noise.relative, 1.0);
      const bool narrow_sum = rounding.inner && budget.terms && arithmetic.has(Formula::HalfAccumulator);
      const double unit = narrow_sum ? roundoff_of(std::max(format_of(dtype), Format::Float16)) : unit_of(dtype);
      add_noise(value.tensor(), noise, unit * rounding.gain, mix(rounding.seed, output));
    }
    const Format format = arithmetic.format_of_result(dtype);
    if (rounding.inner && rounding.stretch != 0 && format > Format::Float32)
      value = rounded(value.tensor(), format, Direction::ToEven, rounding.stretch);
  }
}

std::string place_of(const Node* node) {
  return node != nullptr ? text("node '{}' ({}): ", node->name, node->op_type) : "";
}

}  // namespace

Kernels::Kernels(std::initializer_list<Kernel> kernels) {
  for (const Kernel& kernel : kernels) registry().emplace(kernel.name, kernel);
}

bool has_kernel(std::string_view op_name) { return registry().contains(op_name); }

DType storage_of(DType declared, const Rounding& rounding) {
  const bool carried = is_half(declared) || declared == DType::Float32;
  return carried && rounding.carrier != DType::Undefined ? rounding.carrier : declared;
}

Value carry(const Value& value, const Rounding& rounding) {
  if (value.is_tensor()) return carry_tensor(value.tensor(), rounding);
  if (value.kind() != Value::Kind::Sequence) return value;
  std::vector<Tensor> items;
  for (const Tensor& item : value.items()) items.push_back(carry_tensor(item, rounding));
  return Value::sequence(value.dtype(), std::move(items));
}

Expected evaluate(const Op& op, std::span<const Value> inputs, std::size_t output_count, const Rounding& rounding,
                  const Node* node) try {
  if (const auto* opaque = op.get_if<op::Opaque>()) throw Unsupported(opaque->reason);
  const auto found = registry().find(op.name());
  if (found == registry().end()) unsupported("the reference has no kernel for {}", op.name());
  const Kernel& kernel = found->second;
  if (op.traits().moves && !inputs.empty() && holds_unrounded_codes(inputs[0], rounding))
    return move_unrounded(op, inputs, output_count, rounding, node);
  Values carried;
  carried.reserve(inputs.size());
  for (const Value& input : inputs) carried.push_back(kernel.any_storage ? input.dense() : carry(input, rounding));
  if (rounding.inner && op.traits().product) round_factors(carried, rounding);
  Call call(carried, output_count, op, rounding, node);
  kernel.run(op, call);
  Expected expected = call.finish();
  round_results(op, expected, rounding);
  return expected;
} catch (const OutOfMemory& error) {
  throw OutOfMemory(place_of(node) + error.what());
} catch (const MachineTrouble& error) {
  throw MachineTrouble(place_of(node) + error.what());
} catch (const std::bad_alloc&) {
  throw OutOfMemory(place_of(node) + "the machine is out of memory");
}

Values evaluate(const Window& window, std::span<const Value> inputs, std::span<const Value> constants,
                const Rounding& rounding, bool as_parts) {
  const Graph& graph = *window.graph;
  require(inputs.size() == window.inputs.size(), "graph '{}' takes {}, not {}", graph.name,
          counted(std::ssize(window.inputs), "input"), inputs.size());
  Edges given = edges_with(window.inputs, inputs);
  given.merge(edges_with(window.constants, constants));
  Rounding local = rounding;
  return walk(graph, window.nodes, std::move(given), window.outputs, [&](NodeId id, const Values& operands) {
    const Node& node = graph.nodes[id];
    local.seed = mix(rounding.seed, id);
    try {
      return evaluate(node.op, operands, node.outputs.size(), local, as_parts && node.bodies.empty() ? nullptr : &node)
          .values;
    } catch (const MachineTrouble&) {
      throw;
    } catch (const Error& error) {
      throw Error(place_of(&node) + error.what());
    }
  });
}

}  // namespace nodediff::cpu
