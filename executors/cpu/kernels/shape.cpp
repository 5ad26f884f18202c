#include "engine/ir/ops/shape.h"

#include <cmath>

#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {
namespace {

void shape_of(const op::ShapeOf& op, Call& call) { write_integers(call.output(), 0, op.extents(call.shape(0))); }

void size(const op::Size& /*op*/, Call& call) { call.output().span<std::int64_t>()[0] = call.tensor(0).size(); }

template <class T>
void reshape(const T& /*op*/, Call& call) {
  call.set(0, call.tensor(0).reshaped(call.output_shape()));
}

void constant_of_shape(const op::ConstantOfShape& op, Call& call) {
  const Tensor& y = call.output();
  Strided::broadcast(convert(op.value.dense(), y.dtype()).reshaped({}), y.shape()).copy_to(y);
}

void range(const op::Range& /*op*/, Call& call) {
  if (!is_real(call.dtype(0))) {
    std::int64_t next = call.integer(0);
    const std::int64_t delta = call.integer(2);
    for (std::int64_t& value : call.integer_output()) {
      value = next;
      __builtin_add_overflow(next, delta, &next);
    }
    return;
  }
  const double start = call.real(0);
  const double delta = call.real(2);
  std::int64_t index = 0;
  const std::span<double> values = call.real_output();
  for (double& value : values) value = start + static_cast<double>(index++) * delta;
  const double reach = std::max(std::fabs(start), std::fabs(call.real(1)));
  if (start == std::trunc(start) && delta == std::trunc(delta) && reach * unit_of(call.dtype(0)) <= 1) {
    call.budget() = {};
    return;
  }
  // The definition adds delta again and again, and the roundings of equal terms line up.
  const std::span<double> scales = call.scales();
  for (std::size_t i = 0; i < values.size(); ++i)
    scales[i] = std::max(std::fabs(start), std::fabs(values[i])) * (1 + static_cast<double>(i) / kSigmas);
}

void eye_like(const op::EyeLike& op, Call& call) {
  const Shape& shape = call.output_shape();
  const std::span<std::int64_t> values = call.integer_output();
  if (values.empty() || op.diagonal >= shape[1] || op.diagonal <= -shape[0]) return;
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    const std::int64_t column = row + op.diagonal;
    if (column >= 0 && column < shape[1]) values[row * shape[1] + column] = 1;
  }
}

const Kernels kKernels{kernel(shape_of, true),       kernel(size, true),
                       kernel(reshape<op::Reshape>), kernel(reshape<op::Flatten>),
                       kernel(reshape<op::Squeeze>), kernel(reshape<op::Unsqueeze>),
                       kernel(constant_of_shape),    kernel(range),
                       kernel(eye_like, true)};

}  // namespace
}  // namespace nodediff::cpu
