#include <array>
#include <cmath>
#include <cstring>

#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/strided.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

using Kind = op::Binary::Kind;

Strided operand(const Call& call, std::size_t input) {
  return Strided::broadcast(call.tensor(input), call.output_shape());
}

/// Calls `body(begin, a, b)` for chunks of both inputs, broadcast. It leaves the results in `a`.
template <class T, class Body>
void for_pairs(Call& call, const Body& body) {
  const Strided first = operand(call, 0);
  const Strided second = operand(call, 1);
  const Strided result = Strided::broadcast(call.output(), call.output_shape());
  for_chunks(call.output().size(), [&](std::int64_t begin, std::size_t count) {
    std::array<T, kChunk> a;
    std::array<T, kChunk> b;
    first.read(begin, std::span(a.data(), count));
    second.read(begin, std::span(b.data(), count));
    body(begin, std::span(a.data(), count), b.data());
    result.write(begin, std::span<const T>(a.data(), count));
  });
}

bool is_float(const Tensor& tensor) { return tensor.dtype() == DType::Float32; }

/// Twice as quick as widening them, and as exact.
void on_floats(Kind kind, const Strided& first, const Strided& second, Call& call) {
  const std::span<float> results = call.output().span<float>();
  for_chunks(std::ssize(results), [&](std::int64_t begin, std::size_t count) {
    std::array<float, kChunk> a;
    std::array<float, kChunk> b;
    combine(kind, first.floats(begin, {a.data(), count}), second.floats(begin, {b.data(), count}),
            results.subspan(begin, count));
  });
}

bool is_ring_operation(Kind kind) { return kind == Kind::Add || kind == Kind::Sub || kind == Kind::Mul; }

void real_power(Call& call) {
  const double only = call.tensor(1).size() == 1 ? call.real(1) : 0;
  if (only == 2 || only == 3) {
    call.budget().relative = 1;
    if (only == 2 && is_float(call.tensor(0)) && is_float(call.output()))
      return on_floats(Kind::Mul, operand(call, 0), operand(call, 0), call);
    return for_pairs<double>(call, [&](std::int64_t, std::span<double> a, double* b) {
      std::ranges::copy(a, b);
      for (int power = 1; power < only; ++power) combine(Kind::Mul, a, b);
    });
  }
  const Tensor scales = make_scales(call);
  for_pairs<double>(call, [&](std::int64_t begin, std::span<double> a, double* b) {
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = std::pow(a[i], b[i]);
    if (!scales) return;
    // As exp(b log a), the rounding of the logarithm and of the product grows with log y.
    for (std::size_t i = 0; i < a.size(); ++i)
      b[i] = a[i] == 0 ? 0 : std::fabs(a[i]) * (1 + std::fabs(std::log(std::fabs(a[i]))) / 2);
    write_scales(scales, begin, {b, a.size()});
  });
}

void real_remainder(Kind kind, Call& call) {
  // fmod is exact; adding the divisor rounds.
  if (kind == Kind::Mod) call.budget().relative = 1;
  for_pairs<double>(call, [&](std::int64_t, std::span<double> a, const double* b) {
    for (std::size_t i = 0; i < a.size(); ++i) {
      a[i] = std::fmod(a[i], b[i]);
      if (kind == Kind::Mod && a[i] == 0) a[i] = std::copysign(0.0, b[i]);
      if (kind == Kind::Mod && a[i] != 0 && (a[i] < 0) != (b[i] < 0)) a[i] += b[i];
    }
  });
}

/// An integer base to a real power, which truncates.
void truncated_power(Call& call) {
  const Strided bases = operand(call, 0);
  const Strided exponents = operand(call, 1);
  const DType dtype = call.dtype(0);
  const double unit = unit_of(call.dtype(1));
  const auto before = [&](std::int64_t i) {
    double base = 0;
    double exponent = 0;
    bases.read(i, {&base, 1});
    exponents.read(i, {&exponent, 1});
    const double y = std::pow(base, exponent);
    // A whole power that float32 can hold is exact in any C library.
    const bool exact = y == std::trunc(y) && std::fabs(y) * unit <= 1;
    return Unrounded{.value = y,
                     .slack = exact ? 0 : kSigmas * unit * std::fabs(y),
                     .gain = 0,
                     .undefined = !(y >= lowest_of(dtype) && y <= highest_of(dtype))};
  };
  call.discretise(0, before, [](std::int64_t, double value) { return std::trunc(value); });
}

