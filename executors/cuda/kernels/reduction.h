#pragma once

#include "engine/ir/ops/reduction.h"
#include "executors/cuda/kernels/block.h"

namespace nodediff::cuda {

/// The Euclidean norm of `term(i)`, as a factor and a power of two, so that no square overflows or vanishes.
struct Norm {
  float factor;
  int exponent;

  template <class Term>
  NODEDIFF_DEVICE static Norm of(Block& block, Index count, const Term& term) {
    const float peak = block.largest(count, [&](Index i) { return fabsf(term(i)); });
    const int exponent = peak > 0 && is_finite(peak) ? ilogbf(peak) : 0;
    const float squares = block.sum(count, [&](Index i) {
      const float scaled = ldexpf(term(i), -exponent);
      return scaled * scaled;
    });
    return {sqrtf(squares), exponent};
  }
};

/// One block per output element.
struct Reduce {
  static constexpr const char* kName = "reduce";
  using Shared = std::uint64_t;
  using Kind = op::Reduce::Kind;
  Kind kind;
  Ref x;
  Ref y;
  Walk kept;
  Walk reduced;
  Index count;

  NODEDIFF_DEVICE float of_floats(Block& block, Index start) const {
    const auto value = [&](Index i) { return load_float(x, start + reduced(i).a); };
    if (kind == Kind::L2) {
      const Norm norm = Norm::of(block, count, value);
      return ldexpf(norm.factor, norm.exponent);
    }
    if (kind == Kind::Prod) return block.fold(count, 1.0F, value, [](float a, float b) { return a * b; });
    float peak = 0;
    if (kind == Kind::Max || kind == Kind::Min || kind == Kind::LogSumExp) {
      const float sign = kind == Kind::Min ? -1 : 1;
      peak = sign * block.largest(count, [&](Index i) { return sign * value(i); });
      if (kind != Kind::LogSumExp || !is_finite(peak)) return peak;
    }
    const float sum = block.sum(count, [&](Index i) {
      const float v = value(i);
      return kind == Kind::SumSquare   ? v * v
             : kind == Kind::L1        ? fabsf(v)
             : kind == Kind::LogSumExp ? expf(v - peak)
                                       : v;
    });
    if (kind == Kind::LogSum || kind == Kind::LogSumExp) return peak + logf(sum);
    return kind == Kind::Mean ? sum / static_cast<float>(count) : sum;
  }

  NODEDIFF_DEVICE std::uint64_t of_integers(Block& block, Index start) const {
    const std::uint64_t highest =
        x.dtype == DType::Bool ? 1 : ~std::uint64_t{0} >> (64 - 8 * x.width + (has_sign(x.dtype) ? 1 : 0));
    const std::uint64_t lowest = has_sign(x.dtype) ? ~highest : 0;
    const std::uint64_t identity = kind == Kind::Max    ? lowest
                                   : kind == Kind::Min  ? highest
                                   : kind == Kind::Prod ? 1
                                                        : 0;
    const auto term = [&](Index i) {
      const std::uint64_t v = load_integer(x, start + reduced(i).a);
      return kind == Kind::SumSquare ? v * v : kind == Kind::L1 && integer_less(x.dtype, v, 0) ? 0 - v : v;
    };
    const std::uint64_t result = block.fold(count, identity, term, [&](std::uint64_t a, std::uint64_t b) {
      if (kind == Kind::Max || kind == Kind::Min) return integer_less(x.dtype, a, b) == (kind == Kind::Min) ? a : b;
      return kind == Kind::Prod ? a * b : a + b;
    });
    if (kind != Kind::Mean || count == 0) return result;
    return has_sign(x.dtype) ? static_cast<std::int64_t>(result) / count : result / count;
  }

  NODEDIFF_DEVICE void operator()(Block& block, Index index) const {
    if (x.is_float()) {
      const float result = of_floats(block, kept(index).a);
      block.once([&] { store_float(y, index, result); });
    } else {
      const std::uint64_t result = of_integers(block, kept(index).a);
      block.once([&] { store_bits(y, index, result); });
    }
  }
};

/// ArgMax and ArgMin, where NaN wins. One block per line.
struct ArgExtreme {
  static constexpr const char* kName = "arg-extreme";
  using Shared = Index;
  Ref x;
  Ref y;
  Lines lines;
  bool largest;
  bool last;

  NODEDIFF_DEVICE bool beats(Index a, Index b) const {
    if (!x.is_float()) return integer_less(x.dtype, load_integer(x, largest ? b : a), load_integer(x, largest ? a : b));
    const float u = load_float(x, a);
    const float v = load_float(x, b);
    return is_nan(u) ? !is_nan(v) : largest ? u > v : u < v;
  }

  NODEDIFF_DEVICE void operator()(Block& block, Index line) const {
    const Index start = lines.start(line);
    const auto position = [&](Index i) { return start + i * lines.stride; };
    const Index best = block.fold(lines.length, start, position, [&](Index a, Index b) {
      return beats(a, b) ? a : beats(b, a) ? b : (a < b) == last ? b : a;
    });
    block.once([&] { store_bits(y, line, (best - start) / lines.stride); });
  }
};

/// One item per line.
struct Scan {
  static constexpr const char* kName = "scan";
  Ref x;
  Ref y;
  Lines lines;
  bool multiplies;
  bool exclusive;
  bool reverse;

  NODEDIFF_DEVICE void operator()(Index line) const {
    const Index start = lines.start(line);
    float real = multiplies ? 1 : 0;
    std::uint64_t whole = multiplies ? 1 : 0;
    for (Index k = 0; k < lines.length; ++k) {
      const Index at = start + (reverse ? lines.length - 1 - k : k) * lines.stride;
      if (x.is_float()) {
        const float next = multiplies ? real * load_float(x, at) : real + load_float(x, at);
        store_float(y, at, exclusive ? real : next);
        real = next;
      } else {
        const std::uint64_t next = multiplies ? whole * load_bits(x, at) : whole + load_bits(x, at);
        store_bits(y, at, exclusive ? whole : next);
        whole = next;
      }
    }
  }
};

}  // namespace nodediff::cuda
