#pragma once

#include <span>

#include "engine/reference/scene.h"
#include "engine/support/remarks.h"

namespace nodediff {

/// How far an algorithm may put a node's first output from the right one, on top of its budget. For a quantiser, how
/// far it may misplace its input.
struct Reach {
  /// Per element. No tensor where it adds nothing.
  Tensor bounds;
  /// Where errors follow the size of whole operands and not each element's own terms: the most that their RMS may be.
  double rms = 0;
};

/// Where a node runs: its window's nodes, sorted.
struct Site {
  const Scene& scene;
  const Node& node;
  std::span<const NodeId> window;
};

/// A known way to compute an operator at the declared precision, which errs more than the plain formula.
struct Algorithm {
  /// When a window that fails is tried against it, although none of its nodes has used it alone.
  enum class Fused {
    Never,
    First,
    /// It errs so much more than the others that it would hide which of them is at work.
    Last,
  };

  /// The note that names it.
  Code code;
  bool (*applies)(const Site& site);
  Reach (*reach)(const Scene& scene, const Node& node, const Values& inputs, const Tensor& output);
  /// The share of a bound by which a shadow moves an element.
  double noise;
  Fused fused;
};

/// Bit i of `Conditions::algorithms` stands for entry i.
std::span<const Algorithm> legal_algorithms();

/// The margin of a quantiser's input, which may be absent, plus the reach of these algorithms.
Tensor widened_margin(const Site& site, unsigned algorithms, const Values& inputs, Tensor margin);

}  // namespace nodediff
