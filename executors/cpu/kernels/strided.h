#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/evaluate/chunks.h"

// How kernels walk tensors: through strides, and in rows.

namespace nodediff::cpu {

using Reals = std::vector<double>;
using Integers = std::vector<std::int64_t>;

/// The elements of a dense tensor in another order, which may repeat or skip some. Positions count that order.
class Strided {
 public:
  /// The caller vouches that the strides stay inside the tensor.
  Strided(Tensor tensor, const Shape& shape, const Shape& strides, std::int64_t offset = 0);
  static Strided broadcast(const Tensor& tensor, const Shape& to);

  /// These convert as `read_reals` and its kin do.
  void read(std::int64_t begin, std::span<double> to) const;
  void read(std::int64_t begin, std::span<std::int64_t> to) const;
  void write(std::int64_t begin, std::span<const double> from) const;
  void write(std::int64_t begin, std::span<const std::int64_t> from) const;
  /// Integers that are ordered as the elements are. Both zeros are equal, and NaN is kNanKey, the largest.
  void read_keys(std::int64_t begin, std::span<std::int64_t> to) const;
  static constexpr std::int64_t kNanKey = INT64_MAX;

  /// As many of a float32 tensor's as the buffer holds: where they lie if they are in order, or else in the buffer.
  const float* floats(std::int64_t begin, std::span<float> buffer) const;

  /// Moves stored elements unchanged.
  void read_bytes(std::int64_t begin, std::int64_t count, std::byte* to) const;
  void write_bytes(std::int64_t begin, std::int64_t count, const std::byte* from) const;
  /// The same for all elements, in parallel, to or from a dense tensor of as many.
  void copy_to(const Tensor& to) const;
  void copy_from(const Tensor& from) const;

 private:
  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  bool contiguous() const { return axes_.size() == 1 && (axes_[0].stride == 1 || axes_[0].extent == 1); }
  template <class Use>
  void for_runs(std::int64_t begin, std::int64_t count, const Use& use) const;
  Tensor gathered(std::int64_t begin, std::int64_t count) const;

  Tensor tensor_;
  /// Innermost first, and merged wherever two axes walk as one.
  std::vector<Axis> axes_;
  std::int64_t offset_;
};

/// Splits a shape into rows that run along some of its axes, one row per position on the others.
class Rows {
 public:
  /// `axes` are counted from the front and ascend.
  Rows(Shape shape, const std::vector<std::int64_t>& axes);
  /// Along one axis, which may be negative, or along it and all later ones.
  static Rows along(const Shape& shape, std::int64_t axis, bool and_later = false);

  std::int64_t count() const { return count_; }
  std::int64_t length() const { return length_; }
  /// A tensor that broadcasts to the shape, row after row.
  Strided of(const Tensor& tensor) const;

  /// Where the element at a row-major index of the shape lies when the rows are read one after another.
  std::int64_t place_of(std::int64_t index) const;

  /// Calls `body(first, end)` for ranges of rows, on any threads.
  template <class Body>
  void for_ranges(const Body& body) const {
    parallel_for(count_, 16 * kChunk / std::max<std::int64_t>(length_, 16), body);
  }
  /// Calls `body(row, buffers...)` for each row, on any threads, with a vector of a row's length for each T.
  template <class... T, class Body>
  void for_each(const Body& body) const {
    for_ranges([&](std::int64_t first, std::int64_t end) {
      [&](std::vector<T>... buffers) {
        for (std::int64_t row = first; row < end; ++row) body(row, buffers...);
      }(std::vector<T>(length_)...);
    });
  }

 private:
  Shape shape_;
  std::vector<std::int64_t> order_;
  std::int64_t count_ = 1;
  std::int64_t length_ = 1;
};

/// Fills `to` with blocks of `bytes` bytes: block i is block positions[i] of `from`.
void copy_blocks(const std::byte* from, std::span<const std::int64_t> positions, std::size_t bytes, std::byte* to);

/// The slices of a dense tensor at these positions along an axis, which the caller has checked.
Tensor take(const Tensor& tensor, std::int64_t axis, std::span<const std::int64_t> positions);

}  // namespace nodediff::cpu
