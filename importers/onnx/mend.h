#pragma once

#include <memory>
#include <string>

#include "nodediff/graph.h"

namespace nodediff {

/// A model that `import_model` rejects, with its types inferred and an op::Invalid for each node at fault. Null if the
/// fault is not that of some nodes. Throws Error if the file is no model at all.
std::shared_ptr<const Graph> import_mended(const std::string& path);

}  // namespace nodediff
