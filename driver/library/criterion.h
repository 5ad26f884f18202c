#pragma once

#include "engine/judge/criterion.h"
#include "nodediff/compare.h"

namespace nodediff {

/// What `compare` holds a value to.
Criterion criterion_of(const Compared& pair);

}  // namespace nodediff
