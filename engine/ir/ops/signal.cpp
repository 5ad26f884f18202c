#include "engine/ir/ops/signal.h"

#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

void require_signal(const Operands& in) {
  require(in.shape(0).back() == 1 || in.shape(0).back() == 2, "the last axis of signal {} must have extent 1 or 2",
          to_string(in.shape(0)));
}

}  // namespace

std::int64_t Dft::axis(const Operands& in) {
  const std::int64_t axis = resolve_axis(in.has(2) ? in.integer(2) : -2, in.rank(0));
  require(axis < in.rank(0) - 1, "the last axis holds real and imaginary parts, so it cannot be transformed");
  return axis;
}

std::int64_t Dft::length(const Operands& in) const {
  const std::int64_t extent = in.shape(0)[axis(in)];
  const std::int64_t length = in.has(1) ? in.integer(1) : inverse && onesided ? 2 * (extent - 1) : extent;
  require(length > 0, "the length {} is not positive", length);
  return length;
}

TensorTypes Dft::infer(const Operands& in) const {
  require_rank(in, 0, 2);
  require_signal(in);
  Shape shape = in.shape(0);
  shape[axis(in)] = onesided && !inverse ? length(in) / 2 + 1 : length(in);
  shape.back() = onesided && inverse ? 1 : 2;
  return {{in.dtype(0), shape}};
}

std::int64_t Stft::frame_length(const Operands& in) {
  const std::int64_t length = in.has(3) ? in.integer(3) : in.has(2) ? in.tensor(2).size() : in.shape(0)[1];
  require(length > 0 && length <= in.shape(0)[1], "a frame of {} does not fit a signal of {}", length, in.shape(0)[1]);
  require(!in.has(2) || in.tensor(2).size() == length, "the window must have the frame's length, {}", length);
  return length;
}

TensorTypes Stft::infer(const Operands& in) const {
  require_rank(in, 0, 2, 3);
  if (in.rank(0) == 3) require_signal(in);
  require(in.integer(1) > 0, "the frame step {} is not positive", in.integer(1));
  const std::int64_t length = frame_length(in);
  const std::int64_t frames = (in.shape(0)[1] - length) / in.integer(1) + 1;
  return {{in.dtype(0), {in.shape(0)[0], frames, onesided ? length / 2 + 1 : length, 2}}};
}

}  // namespace nodediff::op
