#include "engine/trial/ledger.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "engine/diagnose/agreement.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

int severity(Verdict verdict) {
  return verdict == Verdict::Diverged ? 3 : verdict == Verdict::Unchecked ? 2 : verdict == Verdict::Covered ? 1 : 0;
}

/// Any other sample says more than one on which the node was blind.
int severity(const NodeResult& node) { return node.blind ? -1 : severity(node.verdict); }

void raise_figures(NodeResult& all, const NodeResult& other) {
  all.score = std::max(all.score, other.score);
  all.max_abs = std::max(all.max_abs, other.max_abs);
  all.max_rel = std::max(all.max_rel, other.max_rel);
  add_names(all.arithmetic, other.arithmetic);
}

void merge_node(NodeResult& all, NodeResult sample) {
  if (severity(sample) > severity(all)) {
    sample.producers = std::move(all.producers);
    all = std::move(sample);
  } else if (severity(sample) == severity(all) && all.verdict != Verdict::Diverged) {
    raise_figures(all, sample);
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

void Annotation::lead_with(Remark diagnosis) const { nodediff::lead_with(finding_, std::move(diagnosis)); }

void Annotation::end_with(Remark diagnosis) const { nodediff::end_with(finding_, std::move(diagnosis)); }

void Ledger::note(Remark remark) {
  if (std::ranges::count(result_.remarks, remark.code, &Remark::code) > 0) return;
  (is_warning(remark) ? result_.warnings : result_.notes).push_back(words_of(remark));
  result_.remarks.push_back(std::move(remark));
}

void Ledger::set_names(const CandidateResult& like) {
  result_.label = like.label;
  result_.spec = like.spec;
}

void Ledger::count(int runs, int loads) {
  result_.runs += runs;
  result_.loads += loads;
}

void Ledger::add_sample(Ledger added, int number) {
  CandidateResult& all = result_;
  CandidateResult& sample = added.result_;
  count(sample.runs, sample.loads);
  add_names(all.arithmetic, sample.arithmetic);
  if (all.version.empty()) all.version = sample.version;
  if (all.problem.empty()) all.problem = sample.problem;
  merge_agreements(all.outputs, sample.outputs, number);
  if (all.losses.empty()) all.losses = std::move(sample.losses);
  add_new(all.warnings, sample.warnings, sample.remarks);
  add_new(all.notes, sample.notes, sample.remarks);
  for (Remark& remark : sample.remarks) note(std::move(remark));

  std::unordered_map<std::string, int> positions;
  for (const NodeResult& node : all.nodes) positions.emplace(node.name, static_cast<int>(positions.size()));
  std::vector<int> moved;
  for (NodeResult& node : sample.nodes) {
    const auto [found, is_new] = positions.emplace(node.name, static_cast<int>(all.nodes.size()));
    moved.push_back(found->second);
    for (int& producer : node.producers) producer = producer < std::ssize(moved) ? moved[producer] : found->second;
    is_new ? all.nodes.push_back(std::move(node)) : merge_node(all.nodes[found->second], std::move(node));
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

void Ledger::add_variant(Ledger added, int number) {
  CandidateResult& variant = added.result_;
  std::unordered_map<std::string, const NodeResult*> known;
  for (const NodeResult& node : result_.nodes) known.emplace(node.name, &node);
  // A gate compares scores, which should not depend on which variants were tried.
  for (NodeResult& node : variant.nodes) {
    const auto found = known.find(node.name);
    if (found == known.end() || node.verdict == Verdict::Diverged) continue;
    if (!found->second->blind || node.verdict == Verdict::Unchecked) node = *found->second;
  }
  variant.problem.clear();
  variant.losses.clear();
  variant.outputs.clear();
  // The samples can show all that the other remarks say.
  std::erase_if(variant.remarks,
                [](const Remark& made) { return !is(made, Code::OpenNan) && !is(made, Code::OtherToken); });
  variant.notes.clear();
  variant.warnings.clear();
  add_sample(std::move(added), number);
}

void Ledger::append(Ledger part) {
  const int offset = static_cast<int>(result_.nodes.size());
  for (NodeResult& node : part.result_.nodes) {
    for (int& producer : node.producers) producer += offset;
    result_.nodes.push_back(std::move(node));
  }
  std::ranges::move(part.result_.findings, std::back_inserter(result_.findings));
  count(part.result_.runs, part.result_.loads);
  add_names(result_.arithmetic, part.result_.arithmetic);
  for (Remark& remark : part.result_.remarks) note(std::move(remark));
}

void Ledger::drop_unchecked() {
  std::erase_if(result_.nodes, [](const NodeResult& node) { return node.verdict == Verdict::Unchecked; });
}

void Ledger::add_parts(const Ledger& parts, const std::map<std::size_t, std::size_t>& owners, bool alone) {
  for (const auto& [position, owner] : owners) result_.nodes.at(owner).verdict = Verdict::Match;
  for (const auto& [position, owner] : owners) {
    NodeResult& node = result_.nodes[owner];
    const NodeResult& part = parts.result_.nodes.at(position);
    if (severity(part.verdict) > severity(node.verdict) && !(alone && part.verdict == Verdict::Covered)) {
      node.verdict = part.verdict;
      node.reason = part.reason;
    }
    node.resolution = std::max(node.resolution, part.resolution);
    raise_figures(node, part);
  }
  add_names(result_.arithmetic, parts.result_.arithmetic);
  for (const Remark& remark : parts.result_.remarks) note(remark);
}

void Ledger::blame(std::span<const std::int32_t> positions, Finding finding) {
  finding.nodes.clear();
  finding.ops.clear();
  for (const std::int32_t position : positions) {
    NodeResult& node = result_.nodes.at(position);
    node.verdict = Verdict::Diverged;
    node.score = finding.score;
    finding.nodes.push_back(node.name);
    finding.ops.push_back(node.op);
  }
  add(std::move(finding));
}

void Ledger::retract_findings() {
  result_.findings.clear();
  for (NodeResult& node : result_.nodes) {
    if (node.verdict == Verdict::Diverged) node = {node.name, node.op, Verdict::Covered};
  }
}

void Ledger::leave_unchecked(std::size_t position, const std::string& reason) {
  NodeResult& node = result_.nodes.at(position);
  if (node.verdict != Verdict::Diverged) node = {.name = node.name, .op = node.op, .reason = reason};
}

std::vector<Finding> Ledger::accept(const std::function<bool(const Finding&)>& is_accepted) {
  const auto taken = std::ranges::stable_partition(result_.findings, std::not_fn(is_accepted));
  std::vector<Finding> accepted(taken.begin(), taken.end());
  result_.findings.erase(taken.begin(), taken.end());
  if (!accepted.empty()) note(remark(Code::Accepted));
  return accepted;
}

void Ledger::join_groups() {
  std::vector<Finding>& kept = result_.findings;
  for (Finding& finding : std::exchange(kept, {})) {
    const auto first = std::ranges::find_if(kept, [&](const Finding& known) {
      if (known.group != finding.group || known.nodes.empty() != finding.nodes.empty()) return false;
      return !known.nodes.empty() || known.tensor.empty() == finding.tensor.empty();
    });
    if (first == kept.end()) {
      kept.push_back(std::move(finding));
    } else {
      std::ranges::move(finding.nodes, std::back_inserter(first->nodes));
      std::ranges::move(finding.ops, std::back_inserter(first->ops));
    }
  }
}

std::size_t lead_of(const Finding& finding) {
  const auto lead = std::ranges::find_if(
      finding.ops, [](const std::string& op) { return op != "QuantizeLinear" && op != "DequantizeLinear"; });
  return finding.ops.size() == finding.nodes.size() && lead != finding.ops.end() ? lead - finding.ops.begin() : 0;
}

Status Ledger::status(bool allow_unchecked) const {
  if (!result_.findings.empty()) return Status::Diverged;
  const auto unchecked = std::ranges::count(result_.nodes, Verdict::Unchecked, &NodeResult::verdict);
  // With not one node checked there is nothing to call a pass.
  const bool tolerated = allow_unchecked && unchecked < std::ssize(result_.nodes);
  return !result_.problem.empty() || (unchecked > 0 && !tolerated) ? Status::Inconclusive : Status::Pass;
}

CandidateResult Ledger::conclude(bool allow_unchecked) && {
  result_.status = status(allow_unchecked);
  for (Finding& finding : result_.findings) finding.evidence.reset();
  return std::move(result_);
}

Status status_of(std::span<const CandidateResult> candidates) {
  if (std::ranges::count(candidates, Status::Diverged, &CandidateResult::status) > 0) return Status::Diverged;
  const bool clean = !candidates.empty() &&
                     std::ranges::count(candidates, Status::Pass, &CandidateResult::status) == std::ssize(candidates);
  return clean ? Status::Pass : Status::Inconclusive;
}

}  // namespace nodediff
