#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "nodediff/executor.h"

namespace nodediff {

/// |actual - expected| <= atol + rtol |expected|, in place of the derived budget of real elements.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

/// The most specific one applies.
struct Tolerances {
  std::optional<Tolerance> all;
  std::map<std::string, Tolerance> by_op;
  std::map<std::string, Tolerance> by_node;

  std::optional<Tolerance> of(const Node& node) const {
    if (const auto found = by_node.find(node.name); found != by_node.end()) return found->second;
    if (const auto found = by_op.find(node.op_type); found != by_op.end()) return found->second;
    return all;
  }
};

inline constexpr const char* kStoppedReason = "the check was stopped before it";

struct CheckSettings {
  std::uint64_t seed = 0;
  /// The node pass alone.
  bool quick = false;
  bool allow_unchecked = false;
  /// Accepted on top of what each executor declares.
  Arithmetic allowed;
  Tolerances tolerances;
  /// Fill in each node's drift, which costs one more pass.
  bool measure_drift = false;
  /// Keep what reproducers are made from.
  bool keep_evidence = false;
  /// Called from any thread, one at a time.
  std::function<void(std::string_view stage, std::int64_t done, std::int64_t total)> progress;
  /// Once this is true, no further trial begins. Called from any thread.
  std::function<bool()> stopped;

  bool is_stopped() const { return stopped && stopped(); }
  void report(std::string_view stage, std::int64_t done, std::int64_t total) const {
    if (progress) progress(stage, done, total);
  }
};

}  // namespace nodediff
