#pragma once

#include <string>
#include <vector>

#include "driver/converted/pairing.h"
#include "nodediff/result.h"

namespace nodediff::converted {

/// What a conversion gave up in one stretch.
enum class Narrowing { None, Float32, Float16, BFloat16, Quantised };

Narrowing narrowing_of(const Stretch& stretch);

/// How far a value is from the reference's.
struct Distance {
  /// The RMS error over the reference's RMS. Infinite for another shape, and where only one is finite.
  double relative = 0;
  /// Elements that are finite in the reference alone.
  std::int64_t overflowed = 0;
};

Distance distance_between(const Value& expected, const Value& actual);

/// How the reference's values fit a narrower type.
enum class Fit {
  Fits,
  /// Only huge negative numbers do not, which stand for minus infinity in an attention mask.
  Sentinels,
  Overflows,
};

Fit fit_in(const Value& value, DType dtype);

/// The value in another type of the same family, real or integer. Any other value stays as it is.
Value retyped(const Value& value, DType dtype);

/// Sorts the losses, worst first, marks those to keep precise, and adds a note that names their nodes.
void rank_losses(CandidateResult& result);

}  // namespace nodediff::converted
