#pragma once

#include "driver/report/zoo_result.h"
#include "engine/support/json.h"

namespace nodediff {

class Fields;

/// The version of every kind of result.
inline constexpr int kResultSchema = 1;

/// For other results that hold these.
void list_fields(Fields& field, Agreement& agreement);
void list_fields(Fields& field, StretchLoss& loss);

/// These throw Error for anything else, and for a newer schema.
CheckResult read_result(const JsonValue& json);
ZooResult read_zoo(const JsonValue& json);

}  // namespace nodediff
