#pragma once

#include <span>

#include "engine/reference/scene.h"
#include "engine/support/remarks.h"

namespace nodediff {

/// How far an algorithm may put a node's first output from the right one, on top of its budget.
struct Reach {
  /// Per element. No tensor where it adds nothing.
  Tensor bounds;
  /// Where errors follow the size of whole operands and not each element's own terms: the most that their RMS may be.
  double rms = 0;
};

/// A known way to compute an operator at the declared precision, which errs more than the plain formula.
struct Algorithm {
  /// The note that names it.
  Code code;
  bool (*applies)(const Scene& scene, const Node& node);
  Reach (*reach)(const Scene& scene, const Node& node, const Values& inputs, const Tensor& output);
  /// The share of a bound by which a shadow moves an element.
  double noise;
  /// A fused kernel may use it although the node alone does not.
  bool fused;
};

/// Bit i of `Conditions::algorithms` stands for entry i.
std::span<const Algorithm> legal_algorithms();

}  // namespace nodediff
