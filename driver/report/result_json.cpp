// The fields of every result, in the order in which they are written.
#include "driver/report/result_json.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "driver/report/answer.h"
#include "driver/report/causes.h"
#include "driver/report/fields.h"
#include "driver/report/summary.h"

namespace nodediff {
namespace {

/// A candidate's nodes by verdict. They follow from its nodes, so what is read is dropped.
struct Counts {
  const CandidateResult* candidate = nullptr;
};

void list_fields(Fields& field, Counts& counts) {
  field.on_one_line();
  for (const Verdict verdict : {Verdict::Match, Verdict::Diverged, Verdict::Covered, Verdict::Unchecked}) {
    std::int64_t count = field.reading() ? 0 : count_nodes(*counts.candidate, verdict);
    field(name_of(verdict), count);
  }
}

bool all_between(const std::vector<int>& numbers, std::int64_t least, std::int64_t most) {
  return std::ranges::all_of(numbers, [&](int number) { return number >= least && number <= most; });
}

}  // namespace

static void list_fields(Fields& field, WrongElement& element) {
  field.on_one_line();
  field("index", element.index);
  field("expected", element.expected);
  field("actual", element.actual);
  // No bound is written as null.
  if (field.reading()) element.allowed = std::numeric_limits<double>::infinity();
  field("allowed", element.allowed);
  field("operands", element.operands);
}

static void list_fields(Fields& field, ErrorMap& map) {
  field.on_one_line();
  field("rows", map.rows);
  field("columns", map.columns);
  // Four decimals, and never zero for a cell that holds a wrong element.
  std::vector<double> cells;
  for (const float share : map.cells) cells.push_back(share > 0 ? std::max(1.0, std::round(share * 1e4)) / 1e4 : 0);
  field("cells", cells);
  if (field.reading()) map.cells.assign(cells.begin(), cells.end());
  field("histogram", map.histogram);
  field.expect(map.rows >= 0 && map.columns >= 0 && std::int64_t{map.rows} * map.columns == std::ssize(cells), "map",
               "rows times columns cells");
}

static void list_fields(Fields& field, InputSummary& input) {
  field.on_one_line();
  field("name", input.name);
  field("type", input.type);
  field("source", input.source);
}

static void list_fields(Fields& field, Remark& remark) {
  field.on_one_line();
  field.required("code", remark.code);
  field.unless_empty("parameters", remark.parameters);
  field.unless_empty("place", remark.place);
}

void list_fields(Fields& field, Agreement& agreement) {
  field.on_one_line();
  field("name", agreement.name);
  field("sqnr", agreement.sqnr);
  field("cosine", agreement.cosine);
  field("top1", agreement.top1);
}

static void list_fields(Fields& field, Finding& finding) {
  field.required("kind", finding.kind);
  field.required("scope", finding.scope);
  field("nodes", finding.nodes);
  field("ops", finding.ops);
  field.unless_empty("path", finding.path);
  field.when(finding.iteration.has_value(), "iteration", finding.iteration);
  field.unless_empty("candidate_nodes", finding.candidate_nodes);
  field("tensor", finding.tensor);
  field("type", finding.type);
  field("sample", finding.sample);
  field("score", finding.score);
  field("hint", finding.hint);
  field.unless_empty("diagnoses", finding.diagnoses);
  field.when(finding.effect.has_value(), "effect", finding.effect);
  // The page relies on it, and neither `diff` nor a result of 0.1 has one.
  std::string group = group_of(finding);
  field("group", field.reading() ? finding.group : group);
  field.unless_empty("allow", finding.allow);
  field.unless_empty("trigger", finding.trigger);
  field.unless_empty("pass", finding.pass);
  field.unless_empty("inputs", finding.inputs);
  field.when(finding.step.has_value(), "step", finding.step);
  field.unless_empty("module", finding.module);
  field.unless_empty("source", finding.source);
  field("wrong", finding.wrong);
  field("total", finding.total);
  field("max_abs", finding.max_abs);
  field("max_rel", finding.max_rel);
  field("worst", finding.worst);
  field("map", finding.map);
  field("save_next", finding.save_next);
  field("bisection_runs", finding.bisection_runs);
  field("reproduce", finding.reproduce);
}

static void list_fields(Fields& field, NodeResult& node) {
  field.on_one_line();
  field.required("name", node.name);
  field("op", node.op);
  field.required("verdict", node.verdict);
  field("score", node.score);
  field("max_abs", node.max_abs);
  field("max_rel", node.max_rel);
  field.when(node.drift && std::isfinite(*node.drift), "drift", node.drift);
  field.when(node.resolution && std::isfinite(*node.resolution), "resolution", node.resolution);
  field.unless_empty("arithmetic", node.arithmetic);
  field.unless_empty("reason", node.reason);
  field.unless_empty("kernel", node.kernel);
  field("producers", node.producers);
}

void list_fields(Fields& field, StretchLoss& loss) {
  field.on_one_line();
  field("nodes", loss.nodes);
  field("tensor", loss.tensor);
  field("sqnr", loss.sqnr);
  field("overflow", loss.overflow);
  field("keep_precise", loss.keep_precise);
  field.when(loss.effect.has_value(), "effect", loss.effect);
  field.when(loss.restored.has_value(), "restored", loss.restored);
  field.when(loss.work > 0, "work", loss.work);
  field.unless_empty("cause", loss.cause);
  field.unless_empty("candidate_nodes", loss.candidate_nodes);
}

static void list_fields(Fields& field, Answer& answer) {
  field("outputs", answer.outputs);
  field("cause", answer.cause);
  field("next", answer.next);
}

/// The answer follows from the rest, so it is only written.
static void list_fields(Fields& field, CandidateResult& candidate, std::optional<Answer> answer = {}) {
  field.required("label", candidate.label);
  field("spec", candidate.spec);
  field("version", candidate.version);
  field.required("status", candidate.status);
  if (answer) field("answer", *answer);
  field.unless_empty("problem", candidate.problem);
  field("runs", candidate.runs);
  field.when(candidate.loads > 0, "loads", candidate.loads);
  field.unless_empty("arithmetic", candidate.arithmetic);
  Counts counts{&candidate};
  field("counts", counts);
  field("warnings", candidate.warnings);
  field("notes", candidate.notes);
  field.unless_empty("remarks", candidate.remarks);
  field.unless_empty("outputs", candidate.outputs);
  field("findings", candidate.findings);
  field("losses", candidate.losses);
  field("nodes", candidate.nodes);
  for (const NodeResult& node : candidate.nodes) {
    field.expect(all_between(node.producers, 0, std::ssize(candidate.nodes) - 1), "producers",
                 "positions in the list of nodes");
  }
}

namespace {

struct Answered {
  const CheckResult* result = nullptr;
  CandidateResult* candidate = nullptr;
};

void list_fields(Fields& field, Answered& each) {
  list_fields(field, *each.candidate, answer_of(*each.result, *each.candidate));
}

}  // namespace

static void list_fields(Fields& field, CheckResult& result) {
  field.version("schema", kResultSchema, "nodediff result");
  field.required("model", result.model);
  field("seed", result.seed);
  field.required("status", result.status);
  field.unless_empty("error", result.error);
  field("samples", result.samples);
  field("reference", result.reference);
  field("quick", result.quick);
  field("inputs", result.inputs);
  field("warnings", result.warnings);
  field("notes", result.notes);
  if (field.reading()) return field.required("candidates", result.candidates);
  std::vector<Answered> answered;
  for (CandidateResult& candidate : result.candidates) answered.push_back({&result, &candidate});
  field("candidates", answered);
}

static void list_fields(Fields& field, AcceptedFinding& accepted) {
  field("label", accepted.label);
  field("reason", accepted.reason);
  list_fields(field, accepted.finding);
}

static void list_fields(Fields& field, Difference& difference) {
  field.on_one_line();
  field.required("change", difference.change);
  field.required("status", difference.status);
  field("label", difference.label);
  field("what", difference.what);
}

static void list_fields(Fields& field, ZooModel& model) {
  list_fields(field, model.result);
  field.unless_empty("accepted", model.accepted);
  field.when(model.change.has_value(), "change", model.change);
  field.when(model.change.has_value(), "differences", model.differences);
}

static void list_fields(Fields& field, Shards& shards) {
  field.on_one_line();
  field.required("count", shards.count);
  field.expect(shards.count >= 1 && shards.count <= kMaxShards, "count", "a number of shards");
  field.required("held", shards.held);
  field.expect(all_between(shards.held, 1, shards.count), "held", "from 1 to the count of shards");
}

static void list_fields(Fields& field, ZooResult& zoo) {
  field.version("schema", kResultSchema, "nodediff result");
  field.required("status", zoo.status);
  field("gate", zoo.gate);
  field.when(zoo.shards.has_value(), "shards", zoo.shards);
  field("warnings", zoo.warnings);
  field("notes", zoo.notes);
  field.required("models", zoo.models);
}

std::string json_report(const CheckResult& result) { return document_of(result); }
std::string json_report(const ZooResult& zoo) { return document_of(zoo); }
CheckResult read_result(const JsonValue& json) { return read_json<CheckResult>(json); }
ZooResult read_zoo(const JsonValue& json) { return read_json<ZooResult>(json); }

CheckResult parse_json_report(std::string_view json, std::string_view source) {
  return read_result(JsonValue::parse(json, source));
}

}  // namespace nodediff
