#pragma once

#include "engine/analysis/windows.h"
#include "engine/arithmetic/masks.h"
#include "engine/diagnose/agreement.h"

namespace nodediff {

/// What a conversion gave up in one stretch.
enum class Loss { None, Float32, Float16, BFloat16, Quantised };

Loss loss_of(const Subgraph& stretch);
/// Quantised arithmetic shows in its narrow operands. Moving or converting them is none.
bool is_quantised(const Graph& graph, const Node& node);

/// A quantised stretch this far off is no finding, but may have changed its meaning.
inline constexpr double kSuspiciousLoss = 0.1;

/// How the reference's values fit a narrower type.
enum class RangeFit {
  Fits,
  /// Only huge negative numbers do not, which stand for minus infinity in an attention mask.
  Sentinels,
  Overflows,
};

RangeFit fit_in(const Value& value, DType dtype);

/// The value in another type of the same family, real or integer. Any other value stays as it is.
Value retyped(const Value& value, DType dtype);

}  // namespace nodediff
