#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nodediff/result.h"

// Findings by cause and by how much they matter, and the phrases for both. page/causes.js does the same.

namespace nodediff {

/// The finding's `group`, or what that would be. It is the same in every model and candidate.
std::string group_of(const Finding& finding);

/// Whether the whole model ran on the same inputs, and did not show it.
bool is_hidden(const Finding& finding);

/// Findings that share a group.
struct Cause {
  /// In the order given.
  std::vector<const Finding*> findings;
  /// The one that matters most.
  const Finding* worst = nullptr;
  /// Of those that were measured, as if their errors were independent.
  std::optional<Agreement> effect;
  bool all_measured = true;
};

/// What matters most comes first. They point into `findings`.
std::vector<Cause> ranked_causes(const std::vector<Finding>& findings);
/// Whether one finding matters more than another.
bool outranks(const Finding& a, const Finding& b);

/// Shortens long names that all start alike, and gives what it took off.
std::string drop_common_prefix(std::vector<Finding>& findings);

/// "n7 Pad -> n8 MaxPool" for one finding, and "6 Erf, 2 Pad -> MaxPool" for more.
std::string title_text(const Cause& cause);
/// "layer.{0,1,2}/act/Erf"
std::string places_text(const Cause& cause);
/// "slight: changes 'y' by 0.126% (58 dB)"; empty if it was not measured.
std::string effect_text(const Cause& cause);
std::string effect_text(const Finding& finding);
/// "'y' is off by 0.126% (SQNR 58 dB, cosine 0.999999, the same top-1)", for the worst output; empty without one.
std::string outputs_text(const CandidateResult& candidate);
/// "only with large values"
std::string trigger_text(const Finding& finding);
/// How to avoid the optimiser pass that is to blame; empty if none is.
std::string pass_text(const Finding& finding);
/// The first finding in graph order, where there are several.
std::string first_text(const std::vector<Finding>& findings);
/// The narrower arithmetic that was accepted as the runtime's default; empty if there is none.
std::string default_text(const CandidateResult& candidate);
/// What a pass tried, and how small an error would have shown; empty for any other result.
std::string coverage_text(const CandidateResult& candidate);

}  // namespace nodediff
