#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace nodediff::cli {

/// A one-line progress bar on standard error, wiped when this dies. Without a terminal it is a line now and then,
/// whether or not anything has changed. Not thread-safe.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(std::string_view stage, std::int64_t done, std::int64_t total);
  void clear();

 private:
  void print_lines(const std::stop_token& stop);

  bool enabled_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point last_drawn_ = start_;
  std::mutex mutex_;
  std::string state_ = "starting";
  std::jthread printer_;
};

}  // namespace nodediff::cli
