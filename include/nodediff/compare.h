#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "nodediff/result.h"
#include "nodediff/value.h"

namespace nodediff {

/// Name the members, as in `compare({.expected = a, .actual = b})`, and the two cannot be swapped.
struct Compared {
  Value expected;
  Value actual;
  /// With either of these, an element may be off by atol + rtol |expected|.
  std::optional<double> atol = {};
  std::optional<double> rtol = {};
  /// Without them, it may be off by what rounding explains in a sum of this many terms, none of them larger than the
  /// largest expected element.
  std::int64_t terms = 1024;
};

/// What is wrong with the type, shape or elements, if anything. Either side may be strided or on a device.
std::optional<Finding> compare(const Compared& pair);

/// A few lines for a person.
std::string to_string(const Finding& finding);

}  // namespace nodediff
