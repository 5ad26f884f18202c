#pragma once

#include "engine/ir/ops/elementwise.h"

namespace nodediff::op {

/// RNN, GRU and LSTM. Inputs: X, W, R, and optionally B, lengths, initial h, initial c and peepholes.
/// Outputs: Y, the last h, the last c.
struct Recurrent {
  static constexpr std::string_view kName = "Recurrent";
  enum class Cell { Simple, Gru, Lstm };
  enum class Direction { Forward, Reverse, Both };
  /// outer function(inner x) + offset
  struct Activation {
    std::optional<Unary> function;
    double inner = 1;
    double outer = 1;
    double offset = 0;
  };

  Cell cell = Cell::Simple;
  Direction direction = Direction::Forward;
  /// Those of the first direction, then those of the second.
  std::vector<Activation> activations;
  /// 0 leaves it to R.
  std::int64_t hidden_size = 0;
  /// Bounds what the gates are computed from.
  std::optional<double> clip;
  bool batch_first = false;
  bool linear_before_reset = false;
  /// The forget gate is 1 minus the input gate.
  bool coupled = false;
  /// W and R are transposed 8-bit matrices, with their scales and zero points as inputs 8 to 11. Each product
  /// quantises its other operand over that operand's own range.
  bool quantized = false;

  std::int64_t directions() const { return direction == Direction::Both ? 2 : 1; }
  std::int64_t gates() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
  /// Of R.
  std::int64_t hidden_axis() const { return quantized ? 1 : 2; }
  OpTraits traits() const { return {.product = !quantized, .decider = quantized}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
