#include "driver/gate/gate.h"

#include <algorithm>
#include <filesystem>

#include "driver/report/summary.h"
#include "driver/zoo/baseline.h"
#include "engine/platform/files.h"
#include "engine/platform/folder_lock.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

namespace fs = std::filesystem;

Baseline read_if_present(const std::string& path) {
  std::error_code missing;
  return fs::exists(path, missing) && fs::file_size(path, missing) != 0 ? read_baseline(path) : Baseline();
}

/// Keeps the scores that moved by less than half, so that a diff shows only real changes and a slow creep adds up.
void keep_near_scores(CandidateRecord& now, const CandidateRecord& before) {
  for (auto& [node, score] : now.scores) {
    const auto old = before.scores.find(node);
    if (old != before.scores.end() && score < 2 * old->second && old->second < 2 * score) score = old->second;
  }
}

class Update {
 public:
  Update(const GateRequest& request, const Collection& collection, Baseline& baseline)
      : request_(request), collection_(collection), baseline_(baseline) {}

  void apply(ZooModel& model) {
    for (Difference& difference : model.differences) difference.status = Status::Pass;
    if (model.change == Change::Missing) return drop_missing(model);
    const CheckResult& result = model.result;
    const auto old = baseline_.find(result.model);
    const ModelRecord before = old == baseline_.end() ? ModelRecord() : old->second;
    if (result.candidates.empty() && !before.candidates.empty() && !request_.prune) {
      return keep(model, "", "it could not be checked; --prune records that instead");
    }
    if (std::ranges::any_of(result.candidates, was_cut_short)) return keep(model, "", "its check was cut short");
    const Job& job = *std::ranges::lower_bound(collection_.jobs, result.model, {}, &Job::name);
    ModelRecord record = record_of(job, result);
    for (const CandidateResult& candidate : result.candidates) record_candidate(model, candidate, before, record);
    if (!record.candidates.empty() || result.candidates.empty()) baseline_[result.model] = std::move(record);
  }

 private:
  static void keep(ZooModel& model, const std::string& label, std::string_view why) {
    model.differences.push_back({Change::Same, Status::Inconclusive, label, text("not updated, as {}", why)});
  }

  /// Empty if it is.
  std::string why_not_recorded(const CandidateResult& candidate, const CandidateRecord& before) const {
    if (is_absent(candidate)) return "the executor cannot run here";
    if (request_.prune) return "";
    if (before.checked > 0 && checked_nothing(candidate)) return "nothing was checked; --prune records that instead";
    const auto is_gone = [&](const Finding& old) {
      return std::ranges::count(candidate.findings, old.nodes, &Finding::nodes) == 0;
    };
    if (!candidate.problem.empty() && std::ranges::any_of(before.findings, is_gone))
      return text("{}, so a recorded finding may remain; --prune drops it", candidate.problem);
    return "";
  }

  void record_candidate(ZooModel& model, const CandidateResult& candidate, const ModelRecord& before,
                        ModelRecord& record) const {
    const auto old = before.candidates.find(candidate.label);
    const bool known = old != before.candidates.end();
    if (const std::string why = why_not_recorded(candidate, known ? old->second : CandidateRecord()); !why.empty()) {
      keep(model, candidate.label, why);
      if (known) record.candidates.insert(*old);
      return;
    }
    CandidateRecord& now = record.candidates[candidate.label] = record_of(candidate);
    if (known) keep_near_scores(now, old->second);
  }

  void drop_missing(ZooModel& model) {
    const auto old = baseline_.find(model.result.model);
    if (old != baseline_.end() && !request_.prune && !collection_.searched.contains(old->second.from)) {
      model.differences.at(0).what =
          text("kept, as it is from '{}', which was not searched; --prune drops it", old->second.from);
      return;
    }
    baseline_.erase(model.result.model);
    model.differences.at(0).what = "dropped from the baseline";
  }

  const GateRequest& request_;
  const Collection& collection_;
  Baseline& baseline_;
};

/// Each model that is gone belongs to one shard, whatever else the baseline holds.
void add_missing(ZooResult& zoo, const Baseline& baseline, const Collection& collection, const Shard& shard) {
  for (const auto& [name, record] : baseline) {
    if (std::ranges::binary_search(collection.jobs, name, {}, &Job::name) || !shard.holds(mix(0, name))) continue;
    const std::string what = "in the baseline, but not among the models";
    zoo.models.push_back({.result = {.model = name, .status = Status::Error, .error = what},
                          .change = Change::Missing,
                          .differences = {{Change::Missing, Status::Diverged, "", what}}});
  }
}

}  // namespace

ZooResult run_gate(const GateRequest& request, const ZooProgress& progress) {
  const std::string& path = request.baseline;
  require(request.update || !request.prune, "--prune needs --update");
  require(path != "-", "--baseline must be a file");
  require(request.update || fs::exists(path), "{}: there is no such baseline; record one with --update", path);
  if (request.update) require_writable(path);
  const Baseline baseline = request.update ? read_if_present(path) : read_baseline(path);
  const Collection collection = collect(request.zoo);

  ZooResult zoo = run_zoo(request.zoo, collection, progress);
  zoo.gate = true;
  for (ZooModel& model : zoo.models) {
    const auto before = baseline.find(model.result.model);
    const Job& job = *std::ranges::lower_bound(collection.jobs, model.result.model, {}, &Job::name);
    compare(model, job, before == baseline.end() ? nullptr : &before->second);
  }
  add_missing(zoo, baseline, collection, request.zoo.shard);

  if (request.update) {
    const FolderLock lock(path);
    Baseline latest = read_if_present(path);
    Update update(request, collection, latest);
    for (ZooModel& model : zoo.models) update.apply(model);
    if (zoo.shards || checked_anything(zoo)) {
      write_file(path, baseline_text(latest));
      zoo.notes.push_back("recorded in " + path);
    } else {
      zoo.warnings.push_back(path + " was left as it was");
    }
  }
  conclude(zoo);
  return zoo;
}

}  // namespace nodediff::zoo
