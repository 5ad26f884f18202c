#include "engine/ir/ops/cast.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool is_float8(DType dtype) { return is_real(dtype) && bits_of(dtype) == 8; }

/// Whether every value of one real type is a value of the other.
bool holds(DType to, DType from) {
  return to == from || to == DType::Float64 || (to == DType::Float32 && from != DType::Float64) ||
         (is_half(to) && bits_of(from) <= 8 && from != DType::Float8E8M0);
}

double round_to_exponent(const op::Cast& op, double value) {
  using enum op::Cast::RoundMode;
  const double magnitude = std::fabs(value);
  if (std::isnan(value) || (!op.saturate && (magnitude < 0x1p-127 || magnitude > 0x1p127))) return kNan;
  const double inside = std::clamp(magnitude, 0x1p-127, 0x1p127);
  const double below = std::ldexp(1.0, std::ilogb(inside));
  const bool up = op.round_mode == Up ? inside > below : op.round_mode == Nearest && inside >= 1.5 * below;
  return up ? 2 * below : below;
}

double round_to_real(const op::Cast& op, DType to, double value) {
  if (to == DType::Float8E8M0) return round_to_exponent(op, value);
  if (is_float8(to) && op.saturate) {
    const bool one_zero = to == DType::Float8E4M3FNUZ || to == DType::Float8E5M2FNUZ;
    if (std::isinf(value) && one_zero && !op.saturates_infinity) return kNan;
    value = std::clamp(value, lowest_of(to), highest_of(to));
  }
  return round_to(to, value);
}

/// Rounds exactly once to a real type, whatever the output is stored as.
void round_once(const op::Cast& op, const Tensor& x, Call& call) {
  const DType to = call.output_type().dtype;
  if (!is_float8(to)) return call.set(0, convert(x, to).declared_as(to));
  map_chunks(x, call.output(), [&](std::int64_t /*begin*/, std::span<double> values) {
    for (double& value : values) value = round_to_real(op, to, value);
  });
}

/// 64-bit integers as float64 with the lost bits jammed into the last one, so that rounding again is rounding once.
Tensor rounded_to_odd(const Tensor& x) {
  const Tensor result(DType::Float64, x.shape());
  const bool has_sign = is_signed(x.dtype());
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::uint64_t bits = x.span<const std::uint64_t>()[i];
    const bool negative = has_sign && static_cast<std::int64_t>(bits) < 0;
    const std::uint64_t magnitude = negative ? -bits : bits;
    const int lost = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
    const std::uint64_t kept = (magnitude >> lost) | ((magnitude >> lost << lost) != magnitude ? 1 : 0);
    result.span<double>()[i] = static_cast<double>(kept << lost) * (negative ? -1 : 1);
  }
  return result;
}

void to_real(const op::Cast& op, Tensor x, Call& call) {
  const DType from = x.declared();
  const DType to = call.output_type().dtype;
  const Rounding& rounding = call.rounding();
  if (is_real(from) && holds(to, from) && !is_float8(to)) return call.set(0, x.declared_as(to));
  if (is_half(to) && rounding.carrier != DType::Undefined && !rounding.rounds_half)
    return call.set(0, convert(x, rounding.carrier).declared_as(to));
  if (is_integer(from) && bits_of(from) == 64 && to != DType::Float64) x = rounded_to_odd(x);
  // Runtimes reach the narrow types by way of float32, and so round a wider value twice.
  const bool twice = bits_of(to) < 32 && from != DType::Float32 && bits_of(from) >= 32;
  if (!twice && !rounding.margin) return round_once(op, x, call);
  const auto before = [&](std::int64_t i) {
    const double value = real_at(x, i);
    return Unrounded{.value = value,
                     .slack = twice && std::fabs(value) < 1e38 ? std::fabs(round_to(DType::Float32, value) - value) : 0,
                     .size = spacing_of(to, value)};
  };
  call.discretise(0, before, [&](std::int64_t, double value) { return round_to_real(op, to, value); });
}

