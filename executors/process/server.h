#pragma once

#include <functional>
#include <memory>

#include "nodediff/executor.h"

namespace nodediff::process {

/// Whether the nodes must keep their names, which a pack would change.
enum class Names { Kept, Any };

/// The other end of the protocol: answers with the executor that `make` gives, until the requests end. What `make`
/// throws goes into the greeting. Throws Error if no nodediff started this process.
void answer_requests(const std::function<std::unique_ptr<Executor>()>& make, Names names);

}  // namespace nodediff::process
