#pragma once

#include <memory>
#include <vector>

#include "engine/judge/compare.h"

// Tests of a tensor's errors as a whole. A bound on each element admits any bias below it, and where the bound is wide,
// any noise. They look at a sample of the elements, without those that are masked or not finite.

namespace nodediff {

/// Other right results for one tensor, whose errors a candidate's must resemble in size, mean and slope.
class Ensemble {
 public:
  enum class Kind {
    /// Its errors are one draw, and might as well have had the other sign.
    Random,
    /// It leans on purpose, so it excuses a lean that way and of that size only.
    Leaning,
  };

  Ensemble(const Tensor& expected, bool after_choice, std::int64_t most = kMostSampled);

  /// The elements that it looks at.
  const std::vector<std::int64_t>& indices() const;
  /// Takes one value per index.
  void add(std::vector<double> values, Kind kind);
  void add(const Tensor& member, Kind kind);
  /// Against the members so far.
  Overall test() const;

  static constexpr std::int64_t kMostSampled = 4096;
  struct Sample;

 private:
  struct Member {
    std::vector<double> errors;
    Kind kind;
  };

  std::shared_ptr<const Sample> sample_;
  DType dtype_;
  bool after_choice_;
  std::vector<Member> members_;
};

/// Which elements may share a rounding error, besides those of equal value.
enum class Sharing { None, Rows };

/// For half-precision results that are each within an ulp: those that differ from the reference do so both ways.
Overall rounds_to_nearest(Sharing sharing);

/// For sums that may accumulate in float16: they err like such an accumulator.
Overall errs_like_half_accumulator(const Tensor& expected, const Budget& budget);

/// For an algorithm with a normwise bound, which is the criterion's deviations: the errors' RMS is at most this on
/// top of the plain formula's, and they have no mean, slope or outlier.
Overall is_featureless(double largest_rms);

/// The allowance over the signal, as RMS and at most 1. Nothing where the value is not real, or is all zeros.
std::optional<double> resolution_of(const Judge& judge);

}  // namespace nodediff
