#pragma once

#include <span>
#include <string>

#include "driver/options/request.h"
#include "driver/options/toml.h"
#include "engine/evaluate/settings.h"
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

/// What the options and the --config file say of how to judge this graph. Throws Error, suggesting the nearest, for
/// an unknown key, operator, node or arithmetic.
CheckSettings settings_of(const CheckRequest& request, const Graph& graph);

/// The config's `accept` entries.
std::vector<Acceptance> acceptances_of(const CheckRequest& request, const Graph& graph);

/// What --allow takes.
std::vector<std::string> allow_names();

}  // namespace nodediff
