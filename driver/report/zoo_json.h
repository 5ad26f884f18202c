#pragma once

#include "driver/report/json.h"
#include "driver/report/zoo_result.h"

namespace nodediff {

ZooResult read_zoo(const JsonValue& json);

}  // namespace nodediff
