#include "driver/report/zoo_result.h"

#include <algorithm>

#include "driver/report/summary.h"

namespace nodediff {

std::string_view name_of(Change change) {
  return name_among({"same", "fixed", "new", "drifted", "regressed", "missing"}, change);
}

int rank_of(Status status) {
  return status == Status::Diverged ? 0 : status == Status::Error ? 1 : status == Status::Inconclusive ? 2 : 3;
}

Status worse(Status a, Status b) { return rank_of(a) < rank_of(b) ? a : b; }

Status outcome_of(const ZooModel& model) {
  if (!model.change) return model.result.status;
  Status status = Status::Pass;
  for (const Difference& difference : model.differences) status = worse(status, difference.status);
  return status;
}

Status outcome_of(const ZooModel& model, const CandidateResult& candidate) {
  if (!model.change) return deciding_status(candidate);
  Status status = Status::Pass;
  for (const Difference& difference : model.differences) {
    if (difference.label == candidate.label) status = worse(status, difference.status);
  }
  return status;
}

bool checked_anything(const ZooResult& zoo) {
  return std::ranges::any_of(zoo.models, [](const ZooModel& model) {
    return std::ranges::any_of(model.result.candidates,
                               [](const auto& c) { return !is_stored(c) && !checked_nothing(c); });
  });
}

void conclude(ZooResult& zoo) {
  std::ranges::stable_sort(zoo.models, {}, [](const ZooModel& model) { return std::string_view(model.result.model); });
  zoo.status = Status::Pass;
  for (const ZooModel& model : zoo.models) zoo.status = worse(zoo.status, outcome_of(model));
  // A shard may hold nothing but models that are known not to run. A whole run may not.
  if (zoo.status == Status::Pass && !zoo.shards && !checked_anything(zoo)) {
    zoo.status = Status::Inconclusive;
    zoo.warnings.emplace_back("no node of any model was checked");
  }
}

}  // namespace nodediff
