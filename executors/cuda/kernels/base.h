#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "nodediff/dtype.h"

// Everything in this folder is compiled twice: by nvcc for the GPU, and by the host compiler for `cuda-host`.
// A kernel is a struct of arguments with a `kName` and a call operator, listed in all.h.

#ifdef __CUDACC__
#define NODEDIFF_DEVICE __device__ inline
/// For a long function with several callers.
#define NODEDIFF_DEVICE_CALLED __device__ __noinline__
#else
#define NODEDIFF_DEVICE inline
#define NODEDIFF_DEVICE_CALLED
#endif

namespace nodediff::cuda {

using Index = std::int64_t;
using Counter = unsigned long long;

/// Elements in device memory. Kernels look at the type as they run, so each is compiled once for all types.
struct Ref {
  void* data = nullptr;
  DType dtype = DType::Undefined;
  int width = 0;

  NODEDIFF_DEVICE explicit operator bool() const { return data != nullptr; }
  NODEDIFF_DEVICE Ref operator+(Index count) const { return {static_cast<char*>(data) + count * width, dtype, width}; }
  template <class T>
  NODEDIFF_DEVICE T& at(Index i) const {
    return static_cast<T*>(data)[i];
  }
  NODEDIFF_DEVICE bool is_float() const {
    return dtype == DType::Float32 || dtype == DType::Float16 || dtype == DType::BFloat16;
  }
};

template <class To, class From>
NODEDIFF_DEVICE To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

NODEDIFF_DEVICE bool is_nan(float x) { return x != x; }
NODEDIFF_DEVICE bool is_finite(float x) { return fabsf(x) < INFINITY; }
/// These hand on NaN, which fmaxf and fminf drop.
NODEDIFF_DEVICE float larger(float a, float b) { return a > b || is_nan(a) ? a : b; }
NODEDIFF_DEVICE float smaller(float a, float b) { return a < b || is_nan(a) ? a : b; }

NODEDIFF_DEVICE float from_half(std::uint32_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  const float value = magnitude >= 0x7c00U ? bits_as<float>(magnitude << 13U | 0x7f800000U)
                                           : bits_as<float>(magnitude << 13U) * 0x1p112F;
  return bits_as<float>(bits_as<std::uint32_t>(value) | (bits & 0x8000U) << 16U);
}

NODEDIFF_DEVICE std::uint16_t to_half(float value) {
  const std::uint32_t sign = bits_as<std::uint32_t>(value) >> 16U & 0x8000U;
  const std::uint32_t magnitude = bits_as<std::uint32_t>(fabsf(value));
  if (is_nan(value)) return sign | 0x7e00U;
  if (fabsf(value) >= 65520.0F) return sign | 0x7c00U;
  if (fabsf(value) < 0x1p-14F) return sign | static_cast<std::uint32_t>(rintf(fabsf(value) * 0x1p24F));
  return sign | (magnitude - (112U << 23U) + 0xfffU + (magnitude >> 13U & 1U)) >> 13U;
}

NODEDIFF_DEVICE float from_bfloat(std::uint32_t bits) { return bits_as<float>(bits << 16U); }

NODEDIFF_DEVICE std::uint16_t to_bfloat(float value) {
  const auto bits = bits_as<std::uint32_t>(value);
  return is_nan(value) ? 0x7fc0U : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
}

NODEDIFF_DEVICE float load_float(const Ref& from, Index i) {
  if (from.dtype == DType::Float32) return from.at<float>(i);
  const std::uint16_t bits = from.at<std::uint16_t>(i);
  return from.dtype == DType::Float16 ? from_half(bits) : from_bfloat(bits);
}

NODEDIFF_DEVICE void store_float(const Ref& to, Index i, float value) {
  if (to.dtype == DType::Float32) {
    to.at<float>(i) = value;
  } else {
    to.at<std::uint16_t>(i) = to.dtype == DType::Float16 ? to_half(value) : to_bfloat(value);
  }
}

NODEDIFF_DEVICE std::uint64_t load_bits(const Ref& from, Index i) {
  if (from.width == 4) return from.at<std::uint32_t>(i);
  if (from.width == 8) return from.at<std::uint64_t>(i);
  return from.width == 2 ? from.at<std::uint16_t>(i) : from.at<std::uint8_t>(i);
}

/// Keeps the low bits, which is how integers wrap.
NODEDIFF_DEVICE void store_bits(const Ref& to, Index i, std::uint64_t bits) {
  if (to.width == 4) {
    to.at<std::uint32_t>(i) = bits;
  } else if (to.width == 8) {
    to.at<std::uint64_t>(i) = bits;
  } else if (to.width == 2) {
    to.at<std::uint16_t>(i) = bits;
  } else {
    to.at<std::uint8_t>(i) = bits;
  }
}

NODEDIFF_DEVICE bool has_sign(DType dtype) {
  return dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Int16 || dtype == DType::Int8 ||
         dtype == DType::Int4 || dtype == DType::Int2;
}

/// UInt64 keeps its bits.
NODEDIFF_DEVICE std::int64_t load_integer(const Ref& from, Index i) {
  const int spare = has_sign(from.dtype) ? 64 - 8 * from.width : 0;
  return static_cast<std::int64_t>(load_bits(from, i) << spare) >> spare;
}

NODEDIFF_DEVICE bool integer_less(DType dtype, std::int64_t a, std::int64_t b) {
  return dtype == DType::UInt64 ? static_cast<std::uint64_t>(a) < static_cast<std::uint64_t>(b) : a < b;
}

/// An element of any type that kernels compute with, or of Float64.
NODEDIFF_DEVICE double load_number(const Ref& from, Index i) {
  if (from.is_float()) return load_float(from, i);
  if (from.dtype == DType::Float64) return from.at<double>(i);
  if (from.dtype == DType::UInt64) return static_cast<double>(load_bits(from, i));
  return static_cast<double>(load_integer(from, i));
}

/// Truncates and saturates, and takes NaN as 0.
NODEDIFF_DEVICE void store_truncated(const Ref& to, Index i, double value) {
  const std::uint64_t highest = ~std::uint64_t{0} >> (64 - 8 * to.width + (has_sign(to.dtype) ? 1 : 0));
  const std::int64_t lowest = has_sign(to.dtype) ? ~highest : 0;
  store_bits(to, i,
             value >= static_cast<double>(highest)  ? highest
             : value <= static_cast<double>(lowest) ? lowest
             : value > 0                            ? static_cast<std::uint64_t>(value)
             : value < 0                            ? static_cast<std::int64_t>(value)
                                                    : 0);
}

/// Takes the last coordinate off a row-major index. 32-bit division is several times quicker, and usually enough.
NODEDIFF_DEVICE Index peel(Index& index, Index extent) {
  const Index rest = (index | extent) >> 32 == 0
                         ? static_cast<std::uint32_t>(index) / static_cast<std::uint32_t>(extent)
                         : index / extent;
  const Index coordinate = index - rest * extent;
  index = rest;
  return coordinate;
}

inline constexpr int kMostAxes = 8;

/// Maps a row-major index to offsets in up to three strided tensors.
struct Walk {
  struct Offsets {
    Index a = 0;
    Index b = 0;
    Index c = 0;
  };

