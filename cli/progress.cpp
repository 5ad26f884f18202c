#include "cli/progress.h"

#include <algorithm>
#include <condition_variable>
#include <cstdio>

#include "engine/platform/system.h"
#include "engine/support/text.h"

namespace nodediff::cli {
namespace {

constexpr std::int64_t kBarWidth = 24;
constexpr auto kRedrawEvery = std::chrono::milliseconds(80);
constexpr auto kLineEvery = std::chrono::seconds(30);

}  // namespace

ProgressBar::ProgressBar() : enabled_(is_smart_terminal(stderr)) {
  if (!enabled_) printer_ = std::jthread([this](const std::stop_token& stop) { print_lines(stop); });
}

void ProgressBar::print_lines(const std::stop_token& stop) {
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  while (!stopped.wait_for(lock, stop, kLineEvery, [&] { return stop.stop_requested(); })) {
    const auto spent = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start_);
    std::fputs(text("[{} s] {}\n", spent.count(), state_).c_str(), stderr);
  }
}

void ProgressBar::update(std::string_view stage, std::int64_t done, std::int64_t total) {
  if (!enabled_) {
    const std::scoped_lock lock(mutex_);
    state_ = text("{}/{} {}", done, total, stage);
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (drawn_ && now - last_drawn_ < kRedrawEvery) return;
  const std::int64_t filled = total > 0 ? std::clamp<std::int64_t>(done * kBarWidth / total, 0, kBarWidth) : 0;
  const std::string line = text("[{:<{}}] {}/{} {}", std::string(filled, '#'), kBarWidth, done, total, stage);
  std::fprintf(stderr, "\r%s\x1b[K", line.substr(0, columns_of(stderr) - 1).c_str());
  drawn_ = true;
  last_drawn_ = now;
}

void ProgressBar::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace nodediff::cli
