#pragma once

#include <span>
#include <unordered_map>

#include "engine/reference/narrow.h"
#include "engine/reference/scene.h"

namespace nodediff {

/// How many shadows a window gets before it fails, and how many a trial of bisection gets.
inline constexpr int kAllShadows = 16;
inline constexpr int kFewShadows = 3;

/// Arithmetic in a narrower format.
struct Narrowing {
  enum class Mode { Nearest, Truncate, Jitter };
  Narrow format = Narrow::None;
  Mode mode = Mode::Nearest;
  /// Results are rounded as well as operands. TF32 never is, and touches products only.
  bool results = false;
};

/// The narrowing that shadow `index` uses for this arithmetic.
Narrowing narrowing_of(const Arithmetic& arithmetic, int index);

/// Evaluates the sorted nodes with another legal rounding, and gives the wanted edges. Their values depend on the
/// index and on their ancestors among the nodes, and on nothing else.
std::unordered_map<ValueId, Value> run_shadow(const Scene& scene, const Conditions& conditions,
                                              std::span<const NodeId> nodes, std::span<const ValueId> wanted, int index,
                                              const Narrowing& narrowing);

/// 8 times the larger of each deviation and the typical one.
Tensor margin_of(const Tensor& deviations, double typical_deviation);

}  // namespace nodediff
