#pragma once

#include "executors/cuda/kernels/block.h"

namespace nodediff::cuda {

/// What a comparison found in a part of a tensor. engine/judge/device.h defines the figures.
struct Summary {
  struct Extreme {
    double measure = 0;
    Index index = -1;
    float actual = 0;

    NODEDIFF_DEVICE void offer(const Extreme& other) {
      if (other.index < 0) return;
      if (index < 0 || other.measure > measure || (other.measure == measure && other.index < index)) *this = other;
    }
  };

  Extreme worst;
  Extreme farthest;
  double max_rel = 0;
  Index suspects = 0;
  float largest_magnitude = 0;
  bool all_zero = true;

  NODEDIFF_DEVICE static Summary merge(Summary a, const Summary& b) {
    a.worst.offer(b.worst);
    a.farthest.offer(b.farthest);
    a.max_rel = fmax(a.max_rel, b.max_rel);
    a.suspects += b.suspects;
    a.largest_magnitude = fmaxf(a.largest_magnitude, b.largest_magnitude);
    a.all_zero = a.all_zero && b.all_zero;
    return a;
  }
};

struct Suspect {
  Index index;
  float actual;
};

struct Comparison {
  const void* actual;
  const void* expected;
  /// Optional. Without it, `tolerance` holds for every element.
  const float* allowed;
  double tolerance;
  Index count;
  /// Elements per block: a multiple of 4.
  Index share;
  /// All three tensors start on a multiple of 16 bytes.
  bool aligned;
  /// One per block.
  Summary* summaries;
  Suspect* suspects;
  Counter* suspect_count;
  Index most_suspects;
};

/// Compares a tensor with its target in one pass over memory.
///
/// Errors are defined in float64, which is slow on most GPUs. So a block first looks at a sample, and from then on a
/// float32 test dismisses every element that is clearly within its allowance and below the sample's extremes.
template <DType kType>
struct Compare : Comparison {
  static constexpr const char* kName = "compare";
  using Shared = Summary;

  struct alignas(16) Four {
    float values[4];
  };

  /// Each is a little below an extreme, by more than float32 rounding can bridge.
  struct Bars {
    float ratio = 0;
    float error = 0;
    float relative = 0;
  };

  NODEDIFF_DEVICE static float below(double value) {
    return value < 1e-30 ? 0.0F : static_cast<float>(fmin(value, 1e30) * (1 - 0x1p-20));
  }

  NODEDIFF_DEVICE static float widen(std::uint32_t bits) {
    return kType == DType::Float16 ? from_half(bits) : from_bfloat(bits);
  }

  NODEDIFF_DEVICE static float load_one(const void* data, Index i) {
    if constexpr (kType == DType::Float32) return static_cast<const float*>(data)[i];
    return widen(static_cast<const std::uint16_t*>(data)[i]);
  }

  NODEDIFF_DEVICE static Four load_four(const void* data, Index i) {
    if constexpr (kType == DType::Float32) return static_cast<const Four*>(data)[i >> 2];
    const std::uint64_t bits = static_cast<const std::uint64_t*>(data)[i >> 2];
    return {{widen(bits & 0xffffU), widen(bits >> 16U & 0xffffU), widen(bits >> 32U & 0xffffU), widen(bits >> 48U)}};
  }

  NODEDIFF_DEVICE void examine(Summary& summary, bool& room, Index i, float got, float wanted, double allowance) const {
    if (is_nan(got) && is_nan(wanted)) return;
    if (is_finite(got) && is_finite(wanted)) {
      const double error = fabs(static_cast<double>(got) - wanted);
      summary.worst.offer({error / allowance, i, got});
      summary.farthest.offer({error, i, got});
      if (wanted != 0) summary.max_rel = fmax(summary.max_rel, error / fabsf(wanted));
      if (error <= allowance) return;
    }
    ++summary.suspects;
    if (!room) return;
    const auto slot = static_cast<Index>(count_up(suspect_count));
    room = slot < most_suspects;
    if (room) suspects[slot] = {i, got};
  }

  NODEDIFF_DEVICE Summary scan(Block& block, Index begin, Index end, const Bars& bars) const {
    const float shared_allowance = below(tolerance);
    const auto partial = [&](int lane) {
      Summary summary;
      bool room = true;
      const auto visit = [&](Index i, float got, float wanted, float allowance) {
        summary.all_zero = summary.all_zero && got == 0;
        if (is_finite(got)) summary.largest_magnitude = fmaxf(summary.largest_magnitude, fabsf(got));
        const float bar = fminf(fminf(bars.ratio * allowance, bars.error), bars.relative * fabsf(wanted));
        if (got == wanted || fabsf(got - wanted) < bar) return;
        examine(summary, room, i, got, wanted, allowed != nullptr ? allowance : tolerance);
      };
      const Index whole = aligned ? begin + (end - begin) / 4 * 4 : begin;
      for (Index i = begin + 4 * lane; i < whole; i += 4 * block.lanes()) {
        const Four got = load_four(actual, i);
        const Four wanted = load_four(expected, i);
        const Four allowance = allowed != nullptr
                                   ? reinterpret_cast<const Four*>(allowed)[i >> 2]
                                   : Four{{shared_allowance, shared_allowance, shared_allowance, shared_allowance}};
        visit(i, got.values[0], wanted.values[0], allowance.values[0]);
        visit(i + 1, got.values[1], wanted.values[1], allowance.values[1]);
        visit(i + 2, got.values[2], wanted.values[2], allowance.values[2]);
        visit(i + 3, got.values[3], wanted.values[3], allowance.values[3]);
      }
      for (Index i = whole + lane; i < end; i += block.lanes()) {
        visit(i, load_one(actual, i), load_one(expected, i), allowed != nullptr ? allowed[i] : shared_allowance);
      }
      return summary;
    };
    return block.reduce(partial, [](const Summary& a, const Summary& b) { return Summary::merge(a, b); });
  }

  NODEDIFF_DEVICE void operator()(Block& block, Index index) const {
    Index begin = index * share;
    const Index end = count - begin < share ? count : begin + share;
    Summary total;
    // The sample, then the rest.
    for (Index step = 8 * block.lanes(); begin < end; step = share) {
      const Index stop = end - begin < step ? end : begin + step;
      const Bars bars{below(fmin(total.worst.measure, 1.0)), below(total.farthest.measure), below(total.max_rel)};
      total = Summary::merge(total, scan(block, begin, stop, bars));
      begin = stop;
    }
    block.once([&] { summaries[index] = total; });
  }
};

}  // namespace nodediff::cuda
