#include "driver/options/config.h"

#include <algorithm>
#include <cmath>

#include "driver/options/toml.h"
#include "engine/arithmetic/allowances.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr int kConfigSchema = 1;

Arithmetic arithmetic_named(const std::string& name) {
  if (const Allowance* allowance = find_allowance(name)) return allowance->arithmetic();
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

struct Config {
  Tolerances tolerances;
  std::vector<Acceptance> accept;
};

Config read_config(const CheckRequest& request, const Graph& graph) {
  if (request.config.empty()) return {};
  const TomlValue root = TomlValue::read(request.config, "schema", kConfigSchema);
  std::vector<std::string> ops;
  std::vector<std::string> nodes;
  collect_names(graph, &Node::op_type, ops);
  collect_names(graph, &Node::name, nodes);
  const auto require_known = [&](const TomlValue& entry, const std::string& name,
                                 const std::vector<std::string>& known) {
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
