#include "driver/zoo/baseline.h"

#include <cmath>

#include "driver/report/fields.h"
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

}  // namespace

// A baseline's keys are sorted.

static void list_fields(Fields& field, KnownFinding& finding) {
  field.on_one_line();
  field.required("kind", finding.kind);
  field("nodes", finding.nodes);
  field("ops", finding.ops);
  field.required("scope", finding.scope);
  field("score", finding.score);
}

static void list_fields(Fields& field, CandidateRecord& record) {
  field.required("checked", record.checked);
  field.unless_empty("covered", record.covered);
  field.unless_empty("findings", record.findings);
  field("graph", record.graph);
  field.unless_empty("scores", record.scores);
  field.required("status", record.status);
  field.unless_empty("unchecked", record.unchecked);
}

static void list_fields(Fields& field, ModelRecord& record) {
  field.required("candidates", record.candidates);
  field("from", record.from);
  field.when(record.quick, "quick", record.quick);
  field.when(record.samples != 1, "samples", record.samples);
}

Baseline read_baseline(const std::string& path) {
  const JsonValue json = JsonValue::parse(read_text(path), path);
  json.require_version("version", kBaselineVersion, "nodediff baseline");
  return read_json<Baseline>(json.at("models"));
}

std::string baseline_text(const Baseline& baseline) {
  JsonWriter json;
  write_json(json.object().key("models"), baseline);
  json.key("version").integer(kBaselineVersion);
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
        {{.kind = finding.kind, .scope = finding.scope, .nodes = finding.nodes, .ops = finding.ops}});
    if (finding.score) record.findings.back().score = two_digits(*finding.score);
  }
  return record;
}

bool is_absent(const CandidateResult& candidate) {
  return !is_stored(candidate) && !candidate.problem.empty() && candidate.version.empty() && checked_nothing(candidate);
}

}  // namespace nodediff::zoo
