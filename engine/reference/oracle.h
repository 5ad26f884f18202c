#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "engine/reference/budget.h"
#include "nodediff/executor.h"
#include "nodediff/graph.h"

namespace nodediff {

/// How the oracle rounds. The default gives the reference: float64 arithmetic, rounded once to the declared type.
struct Rounding {
  /// Real types from float16 up are stored at least this wide, and keep their declared type as a label.
  DType carrier = DType::Undefined;

  /// A shadow: another legal rounding. Each result moves by u scale, with signs drawn from the seed.
  bool shadow = false;
  std::uint64_t seed = 0;
  /// Which way a shadow moves a value before a step: up (1), down (-1) or at random (0).
  int direction = 0;
  /// What a shadow's sums may do, and a factor on its noise.
  Arithmetic arithmetic;
  double gain = 1;

  /// For a step: how uncertain each element of input 0 is. It widens the interval, or moves a shadow.
  Tensor margin;
  /// A Cast to a half type rounds, although the carrier is wider.
  bool rounds_half = false;

  /// Only values are wanted, so a kernel may skip the budgets.
  bool values_only = false;
  /// Told of each run of one of the node's bodies, with the body's inputs.
  std::function<void(const Graph& body, const Values& inputs, std::int64_t iteration)> on_body;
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
