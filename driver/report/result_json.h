#pragma once

#include "driver/report/json.h"
#include "nodediff/result.h"

namespace nodediff {

inline constexpr int kResultSchema = 1;

/// These write the members of an object that the caller has opened, and may add to.
void write_members(JsonWriter& json, const CheckResult& result);
void write_members(JsonWriter& json, const Finding& finding);

CheckResult read_result(const JsonValue& json);
Finding read_finding(const JsonValue& json);

/// The enumerator up to `last` that has this name.
template <class Enum>
Enum read_name(const JsonValue& json, Enum last) {
  const std::string name = json.string();
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  json.reject("a value that this nodediff knows, and '" + name + "' is none");
}

}  // namespace nodediff
