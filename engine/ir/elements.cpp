#include "engine/ir/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "engine/ir/small_floats.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Calls `use` with a pointer to the elements if they are integers or Bool.
template <class Use>
bool with_integers(const Tensor& tensor, std::int64_t begin, const Use& use) {
  if (!is_integer(tensor.dtype()) && tensor.dtype() != DType::Bool) return false;
  const auto as = [&]<class T>(T) { use(reinterpret_cast<T*>(tensor.bytes()) + begin); };
  const bool sign = is_signed(tensor.dtype());
  const std::size_t width = width_of(tensor.dtype());
  if (width == 1) sign ? as(std::int8_t{}) : as(std::uint8_t{});
  if (width == 2) sign ? as(std::int16_t{}) : as(std::uint16_t{});
  if (width == 4) sign ? as(std::int32_t{}) : as(std::uint32_t{});
  if (width == 8) sign ? as(std::int64_t{}) : as(std::uint64_t{});
  return true;
}

void require_real(DType dtype) {
  if (!is_real(dtype)) unsupported("arithmetic on {} is not supported", name_of(dtype));
}

NODEDIFF_VECTORISED void widen(const float* from, std::span<double> to) { std::copy_n(from, to.size(), to.data()); }

NODEDIFF_VECTORISED void narrow(std::span<const double> from, float* to) {
  for (std::size_t i = 0; i < from.size(); ++i) to[i] = static_cast<float>(from[i]);
}

template <class T>
T saturate(double value, double lowest, double highest) {
  if (std::isnan(value)) return 0;
  value = std::clamp(value, lowest, highest);
  return value >= static_cast<double>(std::numeric_limits<T>::max()) ? std::numeric_limits<T>::max()
                                                                     : static_cast<T>(value);
}

/// For the integers whose values int32 holds.
template <class T>
NODEDIFF_VECTORISED void store_codes(std::span<const double> from, T* __restrict to, double lowest, double highest) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    const double value = std::min(std::max(from[i], lowest), highest);
    to[i] = static_cast<T>(static_cast<std::int32_t>(std::isnan(value) ? 0 : value));
  }
}

template <class T>
NODEDIFF_VECTORISED void load_codes(const T* __restrict from, std::span<double> to) {
  std::copy_n(from, to.size(), to.data());
}

template <class T>
NODEDIFF_VECTORISED void load_integers(const T* __restrict from, std::span<std::int64_t> to) {
  for (std::int64_t& value : to) value = static_cast<std::int64_t>(*from++);
}

/// Keeps all but the `spare` highest bits.
template <class T>
NODEDIFF_VECTORISED void store_integers(std::span<const std::int64_t> from, T* __restrict to, int spare) {
  for (const std::int64_t value : from)
    *to++ = static_cast<T>(static_cast<T>(static_cast<std::uint64_t>(value) << spare) >> spare);
}

}  // namespace

void read_reals(const Tensor& tensor, std::int64_t begin, std::span<double> to) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32) return widen(tensor.span<const float>().data() + begin, to);
  if (dtype == DType::Float64) {
    std::copy_n(tensor.span<const double>().data() + begin, to.size(), to.data());
  } else if (!with_integers(tensor, begin, [&](const auto* from) { load_codes(from, to); })) {
    require_real(dtype);
    decode_small_floats(dtype, tensor.bytes() + begin * width_of(dtype), to);
  }
}

void read_floats(const Tensor& tensor, std::int64_t begin, std::span<float> to) {
  if (tensor.dtype() == DType::Float32) {
    std::copy_n(tensor.span<const float>().data() + begin, to.size(), to.data());
  } else if (is_half(tensor.dtype())) {
    decode_halves(tensor.dtype(), tensor.bytes() + 2 * begin, to);
  } else {
    std::array<double, kChunk> wide;
    read_reals(tensor, begin, {wide.data(), to.size()});
    narrow({wide.data(), to.size()}, to.data());
  }
}

