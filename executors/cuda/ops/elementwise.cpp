#include "engine/ir/ops/cast.h"
#include "engine/ir/ops/quantize.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/arguments.h"

namespace nodediff::cuda {
namespace {

void unary(const op::Unary& op, Call& call) {
  using enum op::Unary::Kind;
  const bool takes_integers =
      op.kind == Abs || op.kind == Neg || op.kind == Sign || op.kind == Relu || op.kind == Not || op.kind == BitwiseNot;
  const Ref x = takes_integers ? number_input(call, 0) : float_input(call, 0);
  call.launch(Unary{op.kind, static_cast<float>(op.alpha), static_cast<float>(op.beta), x, call.output()});
}

void binary(const op::Binary& op, Call& call) {
  call.launch(Binary{op.kind, number_input(call, 0), number_input(call, 1), call.output(), broadcast_walk(call, 0, 2)});
}

void variadic(const op::Variadic& op, Call& call) {
  if (call.size() == 1) return call.pass_on();
  const bool adds = op.kind == op::Variadic::Kind::Sum || op.kind == op::Variadic::Kind::Mean;
  const Shape& shape = call.output_shape();
  Ref so_far = adds ? float_input(call, 0) : number_input(call, 0);
  Shape strides = broadcast_strides(call.shape(0), shape);
  const Ref partial = adds && call.size() > 2 ? call.scratch(DType::Float32, shape) : call.output();
  for (std::size_t k = 1; k < call.size(); ++k) {
    const bool last = k + 1 == call.size();
    const Walk walk = make_walk(shape, strides, broadcast_strides(call.shape(k), shape));
    const float divisor = last && op.kind == op::Variadic::Kind::Mean ? static_cast<float>(call.size()) : 1;
    call.launch(Accumulate{op.kind, so_far, call.input(k), last ? call.output() : partial, walk, divisor});
    so_far = partial;
    strides = dense_strides(shape);
  }
}

void clip(const op::Clip& /*op*/, Call& call) {
  const Clip kernel{number_input(call, 0), number_input(call, 1), number_input(call, 2), call.output()};
  if (!kernel.x.is_float() && (kernel.low.is_float() || kernel.high.is_float())) {
    unsupported("there is no device kernel for real bounds on integers");
  }
  call.launch(kernel);
}

void where(const op::Where& /*op*/, Call& call) {
  call.launch(Select{call.input(0), call.input(1), call.input(2), call.output(), broadcast_walk(call, 0, 3)});
}

void dropout(const op::Dropout& /*op*/, Call& call) {
  if (op::Dropout::drops(call)) unsupported("there is no device kernel for Dropout in training");
  call.pass_on();
  if (call.output(1)) {
    const Ref one = call.constant(Tensor::of_integers(call.output_dtype(1), {}, {1}));
    call.launch(Copy{one, call.output(1), make_walk({call.output_size()}, {0}, {1})});
  }
}

void cast(const op::Cast& /*op*/, Call& call) {
  if (call.dtype(0) == call.output_dtype()) return call.pass_on();
  for (const DType dtype : {call.dtype(0), call.output_dtype()}) {
    if (!is_float(dtype) && !is_whole(dtype) && dtype != DType::Float64) {
      unsupported("there is no device kernel that casts {}", name_of(dtype));
    }
  }
  call.launch(Cast{call.input(0), call.output()});
}

/// Either way between a real type and an integer one.
void change_scale(const op::Granularity& granularity, DType real, DType whole, Call& call) {
  if (!is_float(real) || !is_integer(whole) || bits_of(whole) > 32) {
    unsupported("there is no device kernel between {} and {}", name_of(real), name_of(whole));
  }
  const bool single = call.tensor(1).size() == 1;
  const Lines axis = single ? Lines{} : lines_of(call.shape(0), call.rank(0) == 1 ? 0 : granularity.axis);
  call.launch(Quantize{call.input(0), float_input(call, 1), call.input(2), call.output(), axis,
                       single ? 0 : granularity.block_size, lowest_of(whole), highest_of(whole)});
}

void quantize(const op::Quantize& op, Call& call) {
  change_scale(op.granularity, call.dtype(0), call.output_dtype(), call);
}

void dequantize(const op::Dequantize& op, Call& call) {
  change_scale(op.granularity, call.output_dtype(), call.dtype(0), call);
}

const Operators kOperators{implement(unary), implement(binary),   implement(variadic),
                           implement(clip),  implement(where),    implement(dropout),
                           implement(cast),  implement(quantize), implement(dequantize)};

}  // namespace
}  // namespace nodediff::cuda
