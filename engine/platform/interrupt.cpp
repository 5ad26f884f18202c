#include "engine/platform/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <string_view>
#include <tuple>

namespace nodediff {
namespace {

std::atomic<bool> interrupted = false;

void on_interrupt(int signal) {
  constexpr std::string_view kAdvice = "\nnodediff: stopping; Ctrl-C again gives up the report\n";
  std::signal(signal, SIG_DFL);
  interrupted = true;
  std::ignore = write(STDERR_FILENO, kAdvice.data(), kAdvice.size());
}

}  // namespace

void stop_on_interrupt() {
  // A shell starts a background job with the signal ignored.
  if (std::signal(SIGINT, on_interrupt) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
}

bool was_interrupted() { return interrupted; }

}  // namespace nodediff
