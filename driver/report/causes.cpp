#include "driver/report/causes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "driver/report/escape.h"
#include "driver/report/report.h"
#include "driver/report/summary.h"
#include "engine/diagnose/agreement.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/ledger.h"

namespace nodediff {
namespace {

using Names = std::vector<std::string>;

struct Grade {
  double below;
  std::string_view word;
};
/// In decibels. Good int8 quantisation leaves about 20 to 40, and float16 arithmetic 50 to 70.
constexpr Grade kGrades[]{{20, "severe"}, {40, "noticeable"}, {80, "slight"}, {INFINITY, "negligible"}};
/// Wrong values whose effect is unknown rank after those that are noticeable.
constexpr double kUnmeasured = 40;

/// Where a fault happens to show is chance, and says nothing of its cause.
bool is_chance(const Remark& diagnosis) {
  return std::ranges::any_of(std::array{Code::InItem, Code::SingleElement, Code::InBatchItem, Code::InChannel,
                                        Code::AtIndex, Code::InTail, Code::InRowTails},
                             [&](Code code) { return is(diagnosis, code); });
}

/// Lower matters more. What gives no values at all comes first. Last come what needs extreme inputs, and then what the
/// whole model does not show.
std::tuple<bool, bool, double> rank_of(const Finding& finding, const std::optional<Agreement>& effect) {
  const bool has_values = finding.kind == FindingKind::Values || finding.kind == FindingKind::Precision;
  return {is_hidden(finding), !finding.trigger.empty(),
          effect       ? decibels_of(*effect)
          : has_values ? kUnmeasured
                       : -INFINITY};
}

void add_up_effects(Cause& cause) {
  double noise = 0;
  for (const Finding* finding : cause.findings) {
    cause.all_measured = cause.all_measured && finding->effect;
    if (finding->effect && (!cause.effect || decibels_of(*finding->effect) < decibels_of(*cause.effect)))
      cause.effect = finding->effect;
  }
  if (!cause.effect || cause.findings.size() == 1 || decibels_of(*cause.effect) == kNoAgreement) return;
  for (const Finding* finding : cause.findings) {
    if (finding->effect && finding->effect->name == cause.effect->name)
      noise += std::pow(10, -decibels_of(*finding->effect) / 10);
  }
  if (noise > 0) cause.effect->sqnr = std::max(-10 * std::log10(noise), kNoAgreement + 1);
}

std::string top1_text(double share) {
  return share == 1 ? "the same top-1" : text("another top-1 in {}% of rows", number_text(100 * (1 - share)));
}

std::string effect_text(const Finding& finding, const std::optional<Agreement>& effect, std::string_view about,
                        std::string_view more) {
  if (!effect) return is_hidden(finding) ? "not seen in the whole model, which runs" : "";
  const std::string name = brief(effect->name, 60);
  if (!effect->sqnr)
    return text("the outputs do not change {}", more.empty() ? "on these inputs" : "where it was measured");
  const double decibels = *effect->sqnr;
  const std::string size = decibels == kNoAgreement
                               ? "outright"
                               : text("by {}{} ({})", size_text(decibels, about), more, decibels_text(decibels));
  if (is_hidden(finding)) return text("not seen in the whole model, where it would have changed '{}' {}", name, size);
  const auto* grade = std::ranges::find_if(kGrades, [&](const Grade& each) { return decibels < each.below; });
  const bool flips = decibels > kNoAgreement && effect->top1.value_or(1) < 1;
  return text("{}: changes '{}' {}{}", grade->word, name, size, flips ? ", with " + top1_text(*effect->top1) : "");
}

}  // namespace

std::string group_of(const Finding& finding) {
  if (!finding.group.empty()) return finding.group;
  Names parts{std::string(name_of(finding.kind))};
  if (!finding.allow.empty()) {
    parts.push_back("allow=" + finding.allow);
  } else if (!finding.pass.empty()) {
    parts.push_back("pass=" + finding.pass);
  } else {
    const std::set<std::string> ops(finding.ops.begin(), finding.ops.end());
    parts.emplace_back(name_of(finding.scope));
    if (!ops.empty()) parts.push_back(join(Names(ops.begin(), ops.end()), "+"));
    for (const Remark& diagnosis : finding.diagnoses) {
      if (!is_chance(diagnosis) && !is(diagnosis, Code::NotInWholeModel)) parts.push_back(diagnosis.code);
    }
  }
  if (!finding.trigger.empty()) parts.push_back("trigger=" + finding.trigger);
  if (is_hidden(finding)) parts.push_back(remark(Code::NotInWholeModel).code);
  return join(parts, " ");
}

bool is_hidden(const Finding& finding) { return find_remark(finding.diagnoses, Code::NotInWholeModel) != nullptr; }

bool outranks(const Finding& a, const Finding& b) { return rank_of(a, a.effect) < rank_of(b, b.effect); }

std::vector<Cause> ranked_causes(const std::vector<Finding>& findings) {
  std::vector<Cause> causes;
  std::map<std::string, std::size_t> positions;
  for (const Finding& finding : findings) {
    const auto [position, added] = positions.try_emplace(group_of(finding), causes.size());
    if (added) causes.push_back({.worst = &finding});
    Cause& cause = causes[position->second];
    cause.findings.push_back(&finding);
    // Of one cause, those that were measured have the largest errors.
    const bool alike = finding.effect.has_value() == cause.worst->effect.has_value();
    if (alike ? outranks(finding, *cause.worst) : finding.effect.has_value()) cause.worst = &finding;
  }
  for (Cause& cause : causes) add_up_effects(cause);
  std::ranges::stable_sort(causes, {}, [](const Cause& cause) { return rank_of(*cause.worst, cause.effect); });
  return causes;
}

std::string drop_common_prefix(std::vector<Finding>& findings) {
  Names names;
  for (const Finding& finding : findings) names.insert(names.end(), finding.nodes.begin(), finding.nodes.end());
  const std::string prefix = long_common_prefix(names);
  for (Finding& finding : findings) {
    for (std::string& name : finding.nodes) name.erase(0, prefix.size());
    if (finding.tensor.starts_with(prefix) && finding.tensor != prefix) finding.tensor.erase(0, prefix.size());
  }
  return printable(prefix);
}

std::string title_text(const Cause& cause) {
  if (cause.findings.size() == 1) return chain_text(*cause.worst);
  Names patterns;
  for (const Finding* finding : cause.findings) patterns.push_back(pattern_text(*finding));
  return tally_text(patterns, 3);
}

std::string places_text(const Cause& cause) {
  constexpr std::size_t kShown = 12;
  constexpr std::size_t kWorthBraces = 12;
  Names names;
  for (const Finding* finding : cause.findings)
    names.push_back(finding->nodes.empty() ? finding->tensor : finding->nodes[lead_of(*finding)]);
  std::string_view head = names[0];
  std::string_view tail = names[0];
  std::size_t shortest = head.size();
  for (const std::string& name : names) {
    while (!name.starts_with(head)) head.remove_suffix(1);
    while (!name.ends_with(tail)) tail.remove_prefix(1);
    shortest = std::min(shortest, name.size());
  }
  head = head.substr(0, head.find_last_of("/._") + 1);
  tail.remove_prefix(std::min(tail.find_first_of("/._"), tail.size()));
  if (head.size() + tail.size() < kWorthBraces || head.size() + tail.size() >= shortest) return list_text(names, 4);
  Names middles;
  for (const std::string& name : names)
    middles.push_back(name.substr(head.size(), name.size() - head.size() - tail.size()));
  const bool are_short = std::ranges::all_of(middles, [](const std::string& middle) { return middle.size() <= 4; });
  return text("{}{{{}}}{}", brief(head, 100), list_text(middles, are_short ? kShown : 3), brief(tail, 100));
}

std::string effect_text(const Finding& finding) { return effect_text(finding, finding.effect, "", ""); }

std::string effect_text(const Cause& cause) {
  return effect_text(*cause.worst, cause.effect, cause.findings.size() > 1 ? "about " : "",
                     cause.all_measured ? "" : " or more");
}

std::string outputs_text(const CandidateResult& candidate) {
  if (candidate.outputs.empty()) return "";
  const Agreement& worst = *std::ranges::min_element(candidate.outputs, {}, decibels_of);
  if (!worst.sqnr) return "equal to the reference's";
  const std::size_t count = candidate.outputs.size();
  const std::string name = text("'{}'{}", brief(worst.name, 60), count > 1 ? text(", the worst of {},", count) : "");
  if (*worst.sqnr == kNoAgreement) {
    const Remark* how = find_remark(candidate.remarks, Code::OutputMismatch);
    const bool known = how != nullptr && how->parameters.size() == 2 && how->parameters[0] == worst.name;
    return text("{} differs outright{}", name, known ? ": " + brief(how->parameters[1], 200) : "");
  }
  return text("{} is off by {} (SQNR {}{}{})", name, size_text(*worst.sqnr), decibels_text(*worst.sqnr),
              worst.cosine ? text(", cosine {:.6f}", *worst.cosine) : "",
              worst.top1 ? ", " + top1_text(*worst.top1) : "");
}

std::string trigger_text(const Finding& finding) {
  static const std::map<std::string, std::string> kWords{{"shape", "other shapes (--thorough)"},
                                                         {"large", "large values"},
                                                         {"small", "small values"},
                                                         {"integers", "extreme integers (--thorough)"},
                                                         {"branch", "a branch that the inputs do not take"},
                                                         {"nonfinite", "NaN or infinity (--thorough)"}};
  if (finding.trigger.empty()) return "";
  const auto words = kWords.find(finding.trigger);
  return text("only with {}", words != kWords.end() ? words->second : brief(finding.trigger, 40));
}

std::string pass_text(const Finding& finding) {
  if (const Remark* advice = find_remark(finding.diagnoses, Code::OptimiserPass)) return printable(words_of(*advice));
  return finding.pass.empty() ? "" : "the optimiser pass to blame is " + brief(finding.pass, 100);
}

std::string first_text(const std::vector<Finding>& findings) {
  const auto first = std::ranges::find_if(findings, [](const Finding& finding) { return !finding.nodes.empty(); });
  return findings.size() < 2 || first == findings.end() ? "" : chain_text(*first);
}

std::string default_text(const CandidateResult& candidate) {
  const Remark* by_default = find_remark(candidate.remarks, Code::ByDefault);
  return by_default == nullptr ? "" : words_of(*by_default);
}

std::string coverage_text(const CandidateResult& candidate) {
  const Remark* coverage = find_remark(candidate.remarks, Code::Coverage);
  return candidate.status != Status::Pass || coverage == nullptr ? "" : words_of(*coverage);
}

}  // namespace nodediff
