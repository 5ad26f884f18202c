#include "driver/options/acceptance.h"

#include <algorithm>

#include "driver/report/report.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Names = std::vector<std::string>;

Names names_in(const TomlValue& list) {
  Names names;
  for (const TomlValue& item : list.items()) names.push_back(item.word());
  return names;
}

FindingKind read_kind(const TomlValue& entry) {
  Names names;
  for (int i = 0; !name_of(static_cast<FindingKind>(i)).empty(); ++i) {
    if (names.emplace_back(name_of(static_cast<FindingKind>(i))) == entry.string()) return static_cast<FindingKind>(i);
  }
  entry.expect(false, "be one of " + join(names, ", "));
  return {};
}

bool within(const Names& names, const Names& allowed) {
  const auto is_allowed = [&](const std::string& name) { return std::ranges::count(allowed, name) > 0; };
  return allowed.empty() || (!names.empty() && std::ranges::all_of(names, is_allowed));
}

}  // namespace

Acceptance read_acceptance(const TomlValue& table) {
  Acceptance acceptance;
  for (const TomlValue& entry : table.members({"nodes", "ops", "kind", "candidate", "reason"})) {
    if (entry.key == "nodes") acceptance.nodes = names_in(entry);
    if (entry.key == "ops") acceptance.ops = names_in(entry);
    if (entry.key == "kind") acceptance.kind = read_kind(entry);
    if (entry.key == "candidate") acceptance.label = entry.string();
    if (entry.key == "reason") acceptance.reason = entry.string();
  }
  table.expect(!acceptance.nodes.empty() || !acceptance.ops.empty(), "name 'nodes' or 'ops'");
  return acceptance;
}

const Acceptance* find_acceptance(std::span<const Acceptance> rules, const std::string& label, const Finding& finding) {
  const auto rule = std::ranges::find_if(rules, [&](const Acceptance& acceptance) {
    return (acceptance.label.empty() || acceptance.label == label) &&
           acceptance.kind.value_or(finding.kind) == finding.kind && within(finding.nodes, acceptance.nodes) &&
           within(finding.ops, acceptance.ops);
  });
  return rule == rules.end() ? nullptr : &*rule;
}

}  // namespace nodediff
