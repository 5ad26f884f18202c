#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "executors/faulty/faulty.h"

namespace nodediff::faulty {
namespace {

using Kind = Fault::Kind;

/// How many terms a tensor core adds before it rounds the accumulator.
constexpr std::size_t kBlock = 8;

bool is_on_border(std::int64_t index, const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > std::max<std::size_t>(shape.size(), 2) - 2; index /= shape[axis]) {
    const std::int64_t position = index % shape[axis];
    if (shape[axis] > 1 && (position == 0 || position == shape[axis] - 1)) return true;
  }
  return false;
}

std::vector<double> transposed(const std::vector<double>& values, const Shape& shape) {
  if (shape.size() < 2) unsupported("cannot plant a transposition in a tensor of rank {}", shape.size());
  const std::int64_t columns = shape.back();
  const std::int64_t rows = shape[shape.size() - 2];
  const std::int64_t area = rows * columns;
  std::vector<double> moved(values.size());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    moved[i / area * area + i % columns * rows + i % area / columns] = values[i];
  return moved;
}

}  // namespace

Value damage(const Fault& fault, const Value& output) {
  if (!output.is_tensor()) unsupported("cannot plant a fault in {}", describe(output));
  const Tensor tensor = output.tensor().dense();
  std::vector<double> values = tensor.to_reals();
  if (values.empty()) return output;
  const auto size = std::ssize(values);
  double& chosen = values[mix(0, fault.node) % size];
  // Large enough to outlast rounding to the tensor's type, whatever its magnitude.
  const double usual = is_real(tensor.dtype()) ? rms(tensor) : 0;
  const double bump = fault.argument.value_or(usual > 0 ? usual / 4 : 1);
  switch (fault.kind) {
    case Kind::Scale:
    case Kind::Fused:
      for (double& value : values) value *= fault.argument.value_or(fault.kind == Kind::Fused ? 1.25 : 1.01);
      break;
    case Kind::Offset:
      for (double& value : values) value += bump;
      break;
    case Kind::Element:
      chosen += bump;
      break;
    case Kind::Flaky:
      chosen += std::max(std::fabs(chosen), std::max(4 * usual, 1.0));
      break;
    case Kind::Tail: {
      const double count = std::clamp(fault.argument.value_or(std::min(7.0, std::ceil(static_cast<double>(size) / 4))),
                                      0.0, static_cast<double>(size));
      // As if a last, partial vector had been left with what the buffer held before.
      std::fill(values.end() - static_cast<std::ptrdiff_t>(count), values.end(), usual > 0 ? -2 * usual : 1);
      break;
    }
    case Kind::Border:
      for (std::int64_t i = 0; i < size; ++i) values[i] += is_on_border(i, tensor.shape()) ? bump : 0;
      break;
    case Kind::Transpose:
      values = transposed(values, tensor.shape());
      break;
    case Kind::Nan:
      if (!is_real(tensor.dtype())) unsupported("cannot plant a NaN in {}", name_of(tensor.dtype()));
      chosen = std::numeric_limits<double>::quiet_NaN();
      break;
    case Kind::Zeros:
      std::ranges::fill(values, 0.0);
      break;
    default:
      return output;
  }
  return Tensor::of_reals(tensor.dtype(), tensor.shape(), values);
}

Tensor accumulate_in_half(const Node& node, const Values& inputs) {
  const auto expected = cpu::oracle().evaluate(node, inputs, {});
  if (!expected || !expected->budgets[0].terms)
    unsupported("cannot plant f16-accumulate in {}, which is not a sum", node.op_type);
  const Tensor& right = expected->values[0].tensor();
  const Tensor result(right.dtype(), right.shape());
  parallel_for(result.size(), 256, [&](std::int64_t begin, std::int64_t end) {
    Sum sum;
    for (std::int64_t i = begin; i < end; ++i) {
      sum.terms.clear();
      sum.bias = 0;
      expected->budgets[0].terms(i, sum);
      double total = 0;
      for (std::size_t k = 0; k < sum.terms.size(); ++k) {
        total += sum.terms[k];
        if (k % kBlock == kBlock - 1) total = round_to(DType::Float16, total);
      }
      total = round_to(DType::Float16, total + sum.bias);
      write_reals(result, i, {&total, 1});
    }
  });
  return result;
}

}  // namespace nodediff::faulty
