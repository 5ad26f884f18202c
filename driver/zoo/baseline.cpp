#include "driver/zoo/baseline.h"

#include <cmath>

#include "driver/report/result_json.h"
#include "driver/report/summary.h"
#include "driver/zoo/store.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

constexpr int kBaselineVersion = 1;

double two_digits(double value) {
  return std::isnormal(value) && value < 1e300 ? parse_real(text("{:.1e}", value), "a score") : value;
}

void write_names(JsonWriter& json, std::string_view key, const std::set<std::string>& names) {
  if (names.empty()) return;
  json.key(key).array();
  for (const std::string& name : names) json.string(name);
  json.end();
}

std::set<std::string> read_names(const JsonValue& json) {
  const std::vector<std::string> names = json.strings();
  return {names.begin(), names.end()};
}

void write_candidate(JsonWriter& json, const CandidateRecord& record) {
  json.object().key("checked").integer(record.checked);
  write_names(json, "covered", record.covered);
  if (!record.findings.empty()) {
    json.key("findings").array();
    for (const Finding& finding : record.findings) {
      json.object(JsonWriter::Layout::Inline).key("kind").string(name_of(finding.kind));
      json.key("nodes").strings(finding.nodes);
      json.key("ops").strings(finding.ops);
      json.key("scope").string(name_of(finding.scope));
      json.key("score").real(finding.score);
      json.end();
    }
    json.end();
  }
  json.key("graph").string(record.graph);
  if (!record.scores.empty()) {
    json.key("scores").object();
    for (const auto& [node, score] : record.scores) json.key(node).real(score);
    json.end();
  }
  json.key("status").string(name_of(record.status));
  write_names(json, "unchecked", record.unchecked);
  json.end();
}

CandidateRecord read_candidate(const JsonValue& json) {
  CandidateRecord record{.status = read_name(json.at("status"), Status::Error),
                         .checked = json.at("checked").integer(),
                         .graph = json["graph"].string(),
                         .unchecked = read_names(json["unchecked"]),
                         .covered = read_names(json["covered"])};
  for (const JsonValue& finding : json["findings"].items()) record.findings.push_back(read_finding(finding));
  for (const auto& [node, score] : json["scores"].members()) record.scores[node] = score.real().value_or(0);
  return record;
}

}  // namespace

Baseline read_baseline(const std::string& path) {
  const JsonValue json = JsonValue::parse(read_text(path), path);
  json.require_version("version", kBaselineVersion, "nodediff baseline");
  Baseline baseline;
  for (const auto& [name, model] : json.at("models").members()) {
    ModelRecord& record = baseline[name];
    record.from = model["from"].string();
    record.quick = model["quick"].boolean();
    if (model["samples"]) record.samples = static_cast<int>(model["samples"].integer());
    for (const auto& [label, candidate] : model.at("candidates").members()) {
      record.candidates[label] = read_candidate(candidate);
    }
  }
  return baseline;
}

std::string baseline_text(const Baseline& baseline) {
  JsonWriter json;
  json.object().key("models").object();
  for (const auto& [name, record] : baseline) {
    json.key(name).object().key("candidates").object();
    for (const auto& [label, candidate] : record.candidates) write_candidate(json.key(label), candidate);
    json.end().key("from").string(record.from);
    if (record.quick) json.key("quick").boolean(true);
    if (record.samples != 1) json.key("samples").integer(record.samples);
    json.end();
  }
  json.end().key("version").integer(kBaselineVersion);
  return json.end().finish();
}

CandidateRecord record_of(const CandidateResult& candidate) {
  CandidateRecord record{.status = candidate.status};
  std::string graph;
  for (const NodeResult& node : candidate.nodes) {
    graph += text("{} {}\n", node.name, node.op);
    if (node.verdict == Verdict::Unchecked) record.unchecked.insert(node.name);
    if (node.verdict == Verdict::Covered) record.covered.insert(node.name);
    if (node.verdict == Verdict::Match && node.score > 0) record.scores[node.name] = two_digits(*node.score);
  }
  record.graph = digest(graph).substr(0, 8);
  record.checked = std::ssize(candidate.nodes) - count_nodes(candidate, Verdict::Unchecked);
  for (const Finding& finding : candidate.findings) {
    record.findings.push_back(
        {.kind = finding.kind, .scope = finding.scope, .nodes = finding.nodes, .ops = finding.ops});
    if (finding.score) record.findings.back().score = two_digits(*finding.score);
  }
  return record;
}

bool is_absent(const CandidateResult& candidate) {
  return !is_stored(candidate) && !candidate.problem.empty() && candidate.version.empty() && checked_nothing(candidate);
}

}  // namespace nodediff::zoo
