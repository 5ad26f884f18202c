#pragma once

#include <string>

#include "engine/attribution/program_trace.h"

namespace nodediff {

/// What nodediff.torch wrote into a folder: trace.json, and a .npy file for each tensor. Throws Error, naming the file.
ProgramTrace read_trace(const std::string& folder);

}  // namespace nodediff
