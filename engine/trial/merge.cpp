#include <algorithm>
#include <unordered_map>

#include "engine/diagnose/agreement.h"
#include "engine/support/remarks.h"
#include "engine/trial/ledger.h"

namespace nodediff {
namespace {

/// Any other verdict says more than a blind one.
int severity(const NodeResult& node) {
  const Verdict verdict = node.verdict;
  if (is_blind(node)) return -1;
  return verdict == Verdict::Diverged ? 3 : verdict == Verdict::Unchecked ? 2 : verdict == Verdict::Covered ? 1 : 0;
}

void merge_node(NodeResult& all, NodeResult sample) {
  if (severity(sample) > severity(all)) {
    sample.producers = std::move(all.producers);
    all = std::move(sample);
  } else if (severity(sample) == severity(all) && all.verdict != Verdict::Diverged) {
    all.score = std::max(all.score, sample.score);
    all.max_abs = std::max(all.max_abs, sample.max_abs);
    all.max_rel = std::max(all.max_rel, sample.max_rel);
    add_names(all.arithmetic, sample.arithmetic);
    all.drift = std::max(all.drift, sample.drift);
    if (sample.resolution) all.resolution = std::min(all.resolution.value_or(*sample.resolution), *sample.resolution);
    if (all.reason.empty()) all.reason = std::move(sample.reason);
  }
}

void add_new(std::vector<std::string>& all, const std::vector<std::string>& more, const std::vector<Remark>& remarks) {
  for (const std::string& words : more) {
    if (std::ranges::count(all, words) == 0 && std::ranges::count(remarks, words, words_of) == 0) all.push_back(words);
  }
}

}  // namespace

void add_names(std::vector<std::string>& all, const std::vector<std::string>& more) {
  add_new(all, more, {});
  std::ranges::sort(all);
}

void add_remark(CandidateResult& result, Remark remark) {
  if (std::ranges::count(result.remarks, remark.code, &Remark::code) > 0) return;
  (is_warning(remark) ? result.warnings : result.notes).push_back(words_of(remark));
  result.remarks.push_back(std::move(remark));
}

void merge_sample(CandidateResult& all, CandidateResult sample, int number) {
  all.runs += sample.runs;
  all.loads += sample.loads;
  add_names(all.arithmetic, sample.arithmetic);
  if (all.version.empty()) all.version = sample.version;
  if (all.problem.empty()) all.problem = sample.problem;
  merge_agreements(all.outputs, sample.outputs, number);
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

  const std::size_t before = all.findings.size();
  for (Finding& finding : sample.findings) {
    // A node may have one fault on large values and another on NaN.
    const auto is_same = [&](const Finding& known) {
      return (known.trigger.empty() || known.trigger == finding.trigger) &&
             std::ranges::find_first_of(finding.nodes, known.nodes) != finding.nodes.end();
    };
    if (std::ranges::any_of(std::span(all.findings).first(before), is_same)) continue;
    finding.sample = number;
    all.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(all.findings, {}, [&](const Finding& finding) {
    return finding.nodes.empty() ? -1 : positions[finding.nodes[lead_of(finding)]];
  });
}

void merge_variant(CandidateResult& all, CandidateResult variant, int number) {
  std::unordered_map<std::string, const NodeResult*> known;
  for (const NodeResult& node : all.nodes) known.emplace(node.name, &node);
  // A gate compares scores, which should not depend on which variants were tried.
  for (NodeResult& node : variant.nodes) {
    const auto found = known.find(node.name);
    if (found == known.end() || node.verdict == Verdict::Diverged) continue;
    if (!is_blind(*found->second) || node.verdict == Verdict::Unchecked) node = *found->second;
  }
  variant.problem.clear();
  variant.losses.clear();
  variant.outputs.clear();
  variant.remarks.clear();
  variant.notes.clear();
  variant.warnings.clear();
  merge_sample(all, std::move(variant), number);
}

std::size_t lead_of(const Finding& finding) {
  const auto lead = std::ranges::find_if(
      finding.ops, [](const std::string& op) { return op != "QuantizeLinear" && op != "DequantizeLinear"; });
  return finding.ops.size() == finding.nodes.size() && lead != finding.ops.end() ? lead - finding.ops.begin() : 0;
}

bool is_blind(const NodeResult& node) { return node.verdict == Verdict::Unchecked && node.score; }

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
