#pragma once

#include <span>

#include "nodediff/value.h"

namespace nodediff {

/// Whether a real tensor among these holds a NaN.
bool holds_nan(std::span<const Value> values);

}  // namespace nodediff