  int rank = 0;
  Index extents[kMostAxes] = {};
  Offsets strides[kMostAxes] = {};

  NODEDIFF_DEVICE Offsets operator()(Index index) const {
    Offsets at;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Index coordinate = axis == 0 ? index : peel(index, extents[axis]);
      at.a += coordinate * strides[axis].a;
      at.b += coordinate * strides[axis].b;
      at.c += coordinate * strides[axis].c;
    }
    return at;
  }
};

/// The lines along one axis of a dense tensor.
struct Lines {
  Index length = 1;
  /// The distance between neighbours of a line.
  Index stride = 1;

  NODEDIFF_DEVICE Index start(Index line) const {
    const Index inner = peel(line, stride);
    return line * length * stride + inner;
  }
};

/// Returns the count before.
NODEDIFF_DEVICE Counter count_up(Counter* counter) {
#ifdef __CUDACC__
  return atomicAdd(counter, Counter{1});
#else
  return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
#endif
}

NODEDIFF_DEVICE void raise_to(Counter* counter, Counter value) {
#ifdef __CUDACC__
  atomicMax(counter, value);
#else
  Counter seen = __atomic_load_n(counter, __ATOMIC_RELAXED);
  while (seen < value &&
         !__atomic_compare_exchange_n(counter, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace nodediff::cuda
