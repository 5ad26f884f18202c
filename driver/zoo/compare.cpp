#include <algorithm>

#include "driver/report/causes.h"
#include "driver/report/summary.h"
#include "driver/zoo/baseline.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

constexpr double kDriftFactor = 10;
/// An error of this many budgets leaves no digit right. It may be unwritten memory, which differs from run to run.
constexpr double kGarbage = 1e5;

/// "n7 Pad", or "13 LayerNormalization, at layer.{0, 1, ...}/norm"
std::string nodes_text(const Cause& cause) {
  return title_text(cause) + (cause.findings.size() > 1 ? ", at " + places_text(cause) : "");
}

std::string describe(const Cause& cause) {
  std::vector<std::string> parts{fault_text(*cause.worst), trigger_text(*cause.worst), effect_text(cause)};
  std::erase(parts, "");
  return text("{}: {}", nodes_text(cause), join(parts, "; "));
}

/// Whether accepting the old kind of fault accepts the new. Only what is not steady may look like any wrong value.
bool is_no_worse(FindingKind now, const Finding& old) {
  using enum FindingKind;
  const FindingKind before = old.kind;
  const bool inexact = now == Values || now == Precision;
  const bool large = before == NonFinite || (before == Values && old.score.value_or(kGarbage) >= kGarbage);
  if (is_unsteady(before)) return inexact || now == NonFinite || now == Nondeterministic || now == before;
  return now == before || (inexact && (before == Values || before == Precision)) || (large && now == Nondeterministic);
}

/// How a steady fault of the same nodes has grown; nothing if it has not.
std::string growth(const Finding& now, const KnownFinding& old) {
  if (is_unsteady(old.kind) || is_unsteady(now.kind) || old.nodes != now.nodes) return "";
  if (old.kind != FindingKind::NonFinite && old.score && *old.score < kGarbage &&
      now.score >= kDriftFactor * *old.score)
    return text("its error grew from {} to {} times what is allowed", number_text(*old.score), number_text(*now.score));
  if (is_all_zeros(now) && !old.all_zeros) return "it is now all zeros";
  if (old.max_abs > 0 && now.max_abs >= kDriftFactor * *old.max_abs)
    return text("its largest error grew from {} to {}", number_text(*old.max_abs), number_text(*now.max_abs));
  // An error just over its budget spreads to many more elements with the slightest change.
  const bool spread =
      old.score.value_or(kGarbage) >= kGarbage && old.wrong > 0 && now.wrong >= kDriftFactor * old.wrong;
  return spread ? text("it spread from {} to {} elements", old.wrong, now.wrong) : "";
}

/// Bisection may keep other neighbours from one version to the next, so findings need only share a node.
bool overlap(const Finding& a, const Finding& b) {
  return a.nodes == b.nodes || std::ranges::find_first_of(a.nodes, b.nodes) != a.nodes.end();
}

/// One step of the result's type. A node that was exact may well round the other way after a harmless change.
bool is_last_digit(const NodeResult& node) {
  constexpr double kTwoFloat32Steps = 0x1p-22;
  constexpr double kLeastHalfStep = 0x1p-11;
  const double relative = node.max_rel.value_or(1);
  return relative <= kTwoFloat32Steps || (relative >= kLeastHalfStep && node.score > 0.9);
}

class Comparison {
 public:
  Comparison(ZooModel& model, const CandidateResult& candidate) : model_(model), candidate_(candidate) {}

  void as_new(bool model_is_new) {
    add_new(model_is_new ? Change::New : Change::Regressed, candidate_.findings);
    if (candidate_.findings.empty()) add(Change::New, deciding_status(candidate_), "not in the baseline; " + outcome());
  }

  void against(const CandidateRecord& before) {
    const CandidateRecord now = record_of(candidate_);
    if (checked_nothing(candidate_) && (before.checked > 0 || !before.findings.empty())) {
      return add(Change::Regressed, Status::Diverged, "lost coverage: " + outcome());
    }
    if (is_absent(candidate_)) return add(Change::Same, Status::Inconclusive, outcome());
    compare_findings(before, now);
    compare_coverage(before, now);
    compare_scores(before, now);
  }

