#include "driver/report/result_json.h"

#include <cmath>
#include <limits>

#include "driver/report/report.h"
#include "driver/report/summary.h"

namespace nodediff {
namespace {

constexpr auto kInline = JsonWriter::Layout::Inline;

template <class Integers>
void write_integers(JsonWriter& json, const Integers& values) {
  json.array(kInline);
  for (const auto value : values) json.integer(value);
  json.end();
}

std::vector<std::int64_t> read_integers(const JsonValue& json) {
  std::vector<std::int64_t> values;
  for (const JsonValue& item : json.items()) values.push_back(item.integer());
  return values;
}

void write_map(JsonWriter& json, const ErrorMap& map) {
  json.object(kInline);
  json.key("rows").integer(map.rows);
  json.key("columns").integer(map.columns);
  json.key("cells").array();
  // Four decimals, and never zero for a cell that holds a wrong element.
  for (const float share : map.cells) json.real(share > 0 ? std::max(1.0, std::round(share * 1e4)) / 1e4 : 0);
  json.end();
  write_integers(json.key("histogram"), map.histogram);
  json.end();
}

ErrorMap read_map(const JsonValue& json) {
  ErrorMap map{.rows = static_cast<int>(json["rows"].integer()),
               .columns = static_cast<int>(json["columns"].integer()),
               .histogram = read_integers(json["histogram"])};
  for (const JsonValue& cell : json["cells"].items()) map.cells.push_back(static_cast<float>(cell.real().value_or(0)));
  if (map.rows < 0 || map.columns < 0 || std::int64_t{map.rows} * map.columns != std::ssize(map.cells)) {
    json.reject("rows times columns cells");
  }
  return map;
}

void write_node(JsonWriter& json, const NodeResult& node) {
  json.object(kInline);
  json.key("name").string(node.name);
  json.key("op").string(node.op);
  json.key("verdict").string(name_of(node.verdict));
  json.key("score").real(node.score);
  json.key("max_abs").real(node.max_abs);
  json.key("max_rel").real(node.max_rel);
  if (node.drift && std::isfinite(*node.drift)) json.key("drift").real(node.drift);
  if (!node.reason.empty()) json.key("reason").string(node.reason);
  if (!node.kernel.empty()) json.key("kernel").string(node.kernel);
  write_integers(json.key("producers"), node.producers);
  json.end();
}

NodeResult read_node(const JsonValue& json, std::int64_t count) {
  NodeResult node{.name = json.at("name").string(),
                  .op = json["op"].string(),
                  .verdict = read_name(json.at("verdict"), Verdict::Unchecked),
                  .score = json["score"].real(),
                  .max_abs = json["max_abs"].real(),
                  .max_rel = json["max_rel"].real(),
                  .drift = json["drift"].real(),
                  .reason = json["reason"].string(),
                  .kernel = json["kernel"].string()};
  for (const std::int64_t producer : read_integers(json["producers"])) {
    if (producer < 0 || producer >= count) json["producers"].reject("positions in the list of nodes");
    node.producers.push_back(static_cast<int>(producer));
  }
  return node;
}

void write_candidate(JsonWriter& json, const CandidateResult& candidate) {
  json.object();
  json.key("label").string(candidate.label);
  json.key("spec").string(candidate.spec);
  json.key("version").string(candidate.version);
  json.key("status").string(name_of(candidate.status));
  if (!candidate.problem.empty()) json.key("problem").string(candidate.problem);
  json.key("runs").integer(candidate.runs);
  json.key("counts").object(kInline);
  for (const Verdict verdict : {Verdict::Match, Verdict::Diverged, Verdict::Covered, Verdict::Unchecked}) {
    json.key(name_of(verdict)).integer(count_nodes(candidate, verdict));
  }
  json.end();
  json.key("warnings").strings(candidate.warnings);
  json.key("notes").strings(candidate.notes);
  json.key("findings").array();
  for (const Finding& finding : candidate.findings) {
    write_members(json.object(), finding);
    json.end();
  }
  json.end();
  json.key("losses").array();
  for (const StretchLoss& loss : candidate.losses) {
    json.object(kInline);
    json.key("nodes").strings(loss.nodes);
    json.key("tensor").string(loss.tensor);
    json.key("sqnr").real(loss.sqnr);
    json.key("overflow").boolean(loss.overflow);
    json.key("keep_precise").boolean(loss.keep_precise);
    json.end();
  }
  json.end();
  json.key("nodes").array();
  for (const NodeResult& node : candidate.nodes) write_node(json, node);
  json.end().end();
}

CandidateResult read_candidate(const JsonValue& json) {
  CandidateResult candidate{.label = json.at("label").string(),
                            .spec = json["spec"].string(),
                            .version = json["version"].string(),
                            .status = read_name(json.at("status"), Status::Error),
                            .runs = static_cast<int>(json["runs"].integer()),
                            .problem = json["problem"].string(),
                            .warnings = json["warnings"].strings(),
                            .notes = json["notes"].strings()};
  for (const JsonValue& finding : json["findings"].items()) candidate.findings.push_back(read_finding(finding));
  for (const JsonValue& loss : json["losses"].items()) {
    candidate.losses.push_back({.nodes = loss["nodes"].strings(),
                                .tensor = loss["tensor"].string(),
                                .sqnr = loss["sqnr"].real(),
                                .overflow = loss["overflow"].boolean(),
                                .keep_precise = loss["keep_precise"].boolean()});
  }
  const std::vector<JsonValue> nodes = json["nodes"].items();
  candidate.nodes.reserve(nodes.size());
  for (const JsonValue& node : nodes) candidate.nodes.push_back(read_node(node, std::ssize(nodes)));
  return candidate;
}

}  // namespace

void write_members(JsonWriter& json, const Finding& finding) {
  json.key("kind").string(name_of(finding.kind));
  json.key("scope").string(name_of(finding.scope));
  json.key("nodes").strings(finding.nodes);
  json.key("ops").strings(finding.ops);
  if (!finding.path.empty()) json.key("path").strings(finding.path);
  if (finding.iteration) json.key("iteration").integer(*finding.iteration);
  if (!finding.candidate_nodes.empty()) json.key("candidate_nodes").strings(finding.candidate_nodes);
  json.key("tensor").string(finding.tensor);
  json.key("type").string(finding.type);
  json.key("sample").integer(finding.sample);
  json.key("score").real(finding.score);
  json.key("hint").string(finding.hint);
  json.key("wrong").integer(finding.wrong);
  json.key("total").integer(finding.total);
  json.key("max_abs").real(finding.max_abs);
  json.key("max_rel").real(finding.max_rel);
  json.key("worst").array();
  for (const WrongElement& element : finding.worst) {
    json.object(kInline);
    write_integers(json.key("index"), element.index);
    json.key("expected").string(element.expected);
    json.key("actual").string(element.actual);
    json.key("allowed").real(element.allowed);
    json.key("operands").strings(element.operands);
    json.end();
  }
  json.end();
  write_map(json.key("map"), finding.map);
  json.key("save_next").strings(finding.save_next);
  json.key("bisection_runs").integer(finding.bisection_runs);
  json.key("reproduce").string(finding.reproduce);
}

Finding read_finding(const JsonValue& json) {
  Finding finding{.kind = read_name(json.at("kind"), FindingKind::Crash),
                  .scope = read_name(json.at("scope"), Scope::Stretch),
                  .nodes = json["nodes"].strings(),
                  .ops = json["ops"].strings(),
                  .tensor = json["tensor"].string(),
                  .type = json["type"].string(),
                  .sample = static_cast<int>(json["sample"].integer()),
                  .score = json["score"].real(),
                  .hint = json["hint"].string(),
                  .wrong = json["wrong"].integer(),
                  .total = json["total"].integer(),
                  .max_abs = json["max_abs"].real(),
                  .max_rel = json["max_rel"].real(),
                  .map = read_map(json["map"]),
                  .path = json["path"].strings(),
                  .candidate_nodes = json["candidate_nodes"].strings(),
                  .save_next = json["save_next"].strings(),
                  .bisection_runs = static_cast<int>(json["bisection_runs"].integer()),
                  .reproduce = json["reproduce"].string()};
  if (json["iteration"]) finding.iteration = json["iteration"].integer();
  for (const JsonValue& element : json["worst"].items()) {
    finding.worst.push_back({.index = read_integers(element["index"]),
                             .expected = element["expected"].string(),
                             .actual = element["actual"].string(),
                             .allowed = element["allowed"].real().value_or(std::numeric_limits<double>::infinity()),
                             .operands = element["operands"].strings()});
  }
  return finding;
}

void write_members(JsonWriter& json, const CheckResult& result) {
  json.key("schema").integer(kResultSchema);
  json.key("model").string(result.model);
  json.key("seed").natural(result.seed);
  json.key("status").string(name_of(result.status));
  if (!result.error.empty()) json.key("error").string(result.error);
  json.key("samples").integer(result.samples);
  json.key("reference").string(result.reference);
  json.key("quick").boolean(result.quick);
  json.key("inputs").array();
  for (const InputSummary& input : result.inputs) {
    json.object(kInline);
    json.key("name").string(input.name);
    json.key("type").string(input.type);
    json.key("source").string(input.source);
    json.end();
  }
  json.end();
  json.key("warnings").strings(result.warnings);
  json.key("notes").strings(result.notes);
  json.key("candidates").array();
  for (const CandidateResult& candidate : result.candidates) write_candidate(json, candidate);
  json.end();
}

CheckResult read_result(const JsonValue& json) {
  json.require_version("schema", kResultSchema, "nodediff result");
  CheckResult result{.model = json.at("model").string(),
                     .seed = json["seed"].natural(),
                     .quick = json["quick"].boolean(),
                     .status = read_name(json.at("status"), Status::Error),
                     .error = json["error"].string(),
                     .warnings = json["warnings"].strings(),
                     .notes = json["notes"].strings()};
  if (json["samples"]) result.samples = static_cast<int>(json["samples"].integer());
  if (json["reference"]) result.reference = json["reference"].string();
  for (const JsonValue& input : json["inputs"].items()) {
    result.inputs.push_back({input["name"].string(), input["type"].string(), input["source"].string()});
  }
  for (const JsonValue& candidate : json.at("candidates").items()) {
    result.candidates.push_back(read_candidate(candidate));
  }
  return result;
}

std::string json_report(const CheckResult& result) {
  JsonWriter json;
  write_members(json.object(), result);
  return json.end().finish();
}

CheckResult parse_json_report(std::string_view json, std::string_view source) {
  return read_result(JsonValue::parse(json, source));
}

}  // namespace nodediff
