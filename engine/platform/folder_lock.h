#pragma once

#include <string>

#include "engine/platform/streams.h"

namespace nodediff {

/// Keeps processes that update one file from overwriting each other. The file itself is replaced, so cannot be locked.
class FolderLock {
 public:
  /// Makes the file's folder if need be, and waits for the lock on it.
  explicit FolderLock(const std::string& file);

 private:
  Descriptor folder_;
};

}  // namespace nodediff
