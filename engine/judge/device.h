#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "nodediff/tensor.h"

namespace nodediff {

/// What a tensor is held to, element by element: |actual - expected| <= allowed, or both the same infinity, or both
/// NaN. The difference is taken in float64.
struct Target {
  /// Dense, and of the type and shape of the tensor to be judged. Float32, Float16 or BFloat16.
  Tensor expected;
  /// Dense Float32 and finite; no tensor where nothing is allowed.
  Tensor allowed;

  /// A device judge keeps its copies here, so that every candidate on that device shares them.
  mutable std::mutex mutex;
  mutable std::vector<std::pair<Device, std::shared_ptr<void>>> uploads;
};

/// The summary of one pass over a tensor. Ties between elements go to the lowest index.
struct Screening {
  struct Element {
    std::int64_t index = -1;
    double actual = 0;
  };

  std::int64_t suspect_count = 0;
  /// Elements that miss their target, in any order: all of them, unless there are more than kMostSuspects.
  std::vector<Element> suspects;
  /// Among elements where both values are finite and differ: the largest error over allowed, and the largest error.
  Element worst;
  Element farthest;
  /// The largest error over |expected|, among those where that is not 0.
  double max_rel = 0;
  /// Of the finite actual values.
  double largest_magnitude = 0;
  bool all_zero = true;

  static constexpr std::int64_t kMostSuspects = 65536;
};

/// Compares tensors where they lie. Throws Error if the device fails.
class DeviceJudge {
 public:
  virtual ~DeviceJudge() = default;
  /// `actual` is row-major, and its storage gave this judge.
  virtual Screening screen(const Tensor& actual, const Target& target) const = 0;
  /// Two row-major tensors of one type and shape on this device, with one tolerance for all elements.
  virtual Screening screen(const Tensor& actual, const Tensor& expected, double allowed) const = 0;
};

}  // namespace nodediff
