#pragma once

#include <string>
#include <vector>

#include "driver/report/summary.h"
#include "driver/report/zoo_result.h"

// What the reports of a zoo or a gate share.

namespace nodediff {

/// "PASS", or for a gate that fails, "REGRESSED"
std::string status_word(const ZooResult& zoo);
/// "40 models: 30 pass, 9 diverged, 1 error"
std::string totals_text(const ZooResult& zoo);
/// The models by cause, the largest effect first: "Pad -> MaxPool: right alone, wrong together, on ort".
std::vector<Group> finding_groups(const ZooResult& zoo);
std::vector<Group> warning_groups(const ZooResult& zoo);
/// The models by what kept them from being checked in full.
std::vector<Group> obstacle_groups(const ZooResult& zoo);

struct ModelDifference {
  const ZooModel* model;
  const Difference* difference;
};

/// Those that fail the gate first.
std::vector<ModelDifference> ranked_differences(const ZooResult& zoo);

struct Cell {
  std::string text;
  Status status = Status::Pass;
};

/// Models by candidates. The first row is the heading, and the first column the model.
struct ZooTable {
  std::vector<std::vector<Cell>> rows;
  /// The models left out, by outcome; empty if there are none.
  std::string rest;
};

/// Every model if there are at most `limit`, and otherwise the worst.
ZooTable zoo_table(const ZooResult& zoo, std::size_t limit);

}  // namespace nodediff
