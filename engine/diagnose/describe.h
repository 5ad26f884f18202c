#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/judge/compare.h"

namespace nodediff {

/// A finding on a value that failed its judge: its kind, figures, worst elements and hint, but not its nodes.
/// `operands` are an elementwise node's inputs. `precision` is asked, if no plainer cause fits, whether narrower
/// arithmetic explains the errors, and says which.
Finding describe_failure(const Judge& judge, const Value& actual, std::span<const Value> operands = {},
                         const std::function<std::optional<Remark>()>& precision = {});

}  // namespace nodediff
