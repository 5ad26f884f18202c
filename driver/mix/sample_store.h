#pragma once

#include <memory>
#include <optional>

#include "engine/diagnose/agreement.h"
#include "engine/platform/child_process.h"
#include "engine/platform/files.h"

namespace nodediff::mix_precision {

/// One sample, with the original's outputs.
struct Known {
  Values inputs;
  Values outputs;
  OutputMetrics metrics;
  /// Where its tensors lie, unless they are in memory.
  std::shared_ptr<const MappedFile> file;

  /// Gives back the memory of what was read from that file.
  void release() const;
};

/// Holds the first samples in memory and the others in temporary files, so that memory does not follow their number.
class SampleStore {
 public:
  /// Throws Error if the disk is full.
  Known add(const Graph& graph, Values inputs, Values outputs);

 private:
  void move_to_file(Known& known);

  std::size_t bytes_ = 0;
  std::optional<Workspace> workspace_;
};

}  // namespace nodediff::mix_precision
