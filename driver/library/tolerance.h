#pragma once

#include "engine/reference/settings.h"
#include "nodediff/compare.h"

namespace nodediff {

/// What `compare` allows an element.
Tolerance tolerance_of(const Compared& pair);

}  // namespace nodediff
