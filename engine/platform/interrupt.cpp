#include "engine/platform/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <tuple>

namespace nodediff {
namespace {

std::atomic<bool> interrupted = false;
const char* last_advice = "";

void print(const char* message) { std::ignore = write(STDERR_FILENO, message, std::strlen(message)); }

/// A shell starts a background job with the signal ignored, and so it stays.
void handle(int signal, void (*handler)(int)) {
  if (std::signal(signal, handler) == SIG_IGN) std::signal(signal, SIG_IGN);
}

}  // namespace

void stop_on_interrupt() {
  handle(SIGINT, [](int signal) {
    std::signal(signal, SIG_DFL);
    interrupted = true;
    print("\nnodediff: stopping; Ctrl-C again gives up the report\n");
  });
}

bool was_interrupted() { return interrupted; }

void advise_on_interrupt(const char* advice) {
  last_advice = advice;
  for (const int each : {SIGINT, SIGTERM}) {
    handle(each, [](int signal) {
      print(last_advice);
      std::signal(signal, SIG_DFL);
      std::raise(signal);
    });
  }
}

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

}  // namespace nodediff
