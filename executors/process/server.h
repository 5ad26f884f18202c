#pragma once

#include <functional>
#include <memory>

#include "nodediff/executor.h"

namespace nodediff::process {

/// The other end of the protocol: answers with the executor that `make` gives, until the requests end. What `make`
/// throws goes into the greeting. Throws Error if no nodediff started this process.
void answer_requests(const std::function<std::unique_ptr<Executor>()>& make);

}  // namespace nodediff::process
