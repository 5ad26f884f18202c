#include "driver/hunt/result.h"

#include <algorithm>
#include <set>

#include "driver/report/fields.h"
#include "driver/report/result_json.h"
#include "driver/report/summary.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff::hunt {
namespace {

constexpr std::size_t kMostProblems = 20;

void add(Candidate& whole, const Candidate& part) {
  if (whole.version.empty()) whole.version = part.version;
  if (whole.problem.empty()) whole.problem = part.problem;
  whole.judged += part.judged;
  whole.nodes += part.nodes;
  for (const auto& [op, types] : part.operators) {
    for (const auto& [type, tally] : types) {
      Tally& sum = whole.operators[op][type];
      sum = {sum.right + tally.right, sum.wrong + tally.wrong, sum.unsupported + tally.unsupported};
    }
  }
}

}  // namespace

std::string key_of(const Group& group) {
  const bool is_inexact = group.kind == FindingKind::Precision || group.kind == FindingKind::NonFinite;
  const FindingKind kind = is_inexact && !group.kernel.empty() ? FindingKind::Values : group.kind;
  const std::set<std::string> ops(group.ops.begin(), group.ops.end());
  std::string key =
      text("{} {} {}", name_of(kind), name_of(group.scope), join(std::vector(ops.begin(), ops.end()), "+"));
  if (!group.pass.empty()) key += " in " + group.pass;
  if (!group.kernel.empty()) return key + " by " + group.kernel;
  return group.needs.empty() ? key : key + " with " + join(group.needs, ", ");
}

static void list_fields(Fields& field, Group& group) {
  field.required("label", group.label);
  field.required("kind", group.kind);
  field.required("scope", group.scope);
  field("ops", group.ops);
  field("pass", group.pass);
  field.unless_empty("kernel", group.kernel);
  field("count", group.count);
  field("reproducer", group.reproducer);
  field("needs", group.needs);
  field.required("group", group.key);
  field.when(group.known, "known", group.known);
  field("seed", group.seed);
  field("graph", group.graph);
  field("fault", group.fault);
  field("errors", group.errors);
  field("listing", group.listing);
}

static void list_fields(Fields& field, Tally& tally) {
  field.on_one_line();
  field.when(tally.right > 0, "right", tally.right);
  field.when(tally.wrong > 0, "wrong", tally.wrong);
  field.when(tally.unsupported > 0, "unsupported", tally.unsupported);
}

static void list_fields(Fields& field, Candidate& candidate) {
  field.required("label", candidate.label);
  field("spec", candidate.spec);
  field("version", candidate.version);
  field.unless_empty("problem", candidate.problem);
  field("judged", candidate.judged);
  field("nodes", candidate.nodes);
  field("operators", candidate.operators);
}

void list_fields(Fields& field, Result& result) {
  field.version("schema", kResultSchema, "nodediff result");
  field.required("status", result.status);
  field.required("graphs", result.graphs);
  field.when(result.gate, "gate", result.gate);
  field.when(result.incomplete, "incomplete", result.incomplete);
  Shards shards = result.shards.value_or(Shards());
  field.when(shards.count > 1, "shard_count", shards.count);
  field.when(shards.count > 1, "shards_held", shards.held);
  field.expect(shards.count >= 1 && shards.count <= kMaxShards, "shard_count", "a number of shards");
  if (field.reading() && shards.count > 1) result.shards = shards;
  field.unless_empty("problems", result.problems);
  field.unless_empty("notes", result.notes);
  field.required("groups", result.groups);
  field("candidates", result.candidates);
}

std::string json_report(const Result& result) { return document_of(result); }

bool is_hunt(const JsonValue& json) { return json.is_object() && json["groups"] && json["graphs"]; }

Result read_result(const JsonValue& json) { return read_json<Result>(json); }

std::vector<std::string> merge(Result& whole, Result part) {
  whole.graphs += part.graphs;
  whole.incomplete = whole.incomplete || part.incomplete;
  append_new(whole.problems, part.problems, kMostProblems);
  append_new(whole.notes, part.notes, kMostProblems);
  for (const Candidate& candidate : part.candidates) {
    const auto same = std::ranges::find(whole.candidates, candidate.label, &Candidate::label);
    same != whole.candidates.end() ? add(*same, candidate) : whole.candidates.push_back(candidate);
  }
  std::vector<std::string> displaced;
  for (Group& group : part.groups) {
    const auto same = std::ranges::find_if(
        whole.groups, [&](const Group& held) { return held.key == group.key && held.label == group.label; });
    if (same == whole.groups.end()) {
      whole.groups.push_back(std::move(group));
      continue;
    }
    const std::int64_t count = same->count + group.count;
    const bool known = same->known || group.known;
    if (std::pair(group.graph, group.seed) < std::pair(same->graph, same->seed)) std::swap(group, *same);
    same->count = count;
    same->known = known;
    if (!group.reproducer.empty() && group.reproducer != same->reproducer) displaced.push_back(group.reproducer);
  }
  return displaced;
}

void conclude(Result& result) {
  const auto rank = [](const Group& group) {
    const bool gives_results = group.kind != FindingKind::Crash && group.kind != FindingKind::Refused;
    return std::tuple(group.known, !gives_results, -group.count, std::string_view(group.label),
                      std::string_view(group.key));
  };
  std::ranges::sort(result.groups, {}, rank);
  const bool is_part = result.shards.has_value();
  const auto is_unjudged = [&](const Candidate& candidate) {
    return !candidate.problem.empty() || (candidate.judged == 0 && (!is_part || result.graphs > 0));
  };
  // Where faults are known, one of them may well have done the damage behind a crash that did not come again.
  const bool in_doubt = result.incomplete || std::ranges::any_of(result.candidates, is_unjudged) ||
                        (!result.problems.empty() && result.groups.empty());
  result.status = !std::ranges::all_of(result.groups, &Group::known) ? Status::Diverged
                  : in_doubt                                         ? Status::Inconclusive
                                                                     : Status::Pass;
}

std::optional<Status> report_again(const std::vector<std::string>& files, const ReportPaths& paths) {
  Result whole;
  std::set<std::string> seen;
  for (const std::string& file : files) {
    const std::string contents = read_text(file);
    const JsonValue json = JsonValue::parse(contents, file);
    if (seen.empty() && !is_hunt(json)) return std::nullopt;
    require(is_hunt(json), "{} and {} cannot be merged: only one is from a hunt", files[0], file);
    if (!seen.insert(contents).second) continue;
    Result part = hunt::read_result(json);
    whole.gate = whole.gate || part.gate;
    // Earlier releases left only the status to say that a hunt was interrupted.
    if (part.status == Status::Inconclusive && !part.shards) {
      conclude(part);
      part.incomplete = part.incomplete || part.status == Status::Pass;
    }
    add_shards(whole.shards, part.shards, file);
    merge(whole, std::move(part));
  }
  if (whole.shards && whole.shards->is_complete()) whole.shards.reset();
  conclude(whole);
  if (whole.shards) whole.status = worse(whole.status, Status::Inconclusive);
  write_reports(whole, paths);
  return whole.status;
}

}  // namespace nodediff::hunt
