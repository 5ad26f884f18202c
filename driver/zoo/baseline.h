#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "driver/report/zoo_result.h"
#include "driver/zoo/job.h"

namespace nodediff::zoo {

/// Only its kind, scope, nodes, operators, trigger and the size of its error.
struct KnownFinding : Finding {
  bool all_zeros = false;
};

inline constexpr int kBaselineVersion = 2;

/// What one candidate did on one model.
struct CandidateRecord {
  Status status = Status::Inconclusive;
  std::int64_t checked = 0;
  /// A digest of the nodes' names and operators.
  std::string graph;
  std::vector<KnownFinding> findings;
  std::set<std::string> unchecked;
  /// Judged only as part of a stretch.
  std::set<std::string> covered;
  /// Error over budget, by node, of those that match and are not exact.
  std::map<std::string, double> scores;
};

struct ModelRecord {
  /// The origin of its job.
  std::string from;
  bool quick = false;
  int samples = 1;
  bool thorough = false;
  int steps = 0;
  /// They came from --inputs.
  bool given_inputs = false;
  std::optional<double> min_sqnr;
  /// The version of the baseline that it was recorded for. A file keeps its older entries until they are updated.
  /// Version 1 tried fewer inputs, and did not record how far a finding had spread.
  int version = 1;
  /// By label. None for a model that could not be checked.
  std::map<std::string, CandidateRecord> candidates;
};

/// By model.
using Baseline = std::map<std::string, ModelRecord>;

/// Throws Error for a file that is no baseline, or one of a newer version.
Baseline read_baseline(const std::string& path);
std::string baseline_text(const Baseline& baseline);

CandidateRecord record_of(const CandidateResult& candidate);
/// How the model was checked, without its candidates.
ModelRecord record_of(const Job& job, const CheckResult& result);

/// Sets the model's change and differences. `before` is null for a model that the baseline lacks.
void compare(ZooModel& model, const Job& job, const ModelRecord* before);

bool is_all_zeros(const Finding& finding);
inline bool is_unsteady(FindingKind kind) {
  return kind == FindingKind::Nondeterministic || kind == FindingKind::Unwritten;
}

/// The executor could not even be made.
bool is_absent(const CandidateResult& candidate);

}  // namespace nodediff::zoo
