#include "driver/config.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cmath>

#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::int64_t kConfigSchema = 1;

struct Names {
  std::vector<std::string> ops;
  std::vector<std::string> nodes;
};

void collect_names(const Graph& graph, Names& names) {
  for (const Node& node : graph.nodes) {
    names.ops.push_back(node.op_type);
    names.nodes.push_back(node.name);
    for (const auto& body : node.bodies) collect_names(*body, names);
  }
}

class ConfigReader {
 public:
  ConfigReader(std::string path, const Graph& graph, bool many_models) : path_(std::move(path)), lenient_(many_models) {
    collect_names(graph, names_);
  }

  Tolerances read() const {
    const toml::table root = parse();
    if (const toml::node* schema = root.get("schema")) {
      require(schema->is_integer(), "{}: 'schema' must be an integer", place(*schema));
      require(schema->as_integer()->get() <= kConfigSchema,
              "{}: schema {} is newer than this nodediff, which reads up to {}; upgrade it", path_,
              schema->as_integer()->get(), kConfigSchema);
    }
    require_keys(root, {"schema", "atol", "rtol", "op", "node"});
    Tolerances tolerances{.by_op = section(root, "op", "operator", names_.ops),
                          .by_node = section(root, "node", "node", names_.nodes)};
    if (root.contains("atol") || root.contains("rtol")) tolerances.all = tolerance_in(root);
    return tolerances;
  }

 private:
  toml::table parse() const {
    try {
      return toml::parse(read_text(path_));
    } catch (const toml::parse_error& error) {
      fail("{}:{}: {}", path_, error.source().begin.line, error.description());
    }
  }

  std::string place(const toml::node& node) const { return text("{}:{}", path_, node.source().begin.line); }

  void require_keys(const toml::table& table, const std::vector<std::string>& known) const {
    for (const auto& [key, value] : table) {
      require(std::ranges::count(known, key.str()) > 0, "{}: there is no key '{}' (there are {}){}", place(value),
              key.str(), join(known, ", "), suggestion(key.str(), known));
    }
  }

  Tolerance tolerance_in(const toml::table& table) const {
    const auto number = [&](std::string_view key) {
      const toml::node* node = table.get(key);
      if (node == nullptr) return 0.0;
      const double value = node->is_number() ? node->value_or(-1.0) : -1;
      require(std::isfinite(value) && value >= 0, "{}: '{}' must be a number, 0 or more", place(*node), key);
      return value;
    };
    return {number("atol"), number("rtol")};
  }

  std::map<std::string, Tolerance> section(const toml::table& root, std::string_view key, std::string_view noun,
                                           const std::vector<std::string>& known) const {
    std::map<std::string, Tolerance> tolerances;
    const toml::node* section = root.get(key);
    if (section == nullptr) return tolerances;
    require(section->is_table(), "{}: write one table per {}, as [{}.NAME]", place(*section), noun, key);
    for (const auto& [name, entry] : *section->as_table()) {
      const toml::table* table = entry.as_table();
      require(table != nullptr, "{}: write one table per {}, as [{}.NAME]", place(entry), noun, key);
      if (!lenient_ && std::ranges::count(known, name.str()) == 0)
        fail("{}: the model has no {} '{}'{}", place(entry), noun, name.str(), suggestion(name.str(), known));
      require_keys(*table, {"atol", "rtol"});
      require(!table->empty(), "{}: '{}' needs atol, rtol or both", place(entry), name.str());
      tolerances[std::string(name.str())] = tolerance_in(*table);
    }
    return tolerances;
  }

  std::string path_;
  bool lenient_;
  Names names_;
};

Arithmetic arithmetic_named(const std::string& name) {
  if (name == "tf32") return {.tf32 = true};
  if (name == "f16") return {.f16 = true};
  if (name == "bf16") return {.bf16 = true};
  if (name == "f16-accumulate") return {.f16_accumulate = true};
  const std::vector<std::string> known{"tf32", "f16", "bf16", "f16-accumulate"};
  fail("--allow takes one of {}, not '{}'{}", join(known, ", "), name, suggestion(name, known));
}

}  // namespace

CheckSettings settings_of(const CheckRequest& request, const Graph& graph) {
  CheckSettings settings{.seed = request.inputs.seed,
                         .quick = request.quick,
                         .allow_unchecked = request.allow_unchecked,
                         .measure_drift = request.measure_drift,
                         .keep_evidence = !request.repro.empty()};
  for (const std::string& list : request.allow) {
    for (const std::string& name : split(list, ',')) settings.allowed = settings.allowed | arithmetic_named(name);
  }
  if (!request.config.empty())
    settings.tolerances = ConfigReader(request.config, graph, request.inputs.many_models).read();
  if (request.atol || request.rtol) {
    const Tolerance configured = settings.tolerances.all.value_or(Tolerance());
    settings.tolerances.all = {request.atol.value_or(configured.atol), request.rtol.value_or(configured.rtol)};
  }
  return settings;
}

}  // namespace nodediff
