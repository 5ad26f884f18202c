#pragma once

#include <memory>
#include <vector>

#include "engine/judge/compare.h"

// Tests of a tensor's errors together. A bound on each element admits any bias below it, and where the bound is wide,
// any noise. docs/verdicts.md has the method.

namespace nodediff {

/// A right result, and other right results whose errors a candidate's must resemble. With none of those, its errors are
/// held to the judge's criterion alone. Copies are cheap.
class Ensemble {
 public:
  enum class Errors {
    Dense,
    /// Behind a choice: a few elements move by whole steps, and ties may all fall one way.
    Sparse,
  };

  explicit Ensemble(const Tensor& centre, Errors errors = Errors::Dense);

  void add(const Tensor& member);
  /// A result in which each element has the largest bias that a right one may.
  void set_biased(const Tensor& member) { biased_ = member; }
  bool has_biased() const { return static_cast<bool>(biased_); }

  /// Tests the RMS, and the slope and mean in the whole tensor and in each row and channel. `actual` is dense.
  Departure test(const Judge& judge, const Tensor& actual) const;
  /// How much of the noise that the judge expects is there, once a gain is taken off: the least of that where it
  /// expects little, and where much. Too few elements give 1.
  double level_of(const Judge& judge, const Tensor& actual) const;
  /// The gain that would have failed the test of the slope, unless too few elements differ for any to.
  std::optional<double> gain_shown(const Judge& judge, const Tensor& actual) const;
  /// Errors of this RMS would fail. Infinite without members.
  double largest_rms() const;

 private:
  struct Line;
  struct Profile;
  struct Member;

  std::vector<double> units_without(const Member* left_out) const;
  double loudest(std::span<const double> errors, double& loudness) const;
  Departure test_rms(const Judge& judge, std::span<const double> errors) const;
  Departure test_lines(const Judge& judge, const Tensor& actual) const;
  double floor_of(const Judge& judge, const Line& line, std::size_t way) const;

  std::shared_ptr<const Profile> profile_;
  Errors errors_;
  std::vector<std::shared_ptr<const Member>> members_;
  /// The largest of the members' typical errors.
  double typical_ = 0;
  Tensor biased_;
};

}  // namespace nodediff
