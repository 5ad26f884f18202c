#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/evaluate/oracle.h"
#include "engine/evaluate/settings.h"
#include "nodediff/result.h"

// The files of one reproducer, which is an ONNX test-data folder.

namespace nodediff {

/// For a finding in a converted copy, the copy's nodes.
inline constexpr std::string_view kConvertedFile = "converted.onnx";
/// What the candidate gave, and the inputs, as a dump.
inline constexpr std::string_view kActualFolder = "actual";
/// The part of the config that bears on the nodes.
inline constexpr std::string_view kTolerancesFile = "tolerances.toml";

/// The window's nodes and all nodes in their bodies.
std::vector<const Node*> nodes_within(const Window& window);

/// The model, its inputs and the right outputs.
void write_case(const std::string& folder, const Evidence& evidence);
/// False, and no folder, if the candidate gave nothing.
bool write_actual(const std::string& folder, const Evidence& evidence);
/// False, and no file, if no node has a tolerance by name or by operator.
bool write_tolerances(const std::string& folder, const Evidence& evidence, const Tolerances& tolerances);

/// Where a finding of a hunt came from.
struct Generated {
  /// "SEED.GRAPH"
  std::string number;
  std::vector<std::string> listing;
  std::vector<std::string> needs;
  /// At fault, where the executor says.
  std::string kernel;
};

/// What came of running the reproducer's command when it was written.
enum class Rerun { Failed, Passed, Stopped };

/// A command that checks the reproducer from inside its folder.
struct Attempt {
  std::string command;
  Rerun outcome = Rerun::Stopped;
};

/// `stored` is the check of what the candidate gave, unless that is `live` itself or there is nothing.
std::string readme(const Finding& finding, const CandidateResult& candidate, const std::string& model,
                   const Attempt& live, const std::optional<Attempt>& stored, const Generated* generated);

}  // namespace nodediff
