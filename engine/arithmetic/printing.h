#pragma once

#include <optional>

#include "engine/evaluate/settings.h"
#include "nodediff/result.h"

namespace nodediff {

/// One unit in the last place of a tensor that has been through text: of 3 to 6 decimals, as %f gives, or of 4 to 6
/// digits, as %g and %e do. Nothing where its elements are not that short, or are short in binary too.
std::optional<Tolerance> last_printed_place(const Value& value);
/// The note that says so.
Remark printed_to(const Tolerance& place);

}  // namespace nodediff
