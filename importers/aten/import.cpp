#include "importers/aten/import.h"

#include <algorithm>
#include <set>

#include "engine/support/text.h"
#include "importers/aten/step.h"

namespace nodediff::aten {
namespace {

/// The first with Swish.
constexpr int kOpset = 24;

const RuleTable& rules() {
  static const RuleTable kTable = [] {
    RuleTable table;
    add_elementwise_rules(table);
    add_movement_rules(table);
    add_layer_rules(table);
    return table;
  }();
  return kTable;
}

const Rule& rule_for(const JsonValue& step) {
  const std::string op = step.at("op").string();
  if (step["unknown"]) throw Unsupported(step["unknown"].string());
  auto found = rules().find(op);
  if (found == rules().end()) found = rules().find(op.substr(0, op.find('.')));
  if (found == rules().end()) unsupported("the reference has no operator {}", op);
  return found->second;
}

void import_step(Draft& draft, const JsonValue& json, const std::string& call_name) {
  const Rule& rule = rule_for(json);
  const auto is_known = [&](std::int64_t id) { return draft.knows(id); };
  if (!std::ranges::all_of(read_integers(json["reads"]), is_known)) return;
  Step step(draft, json, call_name);
  const Terms made = rule(step);
  const std::vector<JsonValue> results = json["results"].items();
  for (std::size_t i = 0; i < std::min(made.size(), results.size()); ++i) {
    const Term& declared = step.results()[i];
    draft.terms[results[i].at("id").integer()] = {step.cast(made[i], declared.dtype).name, declared.dtype,
                                                  declared.shape};
  }
}

}  // namespace

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : rules()) names.push_back(name);
  return names;
}

Program import_program(const JsonValue& trace, const std::vector<Tensor>& inputs) {
  Program program;
  Draft draft{GraphBuilder(kOpset)};
  std::set<std::string> taken;
  for (std::size_t i = 0; const JsonValue& input : trace["inputs"].items())
    draft.given[input.at("id").integer()] = inputs.at(i++);
  const std::vector<JsonValue> calls = trace["calls"].items();
  for (const JsonValue& step : trace["steps"].items()) {
    const std::size_t call = step.at("call").natural();
    require(call < calls.size(), "the trace has no call {}", call);
    try {
      import_step(draft, step, calls[call]["name"].string());
    } catch (const Unsupported& error) {
      program.unknown.emplace(call, error.what());
    }
  }

  std::vector<std::string> names;
  for (const JsonValue& output : trace["outputs"].items()) {
    const std::int64_t id = output.at("id").integer();
    std::string& name = names.emplace_back(draft.knows(id) ? draft.term(id).name : "");
    if (name.empty()) continue;
    // Each output needs an edge of its own, which a node makes.
    if (!draft.calls.contains(name.substr(0, name.rfind(':'))) || !taken.insert(name).second) {
      name = draft.builder.node({"Identity"}, {name}, text("output{}", names.size()));
      draft.calls[name] = output.at("call").natural();
      taken.insert(name);
    }
    draft.builder.output(name);
  }
  program.outputs.assign(names.size(), kAbsent);
  if (taken.empty()) return program;
  program.graph = draft.builder.build();
  program.inputs = std::move(draft.inputs);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) program.outputs[i] = program.graph->find_edge(names[i]);
  }
  for (const Node& node : program.graph->nodes) program.calls.push_back(draft.calls.at(node.name));
  return program;
}

}  // namespace nodediff::aten
