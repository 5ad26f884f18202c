#pragma once

#include <span>

#include "engine/arithmetic/formulas.h"
#include "engine/evaluate/walk.h"

namespace nodediff {

/// How many shadows a window gets before it fails, and how many a trial of bisection gets.
inline constexpr int kAllShadows = 16;
inline constexpr int kFewShadows = 3;
/// After all those come a few more, for errors that pass one by one and fail as a whole.
inline constexpr int kExtraShadows = 2;

/// One way to evaluate a window under its arithmetics.
struct ShadowOptions {
  enum class Kind : std::uint8_t {
    /// With only the roundings that are determined: those of operands from outside the window.
    Determined,
    /// With every rounding that the arithmetics make.
    Rounded,
    /// A shadow: with the noise of float32, and with each rounding that is not determined drawn anew.
    Drawn,
    /// As Determined, and with each result moved by the largest bias that it may have.
    Biased,
  };
  Kind kind = Kind::Drawn;
  int index = 0;
  /// Which way it moves a value before a choice: up (1), down (-1) or at random (0).
  int direction = 0;
  DType carrier = DType::Float32;
  /// It errs as approximations and tolerances may too, which never allows an infinity.
  bool approximates = true;
  /// It asks operators for their range, and gives unseen sums the noise of the worst case where refining would.
  bool thorough = false;
  /// Each reader of a value gets it rounded another way.
  bool splits = false;
  /// Behind a choice, it moves values before a discretiser as far as it finds them uncertain. Otherwise they only
  /// round.
  bool flips = true;
  /// It keeps the sizes that follow from a flip. Otherwise it takes the reference's, so that its values compare.
  bool resizes = false;
};

ShadowOptions shadow_options(int index);

/// Evaluates the sorted nodes, and gives the wanted edges. Their values depend on the options and on their ancestors
/// among the nodes, and on nothing else. Those in `replaced` stand in for the edges' own.
Edges run_shadow(const Context& context, const Conditions& conditions, std::span<const NodeId> nodes,
                 std::span<const ValueId> wanted, const ShadowOptions& options, const Edges& replaced = {});

/// Whether the node rounds its input 0 to a grid, and the conditions leave that rounding in.
bool is_discretiser(const Context& context, const Conditions& conditions, NodeId node);
/// Whether a recorded value may be less precise than the one that its readers got.
bool is_rounded_for_the_record(const Context& context, ValueId edge);
/// The tolerance that the user gave for this very node or its operator. Shadows take it for that node's noise.
std::optional<Tolerance> own_tolerance(const Context& context, const Node& node);

/// 8 times the larger of each deviation and the typical one.
Tensor margin_of(const Tensor& deviations, double typical_deviation);

}  // namespace nodediff
