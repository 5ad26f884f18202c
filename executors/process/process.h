#pragma once

#include <memory>
#include <string>

#include "nodediff/executor.h"

namespace nodediff::process {

/// An executor that is a shell command speaking docs/protocol.md. It has `timeout` seconds for each request, and is
/// started again after a crash or hang. Throws Unsupported if it does not start, and Error if it rejects its options.
std::unique_ptr<Executor> make_executor(const std::string& command, double timeout);

}  // namespace nodediff::process
