#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "driver/report/report.h"
#include "nodediff/result.h"

namespace nodediff {

/// How a model compares with its baseline. Of several, the last in this order names the model's change.
enum class Change { Same, Fixed, New, Drifted, Regressed, Missing };

std::string_view name_of(Change change);

/// One way in which a model differs from its baseline.
struct Difference {
  Change change = Change::Same;
  /// What it makes of the gate.
  Status status = Status::Pass;
  /// Empty where it concerns the whole model.
  std::string label;
  std::string what;
};

/// A finding that the suite accepts, taken out of its candidate's findings.
struct AcceptedFinding {
  std::string label;
  std::string reason;
  Finding finding;
};

struct ZooModel {
  CheckResult result;
  std::vector<AcceptedFinding> accepted;
  /// Set by a gate.
  std::optional<Change> change;
  std::vector<Difference> differences;
};

inline constexpr int kMaxShards = 1 << 16;

/// Which parts of a sharded run a result holds, counted from 1.
struct Shards {
  int count = 1;
  std::vector<int> held;

  bool is_complete() const { return std::ssize(held) >= count; }
};

/// Throws Error, naming the part's file, if it is from a run in another number of shards.
void add_shards(std::optional<Shards>& whole, const std::optional<Shards>& part, const std::string& file);
/// Adds the messages that it lacks, while it has fewer than `most`.
void append_new(std::vector<std::string>& to, const std::vector<std::string>& from, std::size_t most = SIZE_MAX);

struct ZooResult {
  Status status = Status::Pass;
  bool gate = false;
  /// Unset for a whole run.
  std::optional<Shards> shards;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  /// Sorted by name.
  std::vector<ZooModel> models;
};

/// 0 for the worst. A finding outranks an error, and an error an inconclusive result.
int rank_of(Status status);
Status worse(Status a, Status b);
/// What this model makes of the run: in a gate, only its differences count.
Status outcome_of(const ZooModel& model);
/// The same for one of its candidates.
Status outcome_of(const ZooModel& model, const CandidateResult& candidate);
/// Whether any node of any model was judged.
bool checked_anything(const ZooResult& zoo);
/// Sorts the models and sets the status.
void conclude(ZooResult& zoo);

std::string terminal_report(const ZooResult& zoo, bool colour = false);
std::string json_report(const ZooResult& zoo);
void write_reports(const ZooResult& zoo, const ReportPaths& paths);

/// Merges the results in these files and writes the reports. The result of one check alone stays one.
Status report_again(const std::vector<std::string>& files, const ReportPaths& paths);

}  // namespace nodediff
