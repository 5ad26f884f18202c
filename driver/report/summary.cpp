#include "driver/report/summary.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <map>

#include "driver/candidates/candidates.h"
#include "driver/report/causes.h"
#include "driver/report/escape.h"
#include "driver/report/report.h"
#include "engine/diagnose/agreement.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/ledger.h"

namespace nodediff {
namespace {

constexpr std::size_t kNameWidth = 100;

/// The links of a chain. Of a long one, only the last is shown, and two that begin with its lead.
std::string linked(std::vector<std::string> links, std::size_t limit, std::size_t lead) {
  if (links.size() > limit) {
    const std::size_t first = std::min(lead, links.size() - 3);
    const std::string gap = text("({} more)", links.size() - 3);
    links = {links[first], links[first + 1], gap, links.back()};
  }
  return join(links, " -> ");
}

std::string share_text(std::int64_t part, std::int64_t whole) {
  const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  if (percent < 0.01) return "under 0.01%";
  return part < whole && percent > 99.9 ? "over 99.9%" : number_text(percent) + "%";
}

}  // namespace

std::string_view name_of(Status status) { return name_among({"pass", "diverged", "inconclusive", "error"}, status); }

std::string_view name_of(Verdict verdict) { return name_among({"match", "diverged", "covered", "unchecked"}, verdict); }

std::string_view name_of(FindingKind kind) {
  return name_among({"values", "precision", "nonfinite", "shape", "type", "nondeterministic", "unwritten",
                     "out-of-bounds", "crash", "state", "refused"},
                    kind);
}

std::string_view name_of(Scope scope) { return name_among({"node", "fused", "stretch"}, scope); }

int exit_status(Status status) { return std::array{0, 1, 3, 2}.at(static_cast<std::size_t>(status)); }

std::int64_t count_nodes(const CandidateResult& candidate, Verdict verdict) {
  return std::ranges::count(candidate.nodes, verdict, &NodeResult::verdict);
}

bool is_stored(const CandidateResult& candidate) { return candidate.spec == kStoredLabel; }

bool is_export(const CandidateResult& candidate) { return candidate.spec.starts_with(text("{}:", kExportName)); }

Status deciding_status(const CandidateResult& candidate) {
  return is_stored(candidate) && candidate.findings.empty() ? Status::Pass : candidate.status;
}

bool was_cut_short(const CandidateResult& candidate) {
  return find_remark(candidate.remarks, Code::CutShort) != nullptr;
}

bool checked_nothing(const CandidateResult& candidate) {
  if (candidate.nodes.empty() && candidate.status == Status::Pass) return false;
  return candidate.findings.empty() && count_nodes(candidate, Verdict::Unchecked) == std::ssize(candidate.nodes);
}

std::string status_word(Status status) {
  std::string word(name_of(status));
  for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
  return word;
}

std::string candidate_title(const CandidateResult& candidate) {
  if (candidate.spec == kTorchSpec)
    return text("{} on PyTorch {}", brief(candidate.label, 40), brief(candidate.version, 60));
  const std::size_t colon = candidate.spec.find(':');
  const std::string name = candidate.spec.substr(0, colon);
  std::vector<std::string> details;
  if (!candidate.label.starts_with(name)) details.push_back(name);
  // An export's folder is a temporary one.
  if (colon != std::string::npos && name != kExportName) {
    for (const std::string& key : split(candidate.spec.substr(colon + 1), ',')) {
      if (!key.starts_with("label=")) details.push_back(brief(key, 40));
    }
  }
  std::string title = brief(candidate.label, 40);
  // It may name a GPU and each of its libraries.
  if (!candidate.version.empty()) title += " " + brief(candidate.version, 300);
  return details.empty() ? title : text("{} ({})", title, brief(join(details, ", "), 80));
}

std::string outcome_text(const CandidateResult& candidate) {
  const std::int64_t nodes = std::ssize(candidate.nodes);
  const std::int64_t unchecked = count_nodes(candidate, Verdict::Unchecked);
  const std::int64_t covered = count_nodes(candidate, Verdict::Covered);
  if (nodes == unchecked && candidate.findings.empty()) {
    if (nodes > 0) return text("nothing checked; {} unchecked", counted(nodes, "node"));
    return candidate.status == Status::Pass ? "no node to check" : "nothing checked";
  }
  std::string outcome = candidate.findings.empty() ? "no finding" : counted(std::ssize(candidate.findings), "finding");
  outcome += " in " + counted(nodes, "node");
  const auto causes = std::ssize(ranked_causes(candidate.findings));
  if (causes < std::ssize(candidate.findings)) outcome += ", from " + counted(causes, "cause");
  if (covered > 0) outcome += text(", {} checked only in a group", covered);
  if (unchecked > 0) outcome += text(", {} unchecked", unchecked);
  return outcome;
}

std::string long_common_prefix(const std::vector<std::string>& names) {
  constexpr std::size_t kLongName = 24;
  constexpr std::size_t kWorthDropping = 7;
  if (names.empty()) return "";
  const auto [first, last] = std::ranges::minmax(names);
  const auto is_long = [](const std::string& name) { return name.size() > kLongName; };
  if (first == last || std::ranges::none_of(names, is_long)) return "";
  // Every name keeps at least a letter.
  std::string prefix(first.begin(), std::ranges::mismatch(first, last).in1);
  if (prefix == first && !prefix.empty()) prefix.pop_back();
  prefix.resize(prefix.find_last_of(prefix.find('/', 1) == std::string::npos ? "._" : "/") + 1);
  return prefix.size() < kWorthDropping ? "" : prefix;
}

std::string chain_text(const Finding& finding) {
  if (finding.nodes.empty()) return "the whole graph";
  const std::string prefix = long_common_prefix(finding.nodes);
  std::vector<std::string> links;
  for (std::size_t i = 0; i < finding.nodes.size(); ++i) {
    links.push_back(brief(finding.nodes[i].substr(prefix.size()), kNameWidth));
    // Exporters name a node after its operator.
    if (i < finding.ops.size() && (prefix.empty() || !links.back().starts_with(finding.ops[i])))
      links.back() += " " + brief(finding.ops[i], 40);
  }
  const std::string chain = linked(std::move(links), 5, lead_of(finding));
  return prefix.empty() ? chain : text("{}{{{}}}", brief(prefix, kNameWidth), chain);
}

std::string pattern_text(const Finding& finding) {
  std::vector<std::string> links;
  for (const std::string& op : finding.ops) links.push_back(brief(op, 40));
  return links.empty() ? "the whole graph" : linked(std::move(links), 7, lead_of(finding));
}

std::string fault_text(const Finding& finding) {
  constexpr std::array kFaults{"wrong values",
                               "less precise than the model declares",
                               "NaN or infinity differs",
                               "wrong shape",
                               "wrong type",
                               "differs from run to run",
                               "leaves elements unwritten",
                               "writes out of bounds",
                               "fails to run",
                               "one run affects the next",
                               "refuses to load"};
  std::string fault = kFaults.at(static_cast<std::size_t>(finding.kind));
  if (finding.scope == Scope::Node || finding.nodes.empty()) return fault;
  if (finding.scope == Scope::Stretch) return fault + ", somewhere in these nodes";
  if (finding.kind == FindingKind::State || finding.kind == FindingKind::Refused) return fault;
  return "right alone, wrong together" + (finding.kind == FindingKind::Values ? "" : ": " + fault);
}

std::string extent_text(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.wrong > 0 && finding.total > 0) {
    parts.push_back(text("{} of {} wrong ({})", finding.wrong, counted(finding.total, "element"),
                         share_text(finding.wrong, finding.total)));
  }
  if (!finding.hint.empty()) parts.push_back(brief(finding.hint, 400));
  return join(parts, ", ");
}

