#pragma once

#include <array>

#include "nodediff/op.h"

// The last axis of a signal has extent 1 for real values and 2 for complex ones.

namespace nodediff::op {

/// Inputs: signal, optional length, optional axis (default -2).
struct Dft {
  static constexpr std::string_view kName = "Dft";
  bool inverse = false;
  /// The spectrum, be it the output or the input, holds only the frequencies up to half the length.
  bool onesided = false;

  static std::int64_t axis(const Operands& in);
  std::int64_t length(const Operands& in) const;
  TensorTypes infer(const Operands& in) const;
};

/// Inputs: signal, frame step, optional window, optional frame length.
struct Stft {
  static constexpr std::string_view kName = "Stft";
  bool onesided = true;

  static std::int64_t frame_length(const Operands& in);
  TensorTypes infer(const Operands& in) const;
};

/// Element n is the sum of coefficients[k] cos(2 pi k n / N). Input: the size.
struct CosineWindow {
  static constexpr std::string_view kName = "CosineWindow";
  std::array<double, 3> coefficients{};
  /// N is the size, or else one less.
  bool periodic = true;
  DType dtype = DType::Float32;

  TensorTypes infer(const Operands& in) const { return {{dtype, {in.integer(0)}}}; }
};

/// Inputs: mel bins, DFT length, sample rate, lower and upper edge in hertz.
struct MelWeightMatrix {
  static constexpr std::string_view kName = "MelWeightMatrix";
  DType dtype = DType::Float32;

  TensorTypes infer(const Operands& in) const { return {{dtype, {in.integer(1) / 2 + 1, in.integer(0)}}}; }
};

}  // namespace nodediff::op
