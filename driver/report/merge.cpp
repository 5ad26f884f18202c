#include <algorithm>
#include <map>
#include <set>

#include "driver/report/result_json.h"
#include "driver/report/summary.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

std::string missing_text(const Shards& shards) {
  std::vector<std::string> missing;
  for (int index = 1; index <= shards.count; ++index) {
    if (!std::ranges::binary_search(shards.held, index)) missing.push_back(text("{}/{}", index, shards.count));
  }
  return "shards are missing: " + list_text(missing, 8);
}

template <class T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

/// The same check of the same model, on other candidates.
bool complements(const CheckResult& a, const CheckResult& b) {
  const auto in_a = [&](const CandidateResult& candidate) {
    return std::ranges::count(a.candidates, candidate.label, &CandidateResult::label) > 0;
  };
  return a.seed == b.seed && a.samples == b.samples && a.reference == b.reference && a.quick == b.quick &&
         a.error.empty() && b.error.empty() && std::ranges::none_of(b.candidates, in_a);
}

class Merger {
 public:
  void add(ZooResult part, const std::string& file) {
    require(first_file_.empty() || part.gate == whole_.gate, "{} and {} cannot be merged: only one is from a gate",
            first_file_, file);
    if (first_file_.empty()) first_file_ = file;
    whole_.gate = part.gate;
    add_shards(whole_.shards, part.shards, file);
    if (part.shards) std::erase(part.warnings, missing_text(*part.shards));
    append_new(whole_.warnings, part.warnings);
    append_new(whole_.notes, part.notes);
    for (ZooModel& model : part.models) add(std::move(model));
  }

  ZooResult finish() {
    if (whole_.shards && whole_.shards->is_complete()) whole_.shards.reset();
    conclude(whole_);
    if (whole_.shards) {
      whole_.warnings.push_back(missing_text(*whole_.shards));
      whole_.status = worse(whole_.status, Status::Inconclusive);
    }
    whole_.warnings.erase(std::unique(whole_.warnings.begin(), whole_.warnings.end()), whole_.warnings.end());
    return std::move(whole_);
  }

 private:
  /// A result that neither repeats nor complements another of its name gets a row of its own, so none is lost.
  void add(ZooModel model) {
    std::vector<std::size_t>& rows = rows_[model.result.model];
    for (const std::size_t row : rows) {
      ZooModel& kept = whole_.models[row];
      if (outcome_of(kept) == outcome_of(model) && json_report(kept.result) == json_report(model.result)) return;
      if (!complements(kept.result, model.result)) continue;
      kept.result.status = worse(kept.result.status, model.result.status);
      kept.change = std::max(kept.change, model.change);
      append(kept.result.candidates, model.result.candidates);
      append(kept.accepted, model.accepted);
      append(kept.differences, model.differences);
      append_new(kept.result.warnings, model.result.warnings);
      append_new(kept.result.notes, model.result.notes);
      return;
    }
    rows.push_back(whole_.models.size());
    whole_.models.push_back(std::move(model));
  }

  ZooResult whole_;
  std::map<std::string, std::vector<std::size_t>> rows_;
  std::string first_file_;
};

}  // namespace

void add_shards(std::optional<Shards>& whole, const std::optional<Shards>& part, const std::string& file) {
  if (!part) return;
  if (!whole) whole = Shards{part->count};
  require(whole->count == part->count, "{}: is from a run in {} shards, and the others from one in {}", file,
          part->count, whole->count);
  std::set<int> held(whole->held.begin(), whole->held.end());
  held.insert(part->held.begin(), part->held.end());
  whole->held.assign(held.begin(), held.end());
}

void append_new(std::vector<std::string>& to, const std::vector<std::string>& from, std::size_t most) {
  for (const std::string& item : from) {
    if (to.size() < most && std::ranges::count(to, item) == 0) to.push_back(item);
  }
}

Status report_again(const std::vector<std::string>& files, const ReportPaths& paths) {
  Merger merger;
  bool only_checks = true;
  for (const std::string& file : files) {
    const JsonValue json = JsonValue::parse(read_text(file), file);
    const bool is_zoo = json.is_object() && json["models"];
    only_checks = only_checks && !is_zoo;
    merger.add(is_zoo ? read_zoo(json) : ZooResult{.models = {{.result = read_result(json)}}}, file);
  }
  const ZooResult zoo = merger.finish();
  if (only_checks && zoo.models.size() == 1) {
    write_reports(zoo.models[0].result, paths);
    return zoo.models[0].result.status;
  }
  write_reports(zoo, paths);
  return zoo.status;
}

}  // namespace nodediff
