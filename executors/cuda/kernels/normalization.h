#pragma once

#include "executors/cuda/kernels/reduction.h"

namespace nodediff::cuda {

/// One block per line.
struct Softmax {
  static constexpr const char* kName = "softmax";
  using Shared = float;
  Ref x;
  Ref y;
  Lines lines;
  bool logarithm;

  NODEDIFF_DEVICE void operator()(Block& block, Index line) const {
    const Index start = lines.start(line);
    const auto value = [&](Index i) { return load_float(x, start + i * lines.stride); };
    const float peak = block.largest(lines.length, value);
    const float sum = block.sum(lines.length, [&](Index i) { return expf(value(i) - peak); });
    block.each(lines.length, [&](Index i) {
      const float shifted = value(i) - peak;
      store_float(y, start + i * lines.stride, logarithm ? shifted - logf(sum) : expf(shifted) / sum);
    });
  }
};

/// Layer, RMS, group and instance normalisation. One block per row of `length` neighbours.
struct Normalize {
  static constexpr const char* kName = "normalize";
  using Shared = float;
  Ref x;
  Ref scale;
  /// Optional, as are `means` and `inverse_deviations`.
  Ref bias;
  Ref y;
  Ref means;
  Ref inverse_deviations;
  /// From an element to its scale and bias.
  Walk walk;
  Index length;
  float epsilon;
  bool centres;

  NODEDIFF_DEVICE void operator()(Block& block, Index row) const {
    const Index start = row * length;
    const auto size = static_cast<float>(length);
    const float mean = centres ? block.sum(length, [&](Index i) { return load_float(x, start + i); }) / size : 0;
    const float squares = block.sum(length, [&](Index i) {
      const float distance = load_float(x, start + i) - mean;
      return distance * distance;
    });
    const float inverse = 1 / sqrtf(squares / size + epsilon);
    block.each(length, [&](Index i) {
      const Walk::Offsets at = walk(start + i);
      const float scaled = (load_float(x, start + i) - mean) * inverse * load_float(scale, at.a);
      store_float(y, start + i, bias ? scaled + load_float(bias, at.b) : scaled);
    });
    block.once([&] {
      if (means) store_float(means, row, mean);
      if (inverse_deviations) store_float(inverse_deviations, row, inverse);
    });
  }
};

/// One block per line.
struct UnitNorm {
  static constexpr const char* kName = "unit-norm";
  using Shared = float;
  Ref x;
  Ref y;
  Lines lines;
  bool euclidean;

  NODEDIFF_DEVICE void operator()(Block& block, Index line) const {
    const Index start = lines.start(line);
    const auto value = [&](Index i) { return load_float(x, start + i * lines.stride); };
    const Norm norm = euclidean ? Norm::of(block, lines.length, value)
                                : Norm{block.sum(lines.length, [&](Index i) { return fabsf(value(i)); }), 0};
    block.each(lines.length, [&](Index i) {
      store_float(y, start + i * lines.stride, norm.factor == 0 ? 0 : ldexpf(value(i), -norm.exponent) / norm.factor);
    });
  }
};

/// One item per element.
struct BatchNorm {
  static constexpr const char* kName = "batch-norm";
  Ref x;
  Ref scale;
  Ref bias;
  Ref mean;
  Ref variance;
  Ref y;
  Lines channels;
  float epsilon;

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index rest = i;
    peel(rest, channels.stride);
    const Index c = peel(rest, channels.length);
    const float normal = (load_float(x, i) - load_float(mean, c)) / sqrtf(load_float(variance, c) + epsilon);
    store_float(y, i, normal * load_float(scale, c) + load_float(bias, c));
  }
};

/// One item per element.
struct LocalResponse {
  static constexpr const char* kName = "local-response";
  Ref x;
  Ref y;
  Lines channels;
  Index size;
  float alpha;
  float beta;
  float bias;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Index c = i / channels.stride % channels.length;
    float squares = 0;
    for (Index k = c < (size - 1) / 2 ? 0 : c - (size - 1) / 2; k - c <= size / 2 && k < channels.length; ++k) {
      const float v = load_float(x, i + (k - c) * channels.stride);
      squares += v * v;
    }
    store_float(y, i, load_float(x, i) / powf(bias + alpha / static_cast<float>(size) * squares, beta));
  }
};

}  // namespace nodediff::cuda
