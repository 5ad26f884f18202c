#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/report/zoo_result.h"

namespace nodediff {

class Fields;
class JsonValue;

namespace hunt {

/// The findings of one cause.
struct Group {
  /// Of the candidate.
  std::string label;
  FindingKind kind = FindingKind::Values;
  Scope scope = Scope::Node;
  /// Of the example, in graph order.
  std::vector<std::string> ops;
  std::string pass;
  /// The kernel or engine at fault, where the executor names one.
  std::string kernel;
  /// How many graphs showed it.
  std::int64_t count = 1;
  /// A folder, if one was asked for.
  std::string reproducer;

  /// What it does not show without: attributes, types and kinds of value.
  std::vector<std::string> needs;
  /// Its name in a baseline.
  std::string key;
  /// The baseline has it.
  bool known = false;

  /// The example is from the first graph that showed it.
  std::uint64_t seed = 0;
  std::int64_t graph = 0;
  std::string fault;
  std::vector<std::string> errors;
  std::vector<std::string> listing;
};

/// The kind, the operators, the pass, and the kernel or else the needs. A kernel is one cause, whatever sets it off.
std::string key_of(const Group& group);

/// Nodes of one operator and type.
struct Tally {
  std::int64_t right = 0;
  std::int64_t wrong = 0;
  /// Refused, or not even tried since their like is.
  std::int64_t unsupported = 0;
};

struct Candidate {
  std::string label;
  std::string spec;
  std::string version;
  /// Why it could not run.
  std::string problem;
  /// Graphs with a verdict on at least one node.
  std::int64_t judged = 0;
  std::int64_t nodes = 0;
  /// By operator, then type.
  std::map<std::string, std::map<std::string, Tally>> operators;
};

struct Result {
  Status status = Status::Inconclusive;
  std::int64_t graphs = 0;
  std::vector<Group> groups;
  std::vector<Candidate> candidates;
  /// It was compared with a baseline.
  bool gate = false;
  std::optional<Shards> shards;
  /// It lost a graph, or ended before its limit, and so cannot pass.
  bool incomplete = false;
  /// Why, and crashes that did not come again. Those keep a hunt that has found nothing from passing.
  std::vector<std::string> problems;
  std::vector<std::string> notes;
};

/// Adds up. Gives the reproducers of the examples that earlier ones have displaced.
std::vector<std::string> merge(Result& whole, Result part);
/// Sorts the groups, the new and the common first, and sets the status.
void conclude(Result& result);

void list_fields(Fields& field, Result& result);
std::string json_report(const Result& result);

bool is_hunt(const JsonValue& json);
Result read_result(const JsonValue& json);

/// "Pad -> MaxPool"
std::string title_of(const Group& group);
void write_reports(const Result& result, const ReportPaths& paths);
/// If these files hold the results of hunts, merges them and writes the reports.
std::optional<Status> report_again(const std::vector<std::string>& files, const ReportPaths& paths);

}  // namespace hunt
}  // namespace nodediff
