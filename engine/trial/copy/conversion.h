#pragma once

#include "engine/trial/copy/loss.h"
#include "engine/trial/question.h"

// Whether a stretch of a lossy copy means what the original's does: the original's result must be one that the copy
// could give without the roundings that its types and scales state. No executor has a part in that.

namespace nodediff {

/// One stretch, on both sides. Each context holds the values that its side is fed.
struct Conversion {
  const Context& original;
  const Context& copy;
  /// The original's, with the copy's within it. It has one output.
  const Evidence& evidence;
  Loss loss;
  /// As in Copy.
  bool limits_loss = true;
};

struct ConversionVerdict {
  double score = 0;
  /// For a stretch that fails: the question that the copy's result fails, which names the cause.
  std::shared_ptr<Question> failure;
  /// What to say of one that passes.
  std::optional<Remark> note;
};

/// The copy's result has the original's shape, and is finite where that is.
ConversionVerdict judge_conversion(const Conversion& conversion);

/// What a quantised stretch loses by each cause, as shares of 1.
struct LossShares {
  double weights = 1;
  /// The rounding of activations.
  double ranges = 0;
  double clipping = 0;

  /// The largest, as `StretchLoss::cause` names it.
  std::string_view cause() const;
};

LossShares shares_of_loss(const Conversion& conversion);

}  // namespace nodediff