void real_to_integer(const Tensor& x, Call& call) {
  const DType to = call.output_type().dtype;
  const double lowest = lowest_of(to);
  const double range = std::ldexp(1.0, bits_of(to));
  // The 2- and 4-bit types round to nearest, and runtimes differ on ties.
  const bool nearest = bits_of(to) < 8;
  const auto whole = [&](double value) { return nearest ? std::nearbyint(value) : std::trunc(value); };
  const auto fits = [&](double value) { return value >= lowest && value < lowest + range; };
  const auto before = [&](std::int64_t i) {
    const double value = real_at(x, i);
    const bool tie = nearest && std::fabs(value - whole(value)) == 0.5;
    return Unrounded{
        .value = value, .slack = tie ? 0.25 : 0, .undefined = !fits(whole(value)) || (tie && !fits(std::round(value)))};
  };
  call.discretise(0, before, [&](std::int64_t, double value) {
    value = whole(value);
    // Any result is right out of range. Keeping the low bits of an int32 is what processors do.
    return fits(value) || !(std::fabs(value) < 0x1p31) || bits_of(to) == 64
               ? value
               : value - range * std::floor((value - lowest) / range);
  });
}

void real_to_bool(const Tensor& x, Call& call) {
  if (!call.rounding().margin) return call.set(0, convert(x, DType::Bool));
  call.discretise(
      0, [&](std::int64_t i) { return Unrounded{std::fabs(real_at(x, i))}; },
      [](std::int64_t, double magnitude) { return magnitude <= 0 ? 0.0 : 1.0; });
}

template <class T>
bool parse(std::string_view number, T& value) {
  if (number.starts_with('+')) number.remove_prefix(1);
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  return error == std::errc() && end == number.data() + number.size();
}

/// Integers where the target and all texts are, so that no digit is lost. Otherwise float64.
Tensor parsed(const Tensor& x, DType to) {
  const std::vector<std::string> texts = x.to_strings();
  const Tensor integers(to == DType::UInt64 ? to : DType::Int64, x.shape());
  const Tensor reals(DType::Float64, x.shape());
  bool whole = !is_real(to);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (!parse(texts[i], reals.span<double>()[i])) unsupported("the cast of '{}' to a number is undefined", texts[i]);
    whole = whole && (to == DType::UInt64 ? parse(texts[i], integers.span<std::uint64_t>()[i])
                                          : parse(texts[i], integers.span<std::int64_t>()[i]));
  }
  return whole ? integers : reals;
}

void to_strings(const Tensor& x, Call& call) {
  if (x.dtype() == DType::String) return call.set(0, x);
  if (!is_integer(x.dtype()))
    unsupported("the specification does not fix how {} is written as text", name_of(x.declared()));
  const auto texts = call.output().span<const std::string*>();
  for (std::int64_t i = 0; i < x.size(); ++i) {
    std::int64_t value = 0;
    read_integers(x, i, {&value, 1});
    texts[i] = intern(is_signed(x.dtype()) ? std::to_string(value) : std::to_string(static_cast<std::uint64_t>(value)));
  }
}

void cast(const op::Cast& op, Call& call) {
  const DType to = call.output_type().dtype;
  if (to == DType::String) return to_strings(call.tensor(0), call);
  const Tensor x = call.dtype(0) == DType::String ? parsed(call.tensor(0), to) : call.tensor(0);
  if (is_real(to)) return to_real(op, x, call);
  if (!is_real(x.dtype())) return call.set(0, convert(x, to));
  return to == DType::Bool ? real_to_bool(x, call) : real_to_integer(x, call);
}

void bit_cast(const op::BitCast& op, Call& call) {
  const Tensor x = convert(call.tensor(0), call.dtype(0));
  const Tensor y(op.to, x.shape());
  std::copy_n(x.bytes(), x.byte_size(), y.bytes());
  // In memory a narrow element fills a byte, and only a signed integer extends its sign.
  const unsigned spare = bits_of(op.to) < 8 ? 8 - bits_of(op.to) : 0;
  const bool extends = is_integer(op.to) && is_signed(op.to);
  for (std::int64_t i = 0; (spare != 0 || op.to == DType::Bool) && i < y.size(); ++i) {
    std::uint8_t& byte = y.span<std::uint8_t>()[i];
    const auto top = static_cast<std::uint8_t>(byte << spare);
    byte = op.to == DType::Bool ? std::min<int>(byte, 1)
           : extends            ? static_cast<std::int8_t>(top) >> spare
                                : top >> spare;
  }
  call.set(0, y);
}

const Kernels kKernels{kernel(cast, true), kernel(bit_cast, true)};

}  // namespace
}  // namespace nodediff::cpu