void write_reals(const Tensor& tensor, std::int64_t begin, std::span<const double> from) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32) return narrow(from, tensor.span<float>().data() + begin);
  const auto store = [&]<class T>(T* to) {
    const double lowest = lowest_of(dtype);
    const double highest = highest_of(dtype);
    if ((sizeof(T) <= 2 || dtype == DType::Int32) && dtype != DType::Bool)
      return store_codes(from, to, lowest, highest);
    for (const double value : from) *to++ = dtype == DType::Bool ? T{value != 0} : saturate<T>(value, lowest, highest);
  };
  if (dtype == DType::Float64) {
    std::ranges::copy(from, tensor.span<double>().data() + begin);
  } else if (!with_integers(tensor, begin, store)) {
    require_real(dtype);
    encode_small_floats(dtype, from, tensor.bytes() + begin * width_of(dtype));
  }
}

void read_integers(const Tensor& tensor, std::int64_t begin, std::span<std::int64_t> to) {
  if (with_integers(tensor, begin, [&](const auto* from) { load_integers(from, to); })) return;
  for (std::int64_t& value : to) value = saturate<std::int64_t>(real_at(tensor, begin++), -0x1p63, 0x1p63);
}

void write_integers(const Tensor& tensor, std::int64_t begin, std::span<const std::int64_t> from) {
  const DType dtype = tensor.dtype();
  const auto store = [&]<class T>(T* to) {
    if (dtype != DType::Bool) return store_integers(from, to, static_cast<int>(8 * sizeof(T)) - bits_of(dtype));
    for (const std::int64_t value : from) *to++ = T{value != 0};
  };
  if (with_integers(tensor, begin, store)) return;
  for (const std::int64_t value : from) {
    const auto real = static_cast<double>(value);
    write_reals(tensor, begin++, {&real, 1});
  }
}

double real_at(const Tensor& tensor, std::int64_t index) {
  if (tensor.dtype() == DType::Float32) return tensor.span<const float>()[index];
  if (tensor.dtype() == DType::Float16) return widened(tensor.span<const Float16Code>()[index]);
  if (tensor.dtype() == DType::BFloat16) return widened(tensor.span<const BFloat16Code>()[index]);
  double value = 0;
  read_reals(tensor, index, {&value, 1});
  return value;
}

std::string element_text(const Tensor& tensor, std::int64_t index) {
  const DType dtype = tensor.dtype();
  const auto complex_text = [](auto parts) { return text("{}{:+}i", parts[0], parts[1]); };
  if (dtype == DType::String) return text("{:?}", *tensor.span<const std::string* const>()[index]);
  if (dtype == DType::Bool) return real_at(tensor, index) != 0 ? "true" : "false";
  if (dtype == DType::UInt64) return std::to_string(tensor.span<const std::uint64_t>()[index]);
  if (dtype == DType::Int64) return std::to_string(tensor.span<const std::int64_t>()[index]);
  if (dtype == DType::Complex64) return complex_text(tensor.span<const std::array<float, 2>>()[index]);
  if (dtype == DType::Complex128) return complex_text(tensor.span<const std::array<double, 2>>()[index]);
  const double value = real_at(tensor, index);
  if (std::isnan(value)) return "nan";
  if (dtype == DType::Float32) return text("{}", static_cast<float>(value));
  return dtype == DType::Float64 || !is_real(dtype) ? text("{}", value) : text("{:.5g}", value);
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const Tensor from = tensor.dense();
  const Tensor to(dtype, from.shape());
  const bool exact = !is_real(from.dtype()) && !is_real(dtype);
  parallel_for(from.size(), 32 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kChunk> reals;
    std::array<std::int64_t, kChunk> integers;
    for (; begin < end; begin += kChunk) {
      const auto count = static_cast<std::size_t>(std::min(kChunk, end - begin));
      if (exact) {
        read_integers(from, begin, {integers.data(), count});
        write_integers(to, begin, {integers.data(), count});
      } else {
        read_reals(from, begin, {reals.data(), count});
        write_reals(to, begin, {reals.data(), count});
      }
    }
  });
  return to;
}

double round_to(DType dtype, double value) {
  if (dtype == DType::Float64) return value;
  if (dtype == DType::Float32) return static_cast<float>(value);
  require_real(dtype);
  std::uint16_t code = 0;
  encode_small_floats(dtype, {&value, 1}, reinterpret_cast<std::byte*>(&code));
  decode_small_floats(dtype, reinterpret_cast<const std::byte*>(&code), {&value, 1});
  return value;
}

Shape unravel(std::int64_t index, const Shape& shape) {
  Shape position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

}  // namespace nodediff
