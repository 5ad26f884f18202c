#include "driver/zoo/baseline.h"

#include <algorithm>
#include <cmath>

#include "driver/report/fields.h"
#include "driver/report/summary.h"
#include "engine/platform/files.h"
#include "engine/support/digest.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

double two_digits(double value) {
  return std::isnormal(value) && value < 1e300 ? parse_real(text("{:.1e}", value), "a score") : value;
}

}  // namespace

// A baseline's keys are sorted.

static void list_fields(Fields& field, KnownFinding& finding) {
  field.on_one_line();
  field.when(finding.all_zeros, "all_zeros", finding.all_zeros);
  field.required("kind", finding.kind);
  field.when(finding.max_abs.has_value(), "max_abs", finding.max_abs);
  field("nodes", finding.nodes);
  field("ops", finding.ops);
  field.required("scope", finding.scope);
  field("score", finding.score);
  field.unless_empty("trigger", finding.trigger);
  field.when(finding.wrong > 0, "wrong", finding.wrong);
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
  field.when(record.given_inputs, "given_inputs", record.given_inputs);
  field.when(record.version != 1, "method", record.version);
  field.when(record.min_sqnr.has_value(), "min_sqnr", record.min_sqnr);
  field.when(record.quick, "quick", record.quick);
  field.when(record.samples != 1, "samples", record.samples);
  field.when(record.steps > 0, "steps", record.steps);
  field.when(record.thorough, "thorough", record.thorough);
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
    KnownFinding& known = record.findings.emplace_back();
    known = {{.kind = finding.kind, .scope = finding.scope, .nodes = finding.nodes, .ops = finding.ops},
             is_all_zeros(finding)};
    known.trigger = finding.trigger;
    // These differ from run to run, and would change the file each time.
    if (is_unsteady(finding.kind)) continue;
    known.wrong = finding.wrong;
    if (finding.score) known.score = two_digits(*finding.score);
    if (finding.max_abs) known.max_abs = two_digits(*finding.max_abs);
  }
  return record;
}

ModelRecord record_of(const Job& job, const CheckResult& result) {
  return {.from = job.origin,
          .quick = result.quick,
          .samples = result.samples,
          .thorough = job.request.inputs.thorough,
          .steps = job.request.steps,
          .given_inputs = !job.request.inputs.path.empty(),
          .min_sqnr = job.request.min_sqnr,
          .version = kBaselineVersion};
}

bool is_all_zeros(const Finding& finding) {
  return std::ranges::any_of(finding.diagnoses, [](const Remark& diagnosis) { return is(diagnosis, Code::AllZeros); });
}

bool is_absent(const CandidateResult& candidate) {
  return !is_stored(candidate) && !candidate.problem.empty() && candidate.version.empty() && checked_nothing(candidate);
}

}  // namespace nodediff::zoo
