#include "driver/config.h"

#include <algorithm>
#include <cmath>

#include "driver/options/toml.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr int kConfigSchema = 1;

struct Allowance {
  std::string_view name;
  Arithmetic arithmetic;
};

constexpr Allowance kAllowances[] = {{"tf32", {.tf32 = true}},
                                     {"f16", {.f16 = true}},
                                     {"bf16", {.bf16 = true}},
                                     {"f16-accumulate", {.f16_accumulate = true}}};

Arithmetic arithmetic_named(const std::string& name) {
  for (const Allowance& allowance : kAllowances) {
    if (allowance.name == name) return allowance.arithmetic;
  }
  fail("--allow takes one of {}, not '{}'{}", join(allow_names(), ", "), name, suggestion(name, allow_names()));
}

void collect_names(const Graph& graph, std::string Node::* name, std::vector<std::string>& names) {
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

Tolerances read_config(const std::string& path, const Graph& graph, bool many_models) {
  const TomlValue root = TomlValue::read(path, "schema", kConfigSchema);
  Tolerances tolerances;
  for (const TomlValue& section : root.members({"schema", "atol", "rtol", "op", "node"})) {
    if (section.key == "atol" || section.key == "rtol") tolerances.all = tolerance_in(root);
    if (section.key != "op" && section.key != "node") continue;
    const bool by_op = section.key == "op";
    std::vector<std::string> known;
    collect_names(graph, by_op ? &Node::op_type : &Node::name, known);
    for (const TomlValue& entry : section.members()) {
      entry.expect(entry.kind == TomlValue::Kind::Table, text("stand in a table, as [{}.NAME]", section.key));
      if (!many_models && std::ranges::count(known, entry.key) == 0) {
        fail("{}: the model has no {} '{}'{}", entry.place, by_op ? "operator" : "node", entry.key,
             suggestion(entry.key, known));
      }
      entry.expect(!entry.members({"atol", "rtol"}).empty(), "have atol, rtol or both");
      (by_op ? tolerances.by_op : tolerances.by_node)[entry.key] = tolerance_in(entry);
    }
  }
  return tolerances;
}

}  // namespace

std::vector<std::string> allow_names() {
  std::vector<std::string> names;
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
  if (!request.config.empty()) settings.tolerances = read_config(request.config, graph, request.inputs.many_models);
  if (request.atol || request.rtol) {
    const Tolerance configured = settings.tolerances.all.value_or(Tolerance());
    settings.tolerances.all = {request.atol.value_or(configured.atol), request.rtol.value_or(configured.rtol)};
  }
  return settings;
}

}  // namespace nodediff
