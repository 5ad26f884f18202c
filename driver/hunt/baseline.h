#pragma once

#include <map>
#include <set>
#include <string>

#include "driver/hunt/result.h"

namespace nodediff::hunt {

/// The groups that a gate accepts.
struct Baseline {
  /// By the candidate's label.
  std::map<std::string, std::set<std::string>> groups;

  bool holds(const Group& group) const {
    return groups.contains(group.label) && groups.at(group.label).contains(group.key);
  }
};

/// Throws Error unless the file is a hunt's baseline. One that is missing or empty is empty, if it is `to_be_updated`.
Baseline read_baseline(const std::string& path, bool to_be_updated);

/// Adds the result's groups to the file, which other shards may be doing too.
void update_baseline(const std::string& path, const Result& result);

}  // namespace nodediff::hunt
