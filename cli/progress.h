#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace nodediff::cli {

/// A one-line progress bar on standard error, drawn only on a terminal and wiped when this dies. Not thread-safe.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(std::string_view stage, std::int64_t done, std::int64_t total);
  void clear();

 private:
  bool enabled_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace nodediff::cli
