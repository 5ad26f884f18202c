#pragma once

#include <cstdint>

#include "nodediff/graph.h"

// What the reference knows of a Loop before it runs one.

namespace nodediff::cpu {

/// Counts one loop's iterations together with those of the loops that it runs within, and that run within it.
class TripCounter {
 public:
  /// `certain` is how many iterations are sure to come. Throws Error if that alone passes the limit.
  explicit TripCounter(std::int64_t certain);
  TripCounter(const TripCounter&) = delete;
  TripCounter& operator=(const TripCounter&) = delete;
  ~TripCounter();

  /// Call it as each iteration starts. Throws Error past the limit.
  void count();

 private:
  TripCounter* outer_;
  TripCounter* outermost_;
  double certain_;
  std::int64_t total_ = 0;
  /// An iteration has started, and no inner one has been counted in its place.
  bool fresh_ = false;
};

/// Whether a Loop's body hands a true condition on as true.
bool keeps_condition(const Graph& body);

/// Whether a graph's output is its input with items appended, and nothing else reads either.
bool only_appends(const Graph& graph, std::size_t input, std::size_t output);

}  // namespace nodediff::cpu
