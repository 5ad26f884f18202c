#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/trial/question.h"

namespace nodediff {

/// A second base class for an executor whose loads cost far more than its runs. Its traits say how many windows it
/// would rather be given at once.
class Packer {
 public:
  virtual ~Packer() = default;
  /// Runs windows side by side in as few models as it can, each on its own inputs and constants. They may share nodes.
  /// Gives nothing for one that is to be run alone. An answer that does not pass is asked for again, alone. Adds the
  /// models that it loaded to `loads`.
  virtual std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) = 0;
};

}  // namespace nodediff
