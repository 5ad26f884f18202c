#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "nodediff/executor.h"

namespace nodediff {

/// This program's file once `arm_supervisor` was called; empty in any other process.
const std::string& armed_program();

/// When the program was first started, also after it has started again.
std::chrono::steady_clock::time_point launch_time();

/// The executor that `make` gives. While it lives, a fatal signal on any thread, or a call to it that takes more than
/// `timeout` seconds, replaces the process with the same command, in which `restart_cause` says why.
std::unique_ptr<Executor> restart_on_failure(const std::function<std::unique_ptr<Executor>()>& make, double timeout);

/// Does the same at once, for a device that no call can use any more. Returns if no such executor lives.
void restart_after_device_fault();

}  // namespace nodediff
