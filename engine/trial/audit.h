#pragma once

#include <functional>

#include "engine/trial/loss.h"
#include "engine/trial/question.h"

// Holds a lossy stretch to what its own types and scales can explain. docs/dumps.md has the method.

namespace nodediff {

/// Takes values of the outputs of the copy's window, and gives those of the original's that they stand for.
using InOriginalForm = std::function<Values(const Values&)>;

struct Audit {
  /// The error over what is explained, so above 1 fails.
  double score = 0;
  /// For one that fails: the question that convicts it, and names the cause. Without one it may still appeal to the
  /// rounding of its arithmetic.
  std::shared_ptr<Question> conviction;
  /// What to say of one that passes.
  std::optional<Remark> note;
};

/// The evidence has the copy's within it. `actual` is what the executor gave, with finite values of the right shapes.
Audit audit_loss(const Oracle& oracle, const Evidence& evidence, Loss loss, const Values& actual,
                 const InOriginalForm& in_original_form);

/// What a quantised stretch loses by each cause, as shares of 1.
struct Sources {
  double weights = 1;
  /// The rounding of activations.
  double ranges = 0;
  double clipping = 0;

  /// The largest, as `StretchLoss::cause` names it.
  std::string_view cause() const;
};

Sources sources_of_loss(const Oracle& oracle, const Evidence& evidence, const InOriginalForm& in_original_form);

}  // namespace nodediff
