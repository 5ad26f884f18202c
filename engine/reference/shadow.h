#pragma once

#include <span>
#include <unordered_map>

#include "engine/reference/narrow.h"
#include "engine/reference/scene.h"

namespace nodediff {

/// How many shadows a window gets before it fails, and how many a trial of bisection gets.
inline constexpr int kAllShadows = 16;
inline constexpr int kFewShadows = 3;
/// After all those come a few more, for errors that pass one by one and fail as a whole.
inline constexpr int kExtraShadows = 3;

/// Arithmetic in a narrower format.
struct Narrowing {
  enum class Mode { Nearest, Truncate, Jitter };
  Narrow format = Narrow::None;
  Mode mode = Mode::Nearest;
  /// Results are rounded as well as operands. TF32 never is, and touches products only.
  bool results = false;
};

/// One legal way to round.
struct Recipe {
  std::string_view name;
  /// How it rounds to a narrow format that the candidate is allowed.
  Narrowing::Mode mode = Narrowing::Mode::Jitter;
  /// Which way it moves a value before a step: up (1), down (-1) or at random (0).
  int direction = 0;
  DType carrier = DType::Float32;
  /// Recorded sums get the noise of the worst case, where an appeal would grant it.
  bool lines_up = false;
  /// Half results are rounded again, at random, and what tanh changes in a GELU gets random signs. Otherwise each is
  /// one draw only, which may be small just where later nodes amplify errors.
  bool redraws = false;
  /// A node that may round a factor of its own moves all its elements the same way.
  bool shares_errors = false;
  /// An operand whose error can reach a pole gives NaN, which stands for any value. One that can reach a kink passes
  /// it.
  bool meets_poles = false;
  /// Behind a choice, it moves values before a step as far as it finds them uncertain. Otherwise they only round.
  bool tips = true;
  /// A factor on the noise of float32 arithmetic.
  double loudness = 1;
};

/// The recipe of the shadow with this index.
const Recipe& recipe_of(int index);

/// The tolerance that the user gave for this very node or its operator. Shadows take it for that node's noise.
std::optional<Tolerance> own_tolerance(const Scene& scene, const Node& node);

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
