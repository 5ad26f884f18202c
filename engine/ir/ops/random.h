#pragma once

#include "engine/ir/shapes.h"
#include "nodediff/op.h"

namespace nodediff::op {

/// Independent draws: offset + spread times a standard one. Bernoulli takes its probabilities from the input.
struct Random {
  static constexpr std::string_view kName = "Random";
  enum class Distribution { Normal, Uniform, Bernoulli };
  Distribution distribution = Distribution::Normal;
  /// Undefined: the input's.
  DType dtype = DType::Undefined;
  std::uint64_t seed = 0;
  /// None: the input's.
  std::optional<Shape> shape = {};
  double offset = 0;
  double spread = 1;

  static OpTraits traits() { return {.random = true}; }
  TensorTypes infer(const Operands& in) const {
    return {{dtype != DType::Undefined ? dtype : in.dtype(0), shape ? *shape : in.shape(0)}};
  }
};

/// Input: unnormalised log-probabilities, shaped [batch, classes].
struct Multinomial {
  static constexpr std::string_view kName = "Multinomial";
  std::int64_t samples = 1;
  DType dtype = DType::Int32;
  std::uint64_t seed = 0;

  static OpTraits traits() { return {.random = true}; }
  TensorTypes infer(const Operands& in) const {
    require_rank(in, 0, 2, 2);
    return {{dtype, {in.shape(0)[0], samples}}};
  }
};

/// A Dropout that may drop. Inputs: X, optional ratio, training mode. Outputs: Y, mask.
struct TrainingDropout {
  static constexpr std::string_view kName = "TrainingDropout";
  std::uint64_t seed = 0;

  static OpTraits traits() { return {.elementwise = true, .random = true}; }
  static TensorTypes infer(const Operands& in) { return {in.type(0), {DType::Bool, in.shape(0)}}; }
};

}  // namespace nodediff::op