 private:
  void add(Change change, Status status, std::string what) {
    model_.differences.push_back({change, status, candidate_.label, std::move(what)});
  }

  void add_new(Change change, const std::vector<Finding>& findings) {
    for (const Cause& cause : ranked_causes(findings))
      add(change, Status::Diverged, text("new finding{}: {}", cause.findings.size() > 1 ? "s" : "", describe(cause)));
  }

  std::string outcome() const {
    if (!candidate_.problem.empty()) return candidate_.problem;
    const auto unchecked = std::ranges::find(candidate_.nodes, Verdict::Unchecked, &NodeResult::verdict);
    return outcome_text(candidate_) + (unchecked == candidate_.nodes.end() ? "" : ": " + unchecked->reason);
  }

  void compare_findings(const CandidateRecord& before, const CandidateRecord& now) {
    std::vector<Finding> fresh;
    std::vector<Finding> worse;
    std::vector<std::string> growths;
    for (const Finding& finding : candidate_.findings) {
      const auto covers = [&](const Finding& old) {
        return old.scope == finding.scope && (old.trigger.empty() || old.trigger == finding.trigger) &&
               is_no_worse(finding.kind, old) && overlap(old, finding);
      };
      auto known = std::ranges::find_if(before.findings,
                                        [&](const Finding& old) { return covers(old) && old.nodes == finding.nodes; });
      // Two fusions may share a node, so a recorded one that is still there covers no other.
      if (known == before.findings.end()) {
        known = std::ranges::find_if(before.findings, [&](const Finding& old) {
          return covers(old) && std::ranges::count(candidate_.findings, old.nodes, &Finding::nodes) == 0;
        });
      }
      if (known == before.findings.end()) {
        fresh.push_back(finding);
      } else if (std::string grown = growth(finding, *known); !grown.empty()) {
        worse.push_back(finding);
        growths.push_back(std::move(grown));
      }
    }
    add_new(Change::Regressed, fresh);
    for (const Cause& cause : ranked_causes(worse)) {
      add(Change::Drifted, Status::Diverged,
          text("{}: {}{}", nodes_text(cause), cause.findings.size() > 1 ? "in the worst, " : "",
               growths[cause.worst - worse.data()]));
    }
    add_fixed(before, now);
  }

  void add_fixed(const CandidateRecord& before, const CandidateRecord& now) {
    std::vector<Finding> gone;
    for (const Finding& old : before.findings) {
      const auto remains = [&](const Finding& finding) { return overlap(old, finding); };
      const auto is_accepted = [&](const AcceptedFinding& a) {
        return a.label == candidate_.label && remains(a.finding);
      };
      const auto out_of_sight = [&](const std::string& node) { return now.unchecked.contains(node); };
      const bool untested = !candidate_.problem.empty() || (model_.result.quick && old.scope != Scope::Node);
      if (!untested && std::ranges::none_of(candidate_.findings, remains) &&
          std::ranges::none_of(model_.accepted, is_accepted) && std::ranges::none_of(old.nodes, out_of_sight)) {
        gone.push_back(old);
      }
    }
    for (const Cause& cause : ranked_causes(gone)) add(Change::Fixed, Status::Pass, "was " + describe(cause));
  }

  void compare_coverage(const CandidateRecord& before, const CandidateRecord& now) {
    std::vector<std::pair<std::string, std::string>> lost;
    std::int64_t gained = 0;
    for (const NodeResult& node : candidate_.nodes) {
      const bool was_unchecked = before.unchecked.contains(node.name) || before.checked == 0;
      if (node.verdict == Verdict::Unchecked && !was_unchecked)
        lost.emplace_back(node.reason, node.name + " " + node.op);
      if (node.verdict != Verdict::Unchecked && was_unchecked) ++gained;
    }
    for (const Group& group : grouped(lost)) {
      add(Change::Regressed, Status::Diverged, text("lost coverage of {}: {}", list_text(group.items, 3), group.key));
    }
    if (lost.empty() && before.checked > 0 && before.status == Status::Pass && !candidate_.problem.empty()) {
      add(Change::Regressed, Status::Diverged, "lost coverage: " + candidate_.problem);
    } else if (was_cut_short(candidate_) || (!candidate_.problem.empty() && before.status != Status::Inconclusive)) {
      add(Change::Same, Status::Inconclusive, candidate_.problem);
    }
    if (gained > 0) add(Change::Fixed, Status::Pass, counted(gained, "more node") + " checked");
    if (before.graph != now.graph && before.checked > 0) {
      add(Change::Same, Status::Pass, "the model's nodes are not those of the baseline");
    }
  }

