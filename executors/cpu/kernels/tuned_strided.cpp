#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "engine/ir/shapes.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {
namespace {

/// Calls `use` with the width as a constant where it is a common one, so that each copy becomes one move.
template <class Use>
void with_width(std::size_t width, const Use& use) {
  switch (width) {
    case 1:
      return use(std::integral_constant<std::int64_t, 1>());
    case 2:
      return use(std::integral_constant<std::int64_t, 2>());
    case 4:
      return use(std::integral_constant<std::int64_t, 4>());
    case 8:
      return use(std::integral_constant<std::int64_t, 8>());
    default:
      return use(static_cast<std::int64_t>(width));
  }
}

void copy_run(std::byte* to, std::int64_t to_stride, const std::byte* from, std::int64_t from_stride,
              std::int64_t count, std::size_t bytes) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, count * bytes);
    return;
  }
  if (to_stride == 1 && from_stride == 0 && count > 16) {
    std::memcpy(to, from, bytes);
    for (std::int64_t done = 1; done < count; done *= 2)
      std::memcpy(to + done * bytes, to, std::min(done, count - done) * bytes);
    return;
  }
  with_width(bytes, [=](auto width) {
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_stride * width, from + i * from_stride * width, width);
  });
}

NODEDIFF_VECTORISED void fill_run(double value, std::int64_t count, double* to) { std::fill_n(to, count, value); }

NODEDIFF_VECTORISED void fill_run(float value, std::int64_t count, float* to) { std::fill_n(to, count, value); }

