#include "engine/ir/ops/blocks.h"

#include "engine/ir/elements.h"
#include "engine/ir/shapes.h"
#include "engine/support/parallel.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

/// An axis of extent 1 serves every position. Each element holds `packing` codes of the last axis, lowest bits first.
double element_at(const Tensor& tensor, const Shape& position, std::int64_t packing) {
  std::int64_t index = 0;
  for (std::int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t extent = tensor.shape()[axis];
    index = index * extent + (extent == 1 ? 0 : position[axis] / (axis + 1 == tensor.rank() ? packing : 1));
  }
  if (packing == 1) return real_at(tensor, index);
  const std::int64_t bits = 8 / packing;
  return (tensor.span<const std::uint8_t>()[index] >> (position.back() % packing * bits)) & ((1U << bits) - 1);
}

void block_gather(const op::BlockGather& op, Call& call) {
  const Tensor& codes = call.tensor(0);
  const std::int64_t gathered = resolve_axis(op.gather_axis, codes.rank());
  const std::int64_t blocked = resolve_axis(op.block_axis, codes.rank());
  const std::int64_t packing = op.codes_per_element(call);
  const std::int64_t extent = codes.shape()[gathered];
  const double usual_zero = codes.dtype() == DType::UInt8 ? 1 << (op.bits - 1) : 0;
  const auto indices = call.integers(1);
  // The result, with one axis for all the indices.
  Shape shape = codes.shape();
  shape.back() *= packing;
  shape[gathered] = std::ssize(indices);
  const std::span<double> y = call.real_output();
  parallel_for(std::ssize(y), kChunk, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      Shape position = unravel(i, shape);
      const std::int64_t index = indices[position[gathered]];
      if (index < -extent || index >= extent) continue;
      position[gathered] = index < 0 ? index + extent : index;
      const double code = element_at(codes, position, packing);
      position[blocked] = op.block_size == 0 ? 0 : position[blocked] / op.block_size;
      const double zero = call.has(3) ? element_at(call.tensor(3), position, packing) : usual_zero;
      y[i] = (code - zero) * element_at(call.tensor(2), position, 1);
    }
  });
}

const Kernels kKernels{kernel(block_gather, true)};

}  // namespace
}  // namespace nodediff::cpu
