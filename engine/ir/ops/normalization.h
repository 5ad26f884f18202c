#pragma once

#include "nodediff/op.h"

namespace nodediff::op {

/// Softmax and LogSoftmax.
struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  std::int64_t axis = -1;
  /// All axes from `axis` on count as one, as before opset 13.
  bool flatten = false;
  bool log = false;

  TensorTypes infer(const Operands& in) const;
};

/// Inputs: X, scale, bias, mean, variance; the last four have one element per channel, and may differ from X in type.
/// In training it normalises by the batch's own statistics, and also outputs the running mean and variance.
struct BatchNormalization {
  static constexpr std::string_view kName = "BatchNormalization";
  double epsilon = 1e-5F;
  double momentum = 0.9F;
  bool training = false;

  TensorTypes infer(const Operands& in) const;
};

/// Normalises over the axes from `axis` on. Inputs: X, scale, optional bias, which broadcast to X.
/// Outputs: Y, mean, inverse deviation.
struct LayerNormalization {
  static constexpr std::string_view kName = "LayerNormalization";
  std::int64_t axis = -1;
  double epsilon = 1e-5F;
  /// The type in which the statistics are computed and output.
  DType stash = DType::Float32;

  TensorTypes infer(const Operands& in) const;
};

/// x / sqrt(mean(x^2) + epsilon) scale, over the axes from `axis` on. Inputs: X, and a scale that broadcasts to it.
/// Outputs: Y, of the scale's type, and the inverse root.
struct RmsNormalization {
  static constexpr std::string_view kName = "RmsNormalization";
  std::int64_t axis = -1;
  double epsilon = 1e-5F;
  DType stash = DType::Float32;

  TensorTypes infer(const Operands& in) const;
};

/// Normalises each group of channels of each batch item. Inputs: X, scale, bias.
struct GroupNormalization {
  static constexpr std::string_view kName = "GroupNormalization";
  /// 0 means one per channel, which is InstanceNormalization.
  std::int64_t groups = 0;
  double epsilon = 1e-5F;
  /// Scale and bias have one element per group, as before opset 21, not one per channel.
  bool per_group = false;
  /// Undefined means X's type.
  DType stash = DType::Undefined;

  TensorTypes infer(const Operands& in) const;
};

/// x over its 1- or 2-norm along an axis, or 0 where the norm is 0.
struct LpNormalization {
  static constexpr std::string_view kName = "LpNormalization";
  std::int64_t axis = -1;
  std::int64_t p = 2;

  TensorTypes infer(const Operands& in) const;
};

/// (x - mean) / (deviation + epsilon)
struct MeanVarianceNormalization {
  static constexpr std::string_view kName = "MeanVarianceNormalization";
  std::vector<std::int64_t> axes;
  double epsilon = 1e-9F;
  /// Before opset 29 the variance is defined as E[x^2] - E[x]^2.
  bool by_raw_moments = true;

  TensorTypes infer(const Operands& in) const;
};

/// x / (bias + alpha / size * the sum of squares over `size` neighbouring channels)^beta
struct Lrn {
  static constexpr std::string_view kName = "Lrn";
  std::int64_t size = 1;
  double alpha = 1e-4F;
  double beta = 0.75;
  double bias = 1;

  TensorTypes infer(const Operands& in) const;
};

}  // namespace nodediff::op
