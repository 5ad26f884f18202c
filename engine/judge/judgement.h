#pragma once

#include <memory>
#include <optional>

#include "engine/judge/compare.h"

namespace nodediff {

/// How many shadows may be spent on acquitting a result.
enum class Effort {
  /// The first few, which is enough to steer a search.
  Brief,
  /// All, unless an output is still far out after the first few.
  Hurried,
  Full,
};

/// What a judge makes of all the outputs of a window.
struct Judgement {
  /// Of all outputs, with the fault of the first that is wrong.
  Comparison comparison;
  /// That output, its value as it was judged, and the judge that convicted it.
  ValueId edge = kAbsent;
  Value given;
  std::shared_ptr<const Judge> judge;
  /// Its place among the outputs, where edges do not tell them apart.
  std::size_t position = 0;

  /// The last node was held to its own budget.
  bool alone = false;
  /// The allowance that it was last held to over the signal, at the output where that is largest, and at most 1. A
  /// relative error of that size would have failed. Nothing where no output is real, or all are zeros.
  std::optional<double> resolution;
  /// Why its difference is benign.
  std::optional<Remark> excuse;
  /// What to say of the subject as a whole.
  std::optional<Remark> note;
  /// The legal algorithms that it needed to pass, as in `Conditions`.
  unsigned algorithms = 0;
  /// It passed by a fixed tolerance or as one of several right results, so shadows cannot account for its error.
  bool beyond_shadows = false;
  /// The results follow a shadow that keeps halves in float32 more closely than they follow the reference.
  bool carried_wider = false;
  /// An output's shape depends on rounding, so its elements were not compared.
  bool unsettled_shape = false;

  bool passed() const { return comparison.passed(); }
};

}  // namespace nodediff