/// The other integer arithmetic, in 128 bits, where no 64-bit operands overflow. The caller keeps the low bits.
class IntegerRule {
 public:
  IntegerRule(Kind kind, DType first, DType second)
      : kind_(kind), first_signed_(is_signed(first)), second_signed_(is_signed(second)), bits_(bits_of(first)) {}

  /// Sets `open` where the specification gives no result.
  std::int64_t operator()(std::int64_t first, std::int64_t second, bool& open) const {
    return static_cast<std::int64_t>(apply(widen(first, first_signed_), widen(second, second_signed_), open));
  }

 private:
  using Wide = __int128;

  static Wide widen(std::int64_t bits, bool has_sign) {
    return has_sign ? Wide{bits} : Wide{static_cast<std::uint64_t>(bits)};
  }
  static Wide low_product(Wide a, Wide b) {
    return Wide{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
  }
  bool fits(Wide value) const {
    const Wide limit = Wide{1} << (first_signed_ ? bits_ - 1 : bits_);
    return value < limit && value >= (first_signed_ ? -limit : 0);
  }

  Wide power(Wide base, Wide exponent, bool& open) const {
    if (base == 1 || base == -1) return exponent % 2 == 0 ? 1 : base;
    // Runtimes saturate or wrap a power that overflows, and truncate or refuse a negative one.
    open = exponent < 0;
    if (open) return 0;
    if (base == 0) return exponent == 0 ? 1 : 0;
    Wide result = 1;
    for (; exponent > 0 && !open; --exponent) open = __builtin_mul_overflow(result, base, &result) || !fits(result);
    return result;
  }

  Wide apply(Wide a, Wide b, bool& open) const {
    switch (kind_) {
      using enum Kind;
      case Div:
        open = b == 0 || !fits(a / b);
        return b == 0 ? 0 : a / b;
      case Mod:
      case FMod: {
        open = b == 0;
        const Wide rest = open ? 0 : a % b;
        return kind_ == Mod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
      }
      case Pow:
        return power(a, b, open);
      case PRelu:
        return a < 0 ? low_product(a, b) : a;
      case And:
      case BitwiseAnd:
        return a & b;
      case Or:
      case BitwiseOr:
        return a | b;
      case Xor:
      case BitwiseXor:
        return a ^ b;
      case ShiftLeft:
      case ShiftRight:
        open = b < 0 || b >= bits_;
        return open ? 0 : kind_ == ShiftLeft ? low_product(a, Wide{1} << b) : a >> b;
      case Equal:
        return a == b;
      case Less:
        return a < b;
      case LessOrEqual:
        return a <= b;
      case Greater:
        return a > b;
      default:
        return a >= b;
    }
  }

  Kind kind_;
  bool first_signed_;
  bool second_signed_;
  int bits_;
};

void on_integers(Kind kind, Call& call) {
  if (is_ring_operation(kind))
    return for_pairs<std::int64_t>(
        call, [&](std::int64_t, std::span<std::int64_t> a, const std::int64_t* b) { combine(kind, a, b); });
  const IntegerRule rule(kind, call.dtype(0), call.dtype(1));
  const Tensor open = Tensor::zeros(DType::Bool, call.output_shape());
  for_pairs<std::int64_t>(call, [&](std::int64_t begin, std::span<std::int64_t> a, const std::int64_t* b) {
    bool* flags = open.span<bool>().data() + begin;
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = rule(a[i], b[i], flags[i]);
  });
  leave_open(call, 0, open);
}

/// Equal texts are one pointer.
void equal_strings(Call& call) {
  const auto pointers = [&](std::size_t input) {
    return Value(Tensor::borrow(DType::Int64, call.shape(input), call.tensor(input).bytes()));
  };
  const Values inputs{pointers(0), pointers(1)};
  Call inner(inputs, 1, op::Binary{Kind::Equal}, call.rounding(), nullptr);
  on_integers(Kind::Equal, inner);
  call.set(0, inner.output());
}

void binary(const op::Binary& op, Call& call) {
  if (call.dtype(0) == DType::String) return equal_strings(call);
  if (!is_real(call.dtype(0))) return is_real(call.dtype(1)) ? truncated_power(call) : on_integers(op.kind, call);
  if (op.kind == Kind::Pow) return real_power(call);
  if (op.kind == Kind::Mod || op.kind == Kind::FMod) return real_remainder(op.kind, call);
  if (!op.compares()) call.budget().relative = 1;
  if ((is_ring_operation(op.kind) || op.kind == Kind::Div) && is_float(call.tensor(0)) && is_float(call.tensor(1)) &&
      is_float(call.output()))
    return on_floats(op.kind, operand(call, 0), operand(call, 1), call);
  for_pairs<double>(call, [&](std::int64_t, std::span<double> a, const double* b) { combine(op.kind, a, b); });
}

std::vector<Strided> operands(const Call& call) {
  std::vector<Strided> all;
  for (std::size_t input = 0; input < call.size(); ++input) all.push_back(operand(call, input));
  return all;
}

/// Whether a is below b, as integers of this type.
bool is_less(std::int64_t a, std::int64_t b, bool has_sign) {
  return has_sign ? a < b : static_cast<std::uint64_t>(a) < static_cast<std::uint64_t>(b);
}

void variadic_integers(op::Variadic::Kind kind, Call& call) {
  using enum op::Variadic::Kind;
  if (kind == Mean) unsupported("Mean is not defined on integers");
  const std::vector<Strided> inputs = operands(call);
  const Tensor& y = call.output();
  const bool has_sign = is_signed(y.dtype());
  for_chunks(y.size(), [&](std::int64_t begin, std::size_t count) {
    std::array<std::int64_t, kChunk> a;
    std::array<std::int64_t, kChunk> b;
    inputs[0].read(begin, std::span(a.data(), count));
    for (const Strided& input : std::span(inputs).subspan(1)) {
      input.read(begin, std::span(b.data(), count));
      for (std::size_t i = 0; i < count; ++i) {
        if (kind == Sum) {
          __builtin_add_overflow(a[i], b[i], &a[i]);
        } else if (is_less(a[i], b[i], has_sign) == (kind == Max)) {
          a[i] = b[i];
        }
      }
    }
    write_integers(y, begin, {a.data(), count});
  });
}

void variadic(const op::Variadic& op, Call& call) {
  using enum op::Variadic::Kind;
  if (call.size() == 1) return call.set(0, call.value(0));
  if (!is_real(call.dtype(0))) return variadic_integers(op.kind, call);
  const std::vector<Strided> inputs = operands(call);
  const Tensor& y = call.output();
  const bool adds = op.kind == Sum || op.kind == Mean;
  const auto terms = static_cast<double>(inputs.size());
  const double divisor = op.kind == Mean ? terms : 1;
  // Few terms, so the worst case of any order is tight enough. Runtimes add them pairwise, in the tensors' own type.
  const double gain = std::max(1.0, (terms - 1) * units_of(call.dtype(0), call.dtype(0)) / kSigmas) / divisor;
  const Tensor scales = adds && terms > 2 ? make_scales(call) : Tensor();
  if (adds && terms == 2) call.budget().relative = 1;
  for_chunks(y.size(), [&](std::int64_t begin, std::size_t count) {
    std::array<double, kChunk> a;
    std::array<double, kChunk> b;
    std::array<double, kChunk> magnitudes;
    const std::span values(a.data(), count);
    inputs[0].read(begin, values);
    for (std::size_t i = 0; scales && i < count; ++i) magnitudes[i] = gain * std::fabs(a[i]);
    for (const Strided& input : std::span(inputs).subspan(1)) {
      input.read(begin, std::span(b.data(), count));
      adds ? combine(Kind::Add, values, b.data()) : keep_extreme(op.kind == Max, values, b.data());
      for (std::size_t i = 0; scales && i < count; ++i) magnitudes[i] += gain * std::fabs(b[i]);
    }
    if (divisor != 1) scale_and_shift(values, 1 / divisor, 0);
    write_reals(y, begin, values);
    if (scales) write_scales(scales, begin, {magnitudes.data(), count});
  });
}

void clip_integers(Call& call) {
  const bool has_sign = is_signed(call.dtype(0));
  const std::int64_t low = call.has(1) ? call.integer(1) : has_sign ? INT64_MIN : 0;
  const std::int64_t high = call.has(2) ? call.integer(2) : has_sign ? INT64_MAX : -1;
  map_chunks<std::int64_t>(call.tensor(0), call.output(), [&](std::int64_t /*begin*/, std::span<std::int64_t> values) {
    for (std::int64_t& value : values) {
      if (is_less(value, low, has_sign)) value = low;
      if (is_less(high, value, has_sign)) value = high;
    }
  });
}

void clip(const op::Clip& /*op*/, Call& call) {
  const DType dtype = call.dtype(0);
  if (!is_real(dtype)) return clip_integers(call);
  const Tensor& y = call.output();
  const double low = call.has(1) ? call.real(1) : lowest_of(dtype);
  const double high = call.has(2) ? call.real(2) : highest_of(dtype);
  const Tensor open = call.has(1) && call.has(2) ? Tensor() : Tensor::zeros(DType::Bool, y.shape());
  const std::array<double, 2> unbounded{call.has(1) ? NAN : -INFINITY, call.has(2) ? NAN : INFINITY};
  map_chunks(call.tensor(0), y, [&](std::int64_t begin, std::span<double> values) {
    // The text makes an absent bound the largest finite number, but ONNX's own reference keeps an infinity.
    for (std::size_t i = 0; open && i < values.size(); ++i) {
      if (values[i] == unbounded[0] || values[i] == unbounded[1]) open.span<bool>()[begin + i] = true;
    }
    clamp_all(values, low, high);
  });
  if (open) leave_open(call, 0, open);
}

void where(const op::Where& /*op*/, Call& call) {
  const std::vector<Strided> inputs = operands(call);
  const Tensor& y = call.output();
  const std::size_t width = width_of(y.dtype());
  for_chunks(y.size(), [&](std::int64_t begin, std::size_t count) {
    // X's chunk and then Y's, so that choosing is gathering.
    std::array<std::byte, 2 * kChunk * 16> both;
    std::array<std::byte, kChunk> condition;
    std::array<std::int64_t, kChunk> positions;
    const auto length = static_cast<std::int64_t>(count);
    inputs[0].read_bytes(begin, length, condition.data());
    inputs[1].read_bytes(begin, length, both.data());
    inputs[2].read_bytes(begin, length, both.data() + count * width);
    for (std::int64_t i = 0; i < length; ++i) positions[i] = i + length * std::int64_t{condition[i] == std::byte{0}};
    copy_blocks(both.data(), {positions.data(), count}, width, y.bytes() + begin * width);
  });
}

void dropout(const op::Dropout& op, Call& call) {
  if (op::Dropout::drops(call)) unsupported("Dropout is random in training");
  call.set(0, call.value(0));
  if (call.output_count() < 2) return;
  const Tensor& mask = call.output(1);
  Strided::broadcast(Tensor::of_reals(mask.dtype(), {}, {1}), mask.shape()).copy_to(mask);
  if (!op.defines_mask) leave_open(call, 1, convert(mask, DType::Bool));
}

const Kernels kKernels{kernel(binary, true), kernel(variadic, true), kernel(clip, true), kernel(where),
                       kernel(dropout)};

}  // namespace
}  // namespace nodediff::cpu
