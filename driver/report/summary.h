#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "nodediff/result.h"

// The phrases that the reports share. Each is printable and fits a line.

namespace nodediff {

/// The enumerator's name in this list. Empty past the last one, which is how a reader of names finds the end.
template <class Enum>
std::string_view name_among(const std::vector<std::string_view>& names, Enum value) {
  return static_cast<std::size_t>(value) < names.size() ? names[static_cast<std::size_t>(value)] : "";
}

/// The `spec` of a PyTorch kernel, compiled program or live model, which no option names.
inline constexpr std::string_view kTorchSpec = "torch";

std::int64_t count_nodes(const CandidateResult& candidate, Verdict verdict);
/// The outputs stored in a test-data folder, which are judged unasked. What they leave unchecked decides nothing.
bool is_stored(const CandidateResult& candidate);
/// A model that is held to the PyTorch module it was exported from.
bool is_export(const CandidateResult& candidate);
/// What this candidate makes of its model's status.
Status deciding_status(const CandidateResult& candidate);
/// It did not get as far as a verdict on any node.
bool checked_nothing(const CandidateResult& candidate);
/// By --time or Ctrl-C.
bool was_cut_short(const CandidateResult& candidate);

/// "PASS"
std::string status_word(Status status);
/// "ort 1.24.2 (opt=all)"
std::string candidate_title(const CandidateResult& candidate);
/// "1 finding in 15 nodes, 2 unchecked"
std::string outcome_text(const CandidateResult& candidate);
/// The scopes that long names all start with; empty if the names are short, all the same, or share too little.
std::string long_common_prefix(const std::vector<std::string>& names);
/// "n7 Pad -> n8 MaxPool", or for long names "layer.0/attention/{Div -> Softmax}"
std::string chain_text(const Finding& finding);
/// "Pad -> MaxPool"
std::string pattern_text(const Finding& finding);
/// "right alone, wrong together"
std::string fault_text(const Finding& finding);
/// "61 of 256 elements wrong (23.8%), only at the border"
std::string extent_text(const Finding& finding);
/// "conv1 is off by 2.82% (31 dB) at t1, mostly from rounding its weights; that alone changes the outputs by 1% (40
/// dB)"
std::string loss_text(const StretchLoss& loss);
/// "0.126%", for an error of this SQNR. `about` qualifies a figure, but not a bound.
std::string size_text(double decibels, std::string_view about = "");
/// "58 dB"
std::string decibels_text(double decibels);
/// Three significant digits.
std::string number_text(double value);
/// "a, b, c and 4 more"
std::string list_text(const std::vector<std::string>& items, std::size_t limit);

/// Items that share a key.
struct Group {
  std::string key;
  std::vector<std::string> items;
  /// More about it, for a line of its own.
  std::string detail;
};

/// Gathers (key, item) pairs: the largest group first, and otherwise in order of appearance.
std::vector<Group> grouped(const std::vector<std::pair<std::string, std::string>>& pairs);
/// "60 Conv, 32 MatMul, 8 others"
std::string tally_text(const std::vector<std::string>& items, std::size_t limit);

}  // namespace nodediff
