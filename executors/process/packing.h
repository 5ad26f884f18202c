#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/trial/question.h"

namespace nodediff::process {

/// Decides which windows share a model. One that a runtime refuses spoils its whole pack, so this finds such windows
/// in few loads, and keeps their like out of later packs.
class Packing {
 public:
  /// Loads and runs one model of these windows, and gives their answers in order.
  using Attempt = std::function<Result<std::vector<std::optional<Outputs>>>(std::span<const Evidence* const>)>;

  Packing(int width, Attempt attempt) : width_(width), attempt_(std::move(attempt)) {}

  /// As `Executor::run_together`.
  std::vector<std::optional<Outputs>> run(std::span<const Evidence* const> windows, int& loads);

 private:
  struct Member;
  /// Whether they ran as one model. If that is `known_to_fail`, it is not tried.
  bool run_or_divide(std::span<Member> members, bool known_to_fail, int& loads);
  /// Puts like windows together, and gives the place to divide them; 0 if all are alike.
  std::size_t arrange(std::span<Member> members) const;

  int width_;
  Attempt attempt_;
  std::mutex mutex_;
  /// Whether windows of this signature ran.
  std::map<std::string, bool> ran_;
};

}  // namespace nodediff::process
