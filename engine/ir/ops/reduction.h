#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// Inputs: X, optional axes. Max and Min hand on NaN.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  enum class Kind { Sum, Mean, Max, Min, Prod, SumSquare, L1, L2, LogSum, LogSumExp };
  Kind kind = Kind::Sum;
  bool keep_dims = true;
  /// No axes means none rather than all. Each element is then reduced by itself, so SumSquare still squares.
  bool empty_means_none = false;

  /// The reduced axes, ascending and counted from the front.
  std::vector<std::int64_t> resolve(const Operands& in) const;
  TensorTypes infer(const Operands& in) const;
};

/// ArgMax and ArgMin.
struct ArgExtreme {
  static constexpr std::string_view kName = "ArgExtreme";
  bool largest = true;
  std::int64_t axis = 0;
  bool keep_dims = true;
  /// The last of equal elements wins, not the first.
  bool last = false;

  static OpTraits traits() { return {.decider = true}; }
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, K. Outputs: values, indices. Of equal elements the first comes first.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  std::int64_t axis = -1;
  bool largest = true;
  bool sorted = true;

  OpTraits traits() const { return {.decider = true, .unordered = !sorted}; }
  TensorTypes infer(const Operands& in) const;
};

/// CumSum and CumProd. Inputs: X, axis.
struct Cumulative {
  static constexpr std::string_view kName = "Cumulative";
  bool multiplies = false;
  bool exclusive = false;
  bool reverse = false;

  static TensorTypes infer(const Operands& in);
};

/// 1 at the first largest element along an axis, and 0 elsewhere.
struct Hardmax {
  static constexpr std::string_view kName = "Hardmax";
  std::int64_t axis = -1;
  /// All axes from `axis` on count as one, as before opset 13.
  bool flatten = false;

  static OpTraits traits() { return {.decider = true}; }
  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
