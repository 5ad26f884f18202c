#include "engine/platform/restart.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "engine/platform/memory.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr const char* kCauseVariable = "NODEDIFF_RESTARTED";
constexpr const char* kLaunchVariable = "NODEDIFF_LAUNCHED";
constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
constexpr std::chrono::duration<double> kTick{0.1};

/// All that a signal handler needs, made beforehand because it may not allocate.
struct Command {
  std::string program;
  char** words = nullptr;
  std::chrono::steady_clock::time_point launched;
  /// That time, as an entry of the environment.
  std::string launch_entry;
  /// The first entry is kept for the cause.
  std::vector<const char*> environment;
  std::array<struct sigaction, NSIG> previous{};
  std::atomic<int> watchdogs = 0;
  std::atomic_flag restarting;
} command;

/// Takes "NODEDIFF_RESTARTED=cause". Returns only if the program's file can no longer be run.
void restart(const char* variable) {
  while (command.restarting.test_and_set()) sleep(1);
  for (const char* part :
       {"\nnodediff: ", std::strchr(variable, '=') + 1, "; starting again with each candidate in its own process\n"}) {
    if (write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  command.environment[0] = variable;
  execve(command.program.c_str(), command.words, const_cast<char* const*>(command.environment.data()));
  command.restarting.clear();
}

/// A candidate can fail on a thread of its own, or damage the heap and fail later, so any crash while one lives counts.
/// One of our own then happens once more, and is not caught again.
void on_fatal_signal(int signal) {
  if (shortages() > 0) {
    constexpr std::string_view kCause = "nodediff: the machine is out of memory\n";
    std::ignore = write(STDERR_FILENO, kCause.data(), kCause.size());
    _exit(2);
  }
  if (command.watchdogs > 0) restart("NODEDIFF_RESTARTED=a candidate crashed");
  sigaction(signal, &command.previous[signal], nullptr);
  raise(signal);
}

void on_exit_call() {
  if (command.watchdogs > 0) restart("NODEDIFF_RESTARTED=a candidate ended the process");
}

/// Lets the handler run on a thread whose stack has overflowed.
class SignalStack {
 public:
  SignalStack() {
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
    memory_.resize(65536);
    stack = {.ss_sp = memory_.data(), .ss_size = memory_.size()};
    sigaltstack(&stack, nullptr);
  }
  ~SignalStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (!memory_.empty()) sigaltstack(&none, nullptr);
  }

 private:
  std::vector<char> memory_;
};

}  // namespace

void enable_restart(char** argv) {
  std::error_code no_proc;
  command.program = std::filesystem::read_symlink("/proc/self/exe", no_proc).string();
  command.launched = std::chrono::steady_clock::now();
  if (const char* ticks = std::getenv(kLaunchVariable); ticks != nullptr && !restart_cause().empty())
    command.launched = decltype(command.launched)(std::chrono::nanoseconds(parse_integer(ticks, kLaunchVariable)));
  if (no_proc || !restart_cause().empty()) return;
  command.words = argv;
  command.launch_entry = text("{}={}", kLaunchVariable, command.launched.time_since_epoch().count());
  command.environment = {nullptr, command.launch_entry.c_str()};
  for (char** entry = environ; *entry != nullptr; ++entry) command.environment.push_back(*entry);
  command.environment.push_back(nullptr);

  struct sigaction action{};
  action.sa_handler = on_fatal_signal;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : kFatalSignals) sigaction(signal, &action, &command.previous[signal]);
  std::atexit(on_exit_call);
}

std::string restart_cause() { return command.program.empty() ? "" : environment_variable(kCauseVariable); }

void restart_after_device_fault() {
  if (command.watchdogs > 0) restart("NODEDIFF_RESTARTED=a GPU faulted");
}

std::chrono::steady_clock::time_point launch_time() { return command.launched; }

const std::string& program_file() { return command.program; }

Watchdog::Call::Call(Watchdog* watchdog) : watchdog_(watchdog) {
  if (watchdog == nullptr) return;
  thread_local const SignalStack stack;
  const std::scoped_lock lock(watchdog->mutex_);
  entry_ = watchdog->seconds_.insert(watchdog->seconds_.end(), 0);
}

Watchdog::Call::~Call() {
  if (watchdog_ == nullptr) return;
  const std::scoped_lock lock(watchdog_->mutex_);
  watchdog_->seconds_.erase(entry_);
}

Watchdog::Watchdog(double timeout, const std::function<bool()>& is_ending) {
  thread_ = std::jthread([this, timeout, is_ending](const std::stop_token& stop) {
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex_);
    while (!stopped.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
      for (double& seconds : seconds_) {
        if (seconds > timeout && !is_ending()) restart("NODEDIFF_RESTARTED=a candidate ran past the timeout");
        seconds += kTick.count();
      }
    }
  });
  ++command.watchdogs;
}

Watchdog::~Watchdog() { --command.watchdogs; }

void raise_segmentation_fault() { raise(SIGSEGV); }

}  // namespace nodediff
