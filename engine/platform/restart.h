#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>

// Code that may crash or hang runs in this process, for speed, under a Watchdog. If it does, the program replaces
// itself with the same command, and `restart_cause` tells it to run that code in a ChildProcess this time.

namespace nodediff {

/// Only a program's `main` calls it, before any thread starts.
void enable_restart(char** argv);
/// This program's file once `enable_restart` was called; empty in any other process.
const std::string& program_file();

/// Why the program started again, such as "a candidate crashed"; empty if it did not.
std::string restart_cause();
/// When the program was first started, also after it has started again.
std::chrono::steady_clock::time_point launch_time();

/// While one lives, the program starts again at a fatal signal on any thread, at a call of `exit`, and when a Call
/// outlasts the timeout. It counts ticks, so that time spent suspended is not held against a call.
class Watchdog {
 public:
  class Call {
   public:
    /// Does nothing without a watchdog.
    explicit Call(Watchdog* watchdog);
    ~Call();

   private:
    Watchdog* watchdog_;
    std::list<double>::iterator entry_;
  };

  /// No call is too long while `is_ending` holds.
  Watchdog(double timeout, const std::function<bool()>& is_ending);
  ~Watchdog();

 private:
  std::mutex mutex_;
  /// Of each call.
  std::list<double> seconds_;
  std::jthread thread_;
};

/// Starts again at once, for a device that no call can use any more. Returns if no Watchdog lives.
void restart_after_device_fault();

/// What a planted crash does.
void raise_segmentation_fault();

}  // namespace nodediff
