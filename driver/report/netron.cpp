// Netron adds each entry of an attachment to the side panel of the model, node or value that it names.
#include <array>
#include <map>

#include "driver/report/causes.h"
#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/fields.h"
#include "driver/report/formats.h"
#include "driver/report/summary.h"

namespace nodediff {
namespace {

struct Entry {
  std::string kind;
  std::string target;
  std::string name;
  std::string value;
};

struct Entries {
  std::vector<Entry> list;
  std::map<std::array<std::string, 3>, std::size_t> positions;

  /// Netron keeps one entry of a name, so texts of one name are joined.
  void add(const std::string& kind, const std::string& target, const std::string& name, const std::string& value) {
    if (value.empty()) return;
    // It matches a name up to its first line break.
    const std::string line = target.substr(0, target.find('\n'));
    const auto [position, added] = positions.try_emplace({kind, line, name}, list.size());
    if (added) list.push_back({kind, line, name});
    list[position->second].value += (added ? "" : "; ") + value;
  }
};

void list_fields(Fields& field, Entry& entry) {
  field.on_one_line();
  field("kind", entry.kind);
  field("target", entry.target);
  field("name", entry.name);
  field("value", entry.value);
}

void add_candidate(Entries& metadata, Entries& metrics, const CandidateResult& candidate) {
  const std::string label = brief(candidate.label, 40);
  metadata.add("model", "", label, status_word(candidate.status) + ": " + outcome_text(candidate));
  metadata.add("model", "", label + " outputs", outputs_text(candidate));
  for (int number = 0; const Cause& cause : ranked_causes(candidate.findings)) {
    metadata.add("model", "", text("{} cause {}", label, ++number),
                 title_text(cause) + ": " + fault_text(*cause.worst));
  }
  for (const NodeResult& node : candidate.nodes) {
    metadata.add("node", node.name, label, std::string(name_of(node.verdict)));
    metadata.add("node", node.name, label + " reason", brief(node.reason, 400));
    for (const auto& [name, figure] :
         {std::pair("error / budget", node.score), std::pair("absolute error", node.max_abs),
          std::pair("drift", node.drift), std::pair("resolution", node.resolution)}) {
      if (figure) metrics.add("node", node.name, text("{} {}", label, name), number_text(*figure));
    }
  }
  for (const Finding& finding : candidate.findings) {
    const auto mark = [&](const std::string& kind, const std::string& target) {
      for (const std::string& part : {module_text(finding), fault_text(finding), extent_text(finding),
                                      step_text(finding), trigger_text(finding), pass_text(finding)})
        metadata.add(kind, target, label + " finding", part);
      metadata.add(kind, target, label + " effect", effect_text(finding));
    };
    for (const std::string& node : finding.nodes) mark("node", node);
    // A node without a name in the file can be reached only by its output.
    if (!finding.tensor.empty()) mark("value", finding.tensor);
  }
}

}  // namespace

std::string netron_report(const CheckResult& result) {
  Entries metadata;
  Entries metrics;
  for (const CandidateResult& candidate : result.candidates) add_candidate(metadata, metrics, candidate);
  JsonWriter json;
  json.object().key("signature").string("netron:attachment");
  json.key("schema").integer(1);
  write_json(json.key("metadata"), metadata.list);
  write_json(json.key("metrics"), metrics.list);
  return json.end().finish();
}

std::string netron_report(const ZooResult& zoo) {
  require(zoo.models.size() == 1, "--netron shows one model, and these results hold {}", zoo.models.size());
  return netron_report(zoo.models[0].result);
}

}  // namespace nodediff