NODEDIFF_VECTORISED void widen_run(const float* from, std::int64_t stride, std::int64_t count, double* to) {
  if (stride == 1) {
    std::copy_n(from, count, to);
  } else {
    for (std::int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

/// 0 on the axes along which the shape repeats.
Shape broadcast_strides(const Shape& shape, std::size_t rank) {
  Shape strides = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

}  // namespace

Strided::Strided(Tensor tensor, const Shape& shape, const Shape& strides, std::int64_t offset)
    : tensor_(std::move(tensor)), offset_(offset) {
  const bool empty = std::ranges::count(shape, 0) != 0;
  for (std::size_t axis = empty ? 0 : shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!axes_.empty() && strides[axis] == axes_.back().extent * axes_.back().stride) {
      axes_.back().extent *= shape[axis];
    } else {
      axes_.push_back({shape[axis], strides[axis]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

Strided Strided::broadcast(const Tensor& tensor, const Shape& to) {
  return {tensor, to, broadcast_strides(tensor.shape(), to.size())};
}

/// Calls `use(done, offset, length)` for each run along the innermost axis.
template <class Use>
void Strided::for_runs(std::int64_t begin, std::int64_t count, const Use& use) const {
  if (count == 0) return;
  std::array<std::int64_t, kMaxRank> position;
  std::int64_t offset = offset_;
  for (std::size_t axis = 0; axis < axes_.size(); begin /= axes_[axis++].extent) {
    position[axis] = begin % axes_[axis].extent;
    offset += position[axis] * axes_[axis].stride;
  }
  for (std::int64_t done = 0;;) {
    const std::int64_t length = std::min(count - done, axes_[0].extent - position[0]);
    use(done, offset, length);
    done += length;
    if (done == count) return;
    std::size_t axis = 0;
    do {
      offset -= position[axis] * axes_[axis].stride;
      position[axis++] = 0;
    } while (position[axis] + 1 == axes_[axis].extent);
    ++position[axis];
    offset += axes_[axis].stride;
  }
}

void Strided::read_bytes(std::int64_t begin, std::int64_t count, std::byte* to) const {
  const std::size_t width = width_of(tensor_.dtype());
  const std::byte* from = tensor_.bytes();
  for_runs(begin, count, [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
    copy_run(to + done * width, 1, from + offset * width, axes_[0].stride, length, width);
  });
}

void Strided::write_bytes(std::int64_t begin, std::int64_t count, const std::byte* from) const {
  const std::size_t width = width_of(tensor_.dtype());
  std::byte* to = tensor_.bytes();
  for_runs(begin, count, [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
    copy_run(to + offset * width, axes_[0].stride, from + done * width, 1, length, width);
  });
}

void Strided::copy_to(const Tensor& to) const {
  parallel_for(to.size(), 64 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    read_bytes(begin, end - begin, to.bytes() + begin * width_of(to.dtype()));
  });
}

void Strided::copy_from(const Tensor& from) const {
  parallel_for(from.size(), 64 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    write_bytes(begin, end - begin, from.bytes() + begin * width_of(from.dtype()));
  });
}

Tensor Strided::gathered(std::int64_t begin, std::int64_t count) const {
  Tensor part(tensor_.dtype(), {count});
  read_bytes(begin, count, part.bytes());
  return part;
}

void Strided::read(std::int64_t begin, std::span<double> to) const {
  if (to.empty()) return;
  if (contiguous()) return read_reals(tensor_, offset_ + begin, to);
  if (axes_[0].stride == 0) {
    return for_runs(begin, std::ssize(to), [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
      fill_run(real_at(tensor_, offset), length, to.data() + done);
    });
  }
  if (tensor_.dtype() == DType::Float64)
    return read_bytes(begin, std::ssize(to), reinterpret_cast<std::byte*>(to.data()));
  if (tensor_.dtype() != DType::Float32) return read_reals(gathered(begin, std::ssize(to)), 0, to);
  const float* from = tensor_.span<const float>().data();
  for_runs(begin, std::ssize(to), [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
    widen_run(from + offset, axes_[0].stride, length, to.data() + done);
  });
}

const float* Strided::floats(std::int64_t begin, std::span<float> buffer) const {
  const float* from = tensor_.span<const float>().data();
  if (contiguous()) return from + offset_ + begin;
  if (axes_[0].stride == 0) {
    for_runs(begin, std::ssize(buffer), [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
      fill_run(from[offset], length, buffer.data() + done);
    });
  } else {
    read_bytes(begin, std::ssize(buffer), reinterpret_cast<std::byte*>(buffer.data()));
  }
  return buffer.data();
}

void Strided::read(std::int64_t begin, std::span<std::int64_t> to) const {
  if (to.empty()) return;
  if (contiguous()) return read_integers(tensor_, offset_ + begin, to);
  read_integers(gathered(begin, std::ssize(to)), 0, to);
}

void Strided::write(std::int64_t begin, std::span<const double> from) const {
  if (from.empty()) return;
  if (contiguous()) return write_reals(tensor_, offset_ + begin, from);
  const Tensor part(tensor_.dtype(), {std::ssize(from)});
  write_reals(part, 0, from);
  write_bytes(begin, part.size(), part.bytes());
}

void Strided::write(std::int64_t begin, std::span<const std::int64_t> from) const {
  if (from.empty()) return;
  if (contiguous()) return write_integers(tensor_, offset_ + begin, from);
  const Tensor part(tensor_.dtype(), {std::ssize(from)});
  write_integers(part, 0, from);
  write_bytes(begin, part.size(), part.bytes());
}

void Strided::read_keys(std::int64_t begin, std::span<std::int64_t> to) const {
  if (!is_real(tensor_.dtype())) {
    read(begin, to);
    if (tensor_.dtype() != DType::UInt64) return;
    for (std::int64_t& key : to) key ^= INT64_MIN;
    return;
  }
  std::array<double, kChunk> reals;
  for (std::size_t done = 0; done < to.size(); done += kChunk) {
    const std::size_t count = std::min<std::size_t>(kChunk, to.size() - done);
    read(begin + static_cast<std::int64_t>(done), {reals.data(), count});
    for (std::size_t i = 0; i < count; ++i) {
      const auto magnitude = std::bit_cast<std::int64_t>(std::fabs(reals[i]));
      to[done + i] = std::isnan(reals[i]) ? kNanKey : reals[i] < 0 ? -magnitude : magnitude;
    }
  }
}

Rows::Rows(Shape shape, const std::vector<std::int64_t>& axes) : shape_(std::move(shape)) {
  for (std::int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
    const bool in_row = std::ranges::binary_search(axes, axis);
    (in_row ? length_ : count_) *= shape_[axis];
    if (!in_row) order_.push_back(axis);
  }
  for (const std::int64_t axis : axes) order_.push_back(axis);
}

Rows Rows::along(const Shape& shape, std::int64_t axis, bool and_later) {
  std::vector<std::int64_t> axes{resolve_axis(axis, std::ssize(shape))};
  while (and_later && axes.back() + 1 < std::ssize(shape)) axes.push_back(axes.back() + 1);
  return {shape, axes};
}

std::int64_t Rows::place_of(std::int64_t index) const {
  std::int64_t place = 0;
  for (const std::int64_t axis : order_)
    place = place * shape_[axis] + index / extent_of(shape_, axis + 1, std::ssize(shape_)) % shape_[axis];
  return place;
}

Strided Rows::of(const Tensor& tensor) const {
  const Shape source = broadcast_strides(tensor.shape(), shape_.size());
  Shape shape;
  Shape strides;
  for (const std::int64_t axis : order_) {
    shape.push_back(shape_[axis]);
    strides.push_back(source[axis]);
  }
  return {tensor, shape, strides};
}

void copy_blocks(const std::byte* from, std::span<const std::int64_t> positions, std::size_t bytes, std::byte* to) {
  if (bytes == 0) return;
  with_width(bytes, [=](auto width) {
    for (std::size_t i = 0; i < positions.size(); ++i) std::memcpy(to + i * width, from + positions[i] * width, width);
  });
}

Tensor take(const Tensor& tensor, std::int64_t axis, std::span<const std::int64_t> positions) {
  Shape shape = tensor.shape();
  const std::int64_t count = shape[axis] = std::ssize(positions);
  const Tensor result = Tensor(tensor.dtype(), shape).declared_as(tensor.declared());
  if (result.size() == 0) return result;
  const std::int64_t inner = extent_of(shape, axis + 1, tensor.rank());
  const std::size_t block = inner * width_of(tensor.dtype());
  parallel_for(result.size() / inner, 64 * kChunk / inner, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t outer = begin / count; begin < end; ++outer) {
      const std::int64_t length = std::min(end, (outer + 1) * count) - begin;
      copy_blocks(tensor.bytes() + outer * tensor.shape()[axis] * block,
                  positions.subspan(begin - outer * count, length), block, result.bytes() + begin * block);
      begin += length;
    }
  });
  return result;
}

}  // namespace nodediff::cpu
