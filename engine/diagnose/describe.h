#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/judge/fit.h"

namespace nodediff {

/// A finding on a value that failed its judge: its kind, figures, worst elements and hint, but not its nodes.
/// `operands` are an elementwise node's inputs. `precision` gives the approximation that explains the errors, or null.
Finding describe_failure(const Judge& judge, const Value& actual, std::span<const Value> operands = {},
                         const std::function<const Allowance*(const Symptoms&)>& precision = {});

}  // namespace nodediff
