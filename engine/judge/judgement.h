#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "engine/evaluate/node_arithmetic.h"
#include "engine/judge/compare.h"

namespace nodediff {

/// How many shadows may be spent on a result that has not passed yet.
enum class Effort {
  /// The first few, which is enough to steer a search.
  Brief,
  /// All, unless an output is still far out after the first few.
  Hurried,
  Full,
  /// As Hurried, and to the end even if the check is stopped.
  Explaining,
};

/// What a judge makes of all the outputs of a window.
struct Judgement {
  /// Of all outputs, with the fault of the first that is wrong.
  Comparison comparison;
  /// That output, its value as it was judged, and the judge that it failed.
  ValueId edge = kAbsent;
  Value given;
  std::shared_ptr<const Judge> judge;
  /// Its place among the outputs, where edges do not tell them apart.
  std::size_t position = 0;

  /// The places of all outputs that did not pass.
  std::vector<std::size_t> open;
  /// It lies behind a discretiser or a comparison, which the least error can flip.
  bool after_choice = false;

  /// The last node was held to its own budget.
  bool alone = false;
  /// A relative error of this size would have failed, at the output where that is largest. It is at most 1, and nothing
  /// where no output is real, or all are zeros.
  std::optional<double> resolution;
  /// Of a window that passed: the largest error of an element, over the typical value of its output.
  double error = INFINITY;
  /// Why its difference is benign.
  std::optional<Remark> benign_reason;
  /// What to say of the source as a whole.
  std::optional<Remark> note;
  /// What a lone node's results fitted, and the names of all that these nodes' did.
  NodeArithmetic fitted;
  std::vector<std::string> arithmetic;
  /// It passed by a fixed tolerance or as one of several right results, so shadows cannot account for its error.
  bool beyond_shadows = false;
  /// The results follow a shadow that keeps halves in float32 more closely than they follow the reference.
  bool carried_wider = false;
  /// An output's shape depends on rounding, so its elements were not compared.
  bool unsettled_shape = false;

  bool passed() const { return comparison.passed(); }
  /// Of one that passed: the relative size of the largest fault that may have reached its outputs.
  double doubt() const { return unsettled_shape ? 1 : std::min(resolution.value_or(0), error); }
};

}  // namespace nodediff
