#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "engine/support/remarks.h"
#include "engine/trial/ledger.h"

namespace nodediff {
namespace {

int severity(Verdict verdict) {
  return verdict == Verdict::Diverged ? 3 : verdict == Verdict::Unchecked ? 2 : verdict == Verdict::Covered ? 1 : 0;
}

void merge_node(NodeResult& all, NodeResult sample) {
  if (severity(sample.verdict) > severity(all.verdict)) {
    sample.producers = std::move(all.producers);
    all = std::move(sample);
  } else if (sample.verdict == all.verdict && all.verdict != Verdict::Diverged) {
    all.score = std::max(all.score, sample.score);
    all.max_abs = std::max(all.max_abs, sample.max_abs);
    all.max_rel = std::max(all.max_rel, sample.max_rel);
    all.drift = std::max(all.drift, sample.drift);
    if (all.reason.empty()) all.reason = std::move(sample.reason);
  }
}

void add_new(std::vector<std::string>& all, const std::vector<std::string>& more, const std::vector<Remark>& remarks) {
  for (const std::string& words : more) {
    if (std::ranges::count(all, words) == 0 && std::ranges::count(remarks, words, words_of) == 0) all.push_back(words);
  }
}

}  // namespace

void add_remark(CandidateResult& result, Remark remark) {
  if (std::ranges::count(result.remarks, remark.code, &Remark::code) > 0) return;
  (is_warning(remark) ? result.warnings : result.notes).push_back(words_of(remark));
  result.remarks.push_back(std::move(remark));
}

void merge_sample(CandidateResult& all, CandidateResult sample, int number) {
  all.runs += sample.runs;
  if (all.version.empty()) all.version = sample.version;
  if (all.problem.empty()) all.problem = sample.problem;
  if (all.losses.empty()) all.losses = std::move(sample.losses);
  add_new(all.warnings, sample.warnings, sample.remarks);
  add_new(all.notes, sample.notes, sample.remarks);
  for (Remark& remark : sample.remarks) add_remark(all, std::move(remark));

  std::unordered_map<std::string, int> positions;
  for (const NodeResult& node : all.nodes) positions.emplace(node.name, static_cast<int>(positions.size()));
  std::vector<int> moved;
  for (NodeResult& node : sample.nodes) {
    const auto [found, added] = positions.emplace(node.name, static_cast<int>(all.nodes.size()));
    moved.push_back(found->second);
    for (int& producer : node.producers) producer = producer < std::ssize(moved) ? moved[producer] : found->second;
    added ? all.nodes.push_back(std::move(node)) : merge_node(all.nodes[found->second], std::move(node));
  }

  std::unordered_set<std::string> blamed;
  for (const Finding& finding : all.findings) blamed.insert(finding.nodes.begin(), finding.nodes.end());
  for (Finding& finding : sample.findings) {
    if (std::ranges::any_of(finding.nodes, [&](const std::string& node) { return blamed.contains(node); })) continue;
    finding.sample = number;
    all.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(all.findings, {}, [&](const Finding& finding) {
    return finding.nodes.empty() ? -1 : positions[finding.nodes[0]];
  });
}

Status status_of(const CandidateResult& candidate, bool allow_unchecked) {
  if (!candidate.findings.empty()) return Status::Diverged;
  const auto unchecked = std::ranges::count(candidate.nodes, Verdict::Unchecked, &NodeResult::verdict);
  // With not one node checked there is nothing to call a pass.
  const bool tolerated = allow_unchecked && unchecked < std::ssize(candidate.nodes);
  return !candidate.problem.empty() || (unchecked > 0 && !tolerated) ? Status::Inconclusive : Status::Pass;
}

Status status_of(std::span<const CandidateResult> candidates) {
  if (std::ranges::count(candidates, Status::Diverged, &CandidateResult::status) > 0) return Status::Diverged;
  const bool clean = !candidates.empty() &&
                     std::ranges::count(candidates, Status::Pass, &CandidateResult::status) == std::ssize(candidates);
  return clean ? Status::Pass : Status::Inconclusive;
}

}  // namespace nodediff
