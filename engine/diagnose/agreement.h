#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nodediff/graph.h"
#include "nodediff/result.h"

namespace nodediff {

/// Stands for minus infinity, which JSON lacks: the forms differ, or only one side is NaN or infinite.
inline constexpr double kNoAgreement = -999;

/// How far a value is from the reference's.
struct Distance {
  /// The RMS error over the reference's RMS. Infinite for another shape, and where only one is finite.
  double relative = 0;
  /// Elements that are finite in the reference alone.
  std::int64_t overflowed = 0;
  double max_abs = 0;
  double max_rel = 0;

  double decibels() const;
  void merge(const Distance& other);
};

Distance distance_between(const Value& expected, const Value& actual);

/// The SQNR, which is infinite for equal values.
double decibels_of(const Agreement& agreement);

/// Of any two values, with no name and no top-1.
Agreement agreement_between(const Value& expected, const Value& actual);

/// Measures a graph's outputs on one set of inputs, leaving out the positions that a mask among those calls padding.
class OutputMetrics {
 public:
  /// Takes one value per input of the graph.
  OutputMetrics(const Graph& graph, std::span<const Value> inputs);

  Agreement measure(ValueId output, const Value& expected, const Value& actual) const;

  /// By batch item and position.
  struct Mask {
    std::int64_t batch = 0;
    std::int64_t length = 0;
    std::vector<bool> padding;
  };

 private:
  const Graph& graph_;
  std::vector<Mask> masks_;
};

/// Adds one sample to the `earlier` ones: each output keeps its worst SQNR and cosine, and its mean top-1.
void merge_agreements(std::vector<Agreement>& all, const std::vector<Agreement>& sample, int earlier);

}  // namespace nodediff
