#pragma once

#include <memory>
#include <span>
#include <string>

#include "driver/candidates/stoppable.h"
#include "engine/platform/restart.h"
#include "executors/spec.h"
#include "nodediff/executor.h"

// Candidates run in this process, for speed. When one crashes, hangs or faults its GPU, the program replaces itself
// with the same command, and this time each candidate runs in a child, where that is only a failure of one window.

namespace nodediff {

/// The executor with these faults (NODE:KIND[=ARG]) planted. A timeout of 0 is the default one. Throws as
/// `make_executor` does. Write no result while it lives: a restart would write it again. With a `stop`, it
/// is `stoppable`.
std::unique_ptr<Executor> make_candidate(const Spec& spec, std::span<const std::string> faults = {}, double timeout = 0,
                                         const Stop& stop = {});

/// CUDA recovers from a fault only in a new process, so the program starts again, and a child ends. Returns in any
/// other program.
void leave_faulted_process(const std::string& cause);

/// What such a child does, as the hidden subcommand `serve`: answers the process protocol until the requests end.
void serve(const Spec& spec, std::span<const std::string> faults, double timeout);

}  // namespace nodediff
