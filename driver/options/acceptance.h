#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/options/toml.h"
#include "nodediff/result.h"

namespace nodediff {

/// Findings that a suite or a config accepts. A part that is empty matches any finding.
struct Acceptance {
  /// Every node of the finding must be among these, and every operator among those.
  std::vector<std::string> nodes;
  std::vector<std::string> ops;
  std::optional<FindingKind> kind;
  std::string label;
  std::string reason;
};

/// Reads one table of an `accept` list.
Acceptance read_acceptance(const TomlValue& table);

/// The first rule that accepts this finding of the candidate with this label, or null.
const Acceptance* find_acceptance(std::span<const Acceptance> rules, const std::string& label, const Finding& finding);

}  // namespace nodediff
