#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "engine/ir/elements.h"
#include "engine/support/parallel.h"

// Loops over the elements of numeric tensors, a chunk at a time, so that no tensor is widened as a whole.

namespace nodediff {

inline bool is_numeric(DType dtype) { return is_real(dtype) || is_integer(dtype) || dtype == DType::Bool; }

/// Reads a dense tensor's elements from `begin` on as float, double or std::int64_t. No tensor gives zeros.
template <class T>
void read_chunk(const Tensor& tensor, std::int64_t begin, std::span<T> to) {
  if (!tensor) {
    std::ranges::fill(to, T{0});
  } else if constexpr (std::is_same_v<T, double>) {
    read_reals(tensor, begin, to);
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    read_integers(tensor, begin, to);
  } else {
    read_floats(tensor, begin, to);
  }
}

/// Calls `body(begin, count)` for consecutive chunks of at most kChunk elements, on any threads.
template <class Body>
void for_chunks(std::int64_t size, const Body& body) {
  parallel_for(size, 16 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += kChunk) body(begin, static_cast<std::size_t>(std::min(kChunk, end - begin)));
  });
}

/// Fills `to` with the chunks of a dense tensor, as `change(begin, values)` leaves them, on any threads.
template <class T = double, class Change>
void map_chunks(const Tensor& from, const Tensor& to, const Change& change) {
  for_chunks(to.size(), [&](std::int64_t begin, std::size_t count) {
    std::array<T, kChunk> buffer;
    const std::span values(buffer.data(), count);
    read_chunk(from, begin, values);
    change(begin, values);
    if constexpr (std::is_same_v<T, double>) {
      write_reals(to, begin, values);
    } else {
      write_integers(to, begin, values);
    }
  });
}

/// Calls `visit(index, element, others...)` in order, with the elements of dense tensors of one size as reals.
template <class Visit, class... Others>
void for_elements(const Visit& visit, const Tensor& tensor, const Others&... others) {
  std::array<std::array<double, kChunk>, 1 + sizeof...(others)> buffers;
  for (std::int64_t begin = 0; begin < tensor.size(); begin += kChunk) {
    const std::int64_t count = std::min(kChunk, tensor.size() - begin);
    auto buffer = buffers.begin();
    const auto read = [&](const Tensor& from) {
      read_chunk(from, begin, std::span(buffer->data(), count));
      return buffer++->data();
    };
    [&](const auto*... chunks) {
      for (std::int64_t i = 0; i < count; ++i) visit(begin + i, chunks[i]...);
    }(read(tensor), read(others)...);
  }
}

/// A tensor like `like`, whose elements are what `map` makes of those of the tensors, in order.
template <class Map, class... Tensors>
Tensor mapped(const Tensor& like, const Map& map, const Tensors&... tensors) {
  std::vector<double> values(like.size());
  for_elements([&](std::int64_t i, auto... elements) { values[i] = map(elements...); }, tensors.dense()...);
  return Tensor::of_reals(like.dtype(), like.shape(), values).declared_as(like.declared());
}

}  // namespace nodediff
