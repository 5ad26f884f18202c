#pragma once

#include "nodediff/error.h"

namespace nodediff {

/// The machine lacks something that the work needs. It ends the check, and is never a candidate's fault.
class MachineTrouble : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public MachineTrouble {
 public:
  using MachineTrouble::MachineTrouble;
};

/// The reference cannot run a model on these inputs, though it might on others.
class InvalidInputs : public Error {
 public:
  using Error::Error;
};

}  // namespace nodediff