  void compare_scores(const CandidateRecord& before, const CandidateRecord& now) {
    std::set<std::string> unscored = before.unchecked;
    unscored.insert(before.covered.begin(), before.covered.end());
    for (const Finding& old : before.findings) unscored.insert(old.nodes.begin(), old.nodes.end());
    std::vector<std::string> drifted;
    for (const NodeResult& node : candidate_.nodes) {
      if (!now.scores.contains(node.name) || unscored.contains(node.name) || is_last_digit(node)) continue;
      const auto old = before.scores.find(node.name);
      // In another graph, a node with no score may be a new one, and not one that was exact.
      if (old == before.scores.end() && before.graph != now.graph) continue;
      const double score = old == before.scores.end() ? 0 : old->second;
      if (*node.score < kDriftFactor * score) continue;
      drifted.push_back(text("{} {} from {} to {}", node.name, node.op, number_text(score), number_text(*node.score)));
    }
    if (!drifted.empty()) {
      add(Change::Drifted, Status::Diverged,
          "error grew tenfold, as a share of what is allowed: " + list_text(drifted, 3));
    }
  }

  ZooModel& model_;
  const CandidateResult& candidate_;
};

void compare_whole(ZooModel& model, const ModelRecord& before, const ModelRecord& now) {
  const CheckResult& result = model.result;
  const auto lose = [&](const std::string& label, const std::string& why) {
    model.differences.push_back({Change::Regressed, Status::Diverged, label, "lost coverage: " + why});
  };
  if (result.candidates.empty()) {
    if (!before.candidates.empty()) lose("", result.error);
    return;
  }
  for (const auto& [label, record] : before.candidates) {
    if (std::ranges::count(result.candidates, label, &CandidateResult::label) > 0) continue;
    lose(label, "no candidate has this label; set one with -c NAME:label=" + label);
  }
  if (now.quick && !before.quick) lose("", "the baseline tested fusions, and --quick does not");
  if (now.samples < before.samples)
    lose("", text("{}, and the baseline had {}", counted(now.samples, "sample"), before.samples));
  if (before.thorough && !now.thorough) lose("", "the baseline had --thorough");
  if (now.steps < before.steps) lose("", text("the baseline had --steps {}", before.steps));
  if (before.given_inputs && !now.given_inputs) lose("", "the baseline had --inputs");
  if (now.min_sqnr < before.min_sqnr) lose("", text("the baseline had --min-sqnr {:g}", *before.min_sqnr));
}

}  // namespace

void compare(ZooModel& model, const Job& job, const ModelRecord* before) {
  if (before != nullptr) {
    compare_whole(model, *before, record_of(job, model.result));
  } else if (model.result.candidates.empty()) {
    model.differences.push_back({Change::New, model.result.status, "", "not in the baseline; " + model.result.error});
  }
  for (const CandidateResult& candidate : model.result.candidates) {
    Comparison comparison(model, candidate);
    if (before != nullptr && before->candidates.contains(candidate.label)) {
      comparison.against(before->candidates.at(candidate.label));
    } else {
      comparison.as_new(before == nullptr);
    }
  }
  if (before != nullptr && before->version < kBaselineVersion &&
      std::ranges::count(model.differences, Status::Diverged, &Difference::status) > 0) {
    model.differences.push_back(
        {Change::Same, Status::Pass, "",
         "its entry was recorded by a check that tried less; if the above is not new, run --update"});
  }
  model.change = Change::Same;
  for (const Difference& difference : model.differences) model.change = std::max(*model.change, difference.change);
}

}  // namespace nodediff::zoo
