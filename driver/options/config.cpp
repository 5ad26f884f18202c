#include "driver/options/config.h"

#include <algorithm>
#include <cmath>

#include "driver/report/report.h"
#include "engine/arithmetic/allowances.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr int kConfigSchema = 1;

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

Arithmetic arithmetic_named(const std::string& name) {
  if (const Allowance* allowance = find_allowance(name)) return allowance->arithmetic();
  fail("--allow takes one of {}, not '{}'{}", join(allow_names(), ", "), name, suggestion(name, allow_names()));
}

void collect_names(const Graph& graph, std::string Node::* name, Names& names) {
  for (const Node& node : graph.nodes) {
    names.push_back(node.*name);
    for (const auto& body : node.bodies) collect_names(*body, name, names);
  }
}

Tolerance tolerance_in(const TomlValue& table) {
  const auto number = [&](std::string_view key) {
    const TomlValue* entry = table.find(key);
    if (entry == nullptr) return 0.0;
    const double value = entry->kind == TomlValue::Kind::Number ? parse_real(entry->value, entry->place) : -1;
    entry->expect(std::isfinite(value) && value >= 0, "be a number, 0 or more");
    return value;
  };
  return {number("atol"), number("rtol")};
}

struct Config {
  Tolerances tolerances;
  std::vector<Acceptance> accept;
};

Config read_config(const CheckRequest& request, const Graph& graph) {
  if (request.config.empty()) return {};
  const TomlValue root = TomlValue::read(request.config, "schema", kConfigSchema);
  Names ops;
  Names nodes;
  collect_names(graph, &Node::op_type, ops);
  collect_names(graph, &Node::name, nodes);
  const auto require_known = [&](const TomlValue& entry, const std::string& name, const Names& known) {
    if (request.inputs.many_models || std::ranges::count(known, name) > 0) return;
    fail("{}: the model has no {} '{}'{}", entry.place, &known == &ops ? "operator" : "node", name,
         suggestion(name, known));
  };

  Config config;
  for (const TomlValue& section : root.members({"schema", "atol", "rtol", "op", "node", "accept"})) {
    if (section.key == "atol" || section.key == "rtol") config.tolerances.all = tolerance_in(root);
    for (const TomlValue& entry : section.key == "accept" ? section.items() : std::vector<TomlValue>()) {
      const Acceptance& rule = config.accept.emplace_back(read_acceptance(entry));
      for (const std::string& name : rule.ops) require_known(entry, name, ops);
      for (const std::string& name : rule.nodes) require_known(entry, name, nodes);
    }
    if (section.key != "op" && section.key != "node") continue;
    const bool by_op = section.key == "op";
    for (const TomlValue& entry : section.members()) {
      entry.expect(entry.kind == TomlValue::Kind::Table, text("stand in a table, as [{}.NAME]", section.key));
      require_known(entry, entry.key, by_op ? ops : nodes);
      entry.expect(!entry.members({"atol", "rtol"}).empty(), "have atol, rtol or both");
      (by_op ? config.tolerances.by_op : config.tolerances.by_node)[entry.key] = tolerance_in(entry);
    }
  }
  return config;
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

Names allow_names() {
  Names names;
  for (const Allowance& allowance : kAllowances) names.emplace_back(allowance.name);
  return names;
}

CheckSettings settings_of(const CheckRequest& request, const Graph& graph) {
  CheckSettings settings{.seed = request.inputs.seed,
                         .quick = request.quick,
                         .allow_unchecked = request.allow_unchecked,
                         .measure_drift = request.measure_drift,
                         .keep_evidence = !request.repro.empty()};
  for (const std::string& list : request.allow) {
    for (const std::string& name : split(list, ',')) settings.allowed = settings.allowed | arithmetic_named(name);
  }
  require(!request.min_sqnr || !request.quick, "--min-sqnr needs a run of the whole model, which --quick leaves out");
  require(request.steps == 0 || !request.quick, "--steps needs runs of the whole model, which --quick leaves out");
  settings.tolerances = read_config(request, graph).tolerances;
  if (request.atol || request.rtol) {
    const Tolerance configured = settings.tolerances.all.value_or(Tolerance());
    settings.tolerances.all = {request.atol.value_or(configured.atol), request.rtol.value_or(configured.rtol)};
  }
  return settings;
}

std::vector<Acceptance> acceptances_of(const CheckRequest& request, const Graph& graph) {
  return read_config(request, graph).accept;
}

}  // namespace nodediff