std::string loss_text(const StretchLoss& loss) {
  static const std::map<std::string, std::string> kCauses{{"weights", "rounding its weights"},
                                                          {"ranges", "rounding its activations"},
                                                          {"clipping", "clipping its activations"},
                                                          {"rounding", "rounding"},
                                                          {"fault", "a fault"}};
  const auto size = [](double decibels) { return text("{} ({})", size_text(decibels), decibels_text(decibels)); };
  std::string line = list_text(loss.nodes, 3);
  if (loss.overflow) line += " overflows";
  if (!loss.overflow && loss.sqnr) line += " is off by " + size(*loss.sqnr);
  line += text(" at '{}'", brief(loss.tensor, 100));
  if (!loss.overflow && !loss.cause.empty()) {
    const auto words = kCauses.find(loss.cause);
    line += words != kCauses.end() ? ", mostly from " + words->second : text(" ({})", brief(loss.cause, 40));
  }
  if (!loss.overflow && loss.effect > kNoAgreement) line += "; that alone changes the outputs by " + size(*loss.effect);
  return line + (loss.keep_precise ? "; keep in higher precision" : "");
}

std::string size_text(double decibels, std::string_view about) {
  const double share = std::pow(10, -decibels / 20);
  if (share < 1e-5) return "under 0.001%";
  return text("{}{}", about, share >= 10 ? number_text(share) + " times its size" : number_text(100 * share) + "%");
}

std::string decibels_text(double decibels) {
  // Float32's own rounding leaves about this much. More comes from a few tiny elements, and says nothing of the rest.
  constexpr int kMostDecibels = 150;
  return decibels > kMostDecibels ? text("over {} dB", kMostDecibels) : text("{} dB", std::lround(decibels));
}

std::string number_text(double value) {
  return value >= 999.5 && value < 99999.5 ? text("{:.0f}", value) : text("{:.3g}", value);
}

std::string list_text(const std::vector<std::string>& items, std::size_t limit) {
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < std::min(limit, items.size()); ++i) shown.push_back(brief(items[i], kNameWidth));
  return join(shown, ", ") + (items.size() > limit ? text(" and {} more", items.size() - limit) : "");
}

std::vector<Group> grouped(const std::vector<std::pair<std::string, std::string>>& pairs) {
  std::vector<Group> groups;
  std::map<std::string_view, std::size_t> positions;
  for (const auto& [key, item] : pairs) {
    const auto [position, added] = positions.try_emplace(key, groups.size());
    if (added) groups.push_back({key});
    groups[position->second].items.push_back(item);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.items.size(); });
  return groups;
}

std::string tally_text(const std::vector<std::string>& items, std::size_t limit) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& item : items) pairs.emplace_back(item, "");
  std::vector<std::string> parts;
  std::int64_t others = std::ssize(items);
  for (const Group& group : grouped(pairs)) {
    if (parts.size() == limit) break;
    parts.push_back(text("{} {}", group.items.size(), brief(group.key, 60)));
    others -= std::ssize(group.items);
  }
  if (others > 0) parts.push_back(counted(others, "other"));
  return join(parts, ", ");
}

}  // namespace nodediff
