#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "engine/evaluate/budget.h"
#include "engine/evaluate/node_arithmetic.h"
#include "nodediff/executor.h"
#include "nodediff/graph.h"

namespace nodediff {

class Multiplier;

/// How the oracle rounds. The default gives the reference: float64 arithmetic, rounded once to the declared type.
struct Rounding {
  /// Real types from float16 up are stored at least this wide, and keep their declared type as a label.
  DType carrier = DType::Undefined;

  /// A shadow: another legal rounding. Each result moves by u scale, with signs drawn from the seed.
  bool shadow = false;
  std::uint64_t seed = 0;
  /// Which way a shadow moves a value before a discretiser: up (1), down (-1) or at random (0).
  int direction = 0;
  /// A factor on a shadow's noise.
  double gain = 1;
  /// A shadow errs as approximations may, and not only by rounding.
  bool approximates = true;
  /// What the specification leaves open has one right value all the same, so no shadow gives another.
  bool definite = false;

  /// The caller rounds the node's own operands and results. This is for what happens inside it.
  NodeArithmetic arithmetic;
  /// How the values inside it that have a narrow format are rounded, as for `round_all`. With 0 they are not.
  double stretch = 0;
  /// What the candidate gave for output 0, to which a kernel fits the narrow factors that its rows may have.
  Tensor given;
  /// For a converted copy: what its quantisers do. A shadow then moves codes that are rounded by up to half a step.
  std::optional<Clipping> clipping;
  /// The operator is a part of another, or lies in its body.
  bool inner = false;

  /// For a discretiser: how uncertain each element of input 0 is. It widens the interval, or moves a shadow.
  Tensor margin;
  /// A Cast to a half type rounds, although the carrier is wider.
  bool rounds_half = false;

  /// A product's factors are whole numbers that int16 holds, and int32 holds their sums.
  bool small_integers = false;
  /// Only values are wanted, so a kernel may skip the budgets.
  bool values_only = false;
  /// Told of each run of one of the node's bodies, with the body's inputs.
  std::function<void(const Graph& body, const Values& inputs, std::int64_t iteration)> on_body;
  /// The device that is offered the products. An oracle that has one sets it.
  const Multiplier* multiplier = nullptr;
};

/// The source of right values and budgets: a pure, thread-safe function of a node and its inputs.
class Oracle {
 public:
  virtual ~Oracle() = default;
  /// Takes one value per input of the node. Fails with Unsupported where the oracle lacks the operator or type, and
  /// with Error where the inputs are invalid for it.
  virtual Result<Expected> evaluate(const Node& node, std::span<const Value> inputs,
                                    const Rounding& rounding) const = 0;
};

/// Tensors that can only be read: a dump, stored outputs, or what a converted model gave.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual bool has(ValueId edge) const = 0;
  /// Throws Error if it cannot be read.
  virtual Value observed(ValueId edge) const = 0;
};

}  // namespace nodediff
