#include <algorithm>
#include <functional>

#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/report.h"
#include "driver/report/summary.h"
#include "engine/attribution/losses.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kMessageWidth = 500;

/// How much each candidate may say, so that all of them fit about one screen.
struct Quota {
  std::size_t full_causes;
  std::size_t short_causes;
  std::size_t lines_per_topic;
};

void show_causes(Console& console, const std::vector<Cause>& causes, const Quota& quota) {
  const std::size_t full = causes.size() > quota.full_causes ? 1 : quota.full_causes;
  std::vector<std::string> rest;
  for (std::size_t i = 0; i < causes.size(); ++i) {
    const Cause& cause = causes[i];
    if (i <= full) console.gap();
    if (i < full) {
      show_cause(console, cause, causes.size() <= 2 && cause.findings.size() == 1 ? 3 : 1);
    } else if (i < full + quota.short_causes) {
      std::vector<std::string> parts{module_text(*cause.worst), fault_text(*cause.worst), step_text(*cause.worst),
                                     trigger_text(*cause.worst), effect_text(cause)};
      if (!cause.worst->allow.empty()) parts.push_back("--allow " + brief(cause.worst->allow, 40));
      std::erase(parts, "");
      console.line(text("  {}  {}", console.paint(padded(title_text(cause), 24), Style::Bold), join(parts, "; ")));
    } else {
      for (const Finding* finding : cause.findings) rest.push_back(pattern_text(*finding));
    }
  }
  if (!rest.empty()) {
    console.line(text("  and {} more ({}); --json and --html list them all", rest.size(), tally_text(rest, 3)));
  }
  console.gap();
}

void show_findings(Console& console, const CandidateResult& candidate, const Quota& quota) {
  std::vector<Finding> findings = candidate.findings;
  const std::string prefix = drop_common_prefix(findings);
  if (module_text(findings.front()).empty()) console.item("first to diverge", Style::Faint, first_text(findings));
  console.item("names start with", Style::Faint, prefix);
  show_causes(console, causes_to_show(findings), quota);
}

void show_messages(Console& console, std::string_view topic, Style style, const std::vector<std::string>& messages,
                   std::size_t limit) {
  const std::size_t shown = messages.size() > limit + 1 ? limit : messages.size();
  for (std::size_t i = 0; i < shown; ++i) console.item(topic, style, brief(messages[i], kMessageWidth));
  if (shown < messages.size()) console.item(topic, style, text("and {} more", messages.size() - shown));
}

void show_losses(Console& console, const std::vector<StretchLoss>& losses, std::size_t limit) {
  std::vector<std::string> lines;
  for (const StretchLoss& loss : losses) {
    // A fault has been shown as a finding.
    if ((!loss.overflow && !loss.sqnr) || loss.cause == kFaultCause) continue;
    lines.push_back(loss_text(loss));
  }
  show_messages(console, "loss", Style::Yellow, lines, limit);
}

void show_closest(Console& console, const CandidateResult& candidate) {
  const auto closest = std::ranges::max_element(candidate.nodes, {}, &NodeResult::score);
  if (!candidate.findings.empty() || closest == candidate.nodes.end() || !(closest->score.value_or(0) > 0)) return;
  console.item("nearest to failing", Style::Faint,
               text("{} {}, at {}% of the error that is allowed", brief(closest->name, 100), brief(closest->op, 40),
                    number_text(100 * *closest->score)));
}

void show_kernels(Console& console, const CandidateResult& candidate, std::size_t limit) {
  std::vector<std::string> libraries;
  std::vector<std::string> blamed;
  for (const NodeResult& node : candidate.nodes) {
    if (node.kernel.empty()) continue;
    libraries.push_back(node.kernel.substr(0, node.kernel.find_first_of(" :")));
    // In a fusion, another kernel ran than the node's own.
    const auto blames_it_alone = [&](const Finding& finding) {
      return finding.scope == Scope::Node && finding.nodes == std::vector{node.name};
    };
    if (node.verdict == Verdict::Diverged && std::ranges::any_of(candidate.findings, blames_it_alone))
      blamed.push_back(text("{}: {}", brief(node.name, 100), node.kernel));
  }
  show_messages(console, "kernel at fault", Style::Faint, blamed, limit);
  console.item("nodes run by", Style::Faint, tally_text(libraries, 5));
}

/// Those that the first lines do not give.
std::vector<std::string> other_notes(const CandidateResult& candidate) {
  std::vector<std::string> notes = candidate.notes;
  for (const Code code : {Code::Coverage, Code::ByDefault, Code::GeneratedInputs, Code::FixedTolerance, Code::Accepted,
                          Code::OutputMismatch, Code::OutputNoise}) {
    if (const Remark* said = find_remark(candidate.remarks, code)) std::erase(notes, words_of(*said));
  }
  return notes;
}

void show_candidate(Console& console, const CandidateResult& candidate, const Quota& quota) {
  console.item("problem", Style::Yellow, brief(candidate.problem, 2 * kMessageWidth));
  if (!candidate.findings.empty()) show_findings(console, candidate, quota);
  show_unchecked(console, candidate, quota.lines_per_topic);
  show_losses(console, candidate.losses,
              candidate.findings.empty() ? 2 * quota.lines_per_topic : quota.lines_per_topic);
  show_closest(console, candidate);
  show_kernels(console, candidate, quota.lines_per_topic);
  show_messages(console, "warning", Style::Yellow, candidate.warnings, quota.lines_per_topic);
  show_messages(console, "note", Style::Faint, other_notes(candidate), quota.lines_per_topic);
}

void show_setting(Console& console, const CheckResult& result) {
  if (result.quick) console.item("note", Style::Faint, "fusions were not tested (--quick)");
  show_messages(console, "note", Style::Faint, result.notes, 3);
  std::vector<std::string> inputs;
  for (const InputSummary& input : result.inputs) {
    inputs.push_back(text("{} {}  {}", brief(input.name, 60), input.type, input.source));
  }
  show_messages(console, "input", Style::Faint, inputs, 3);
  if (result.samples > 1 || result.seed != 0)
    console.item("seed", Style::Faint, text("{}, {}", result.seed, counted(result.samples, "sample")));
}

}  // namespace

std::string terminal_report(const CheckResult& result, bool colour) {
  Console console(colour);
  if (!result.error.empty() || result.candidates.empty()) {
    console.headline(status_word(result.status), result.status,
                     brief(result.error.empty() ? result.model : result.error, 2 * kMessageWidth));
  }
  std::size_t width = 0;
  for (const CandidateResult& candidate : result.candidates) width = std::max(width, name_of(candidate.status).size());
  for (const CandidateResult& candidate : result.candidates) {
    console.headline(padded(status_word(candidate.status), width), candidate.status,
                     text("{} against {}: {}", candidate_title(candidate), brief(expected_side(result, candidate), 60),
                          outcome_text(candidate)));
    if (is_stored(candidate) && candidate.findings.empty()) continue;
    show_answer(console, answer_of(result, candidate));
    for (const std::string& line : {default_text(candidate), coverage_text(candidate)}) {
      if (!line.empty()) console.line("  " + brief(line, kMessageWidth));
    }
  }
  // What keeps nodes from being checked, such as a dead model, may well explain the findings too.
  const bool warn_first = std::ranges::any_of(result.candidates, [](const CandidateResult& candidate) {
    return !is_stored(candidate) && count_nodes(candidate, Verdict::Unchecked) > 0;
  });
  if (warn_first) show_messages(console, "warning", Style::Yellow, result.warnings, 3);
  const auto troubled =
      std::ranges::count_if(result.candidates, [](const auto& c) { return c.status != Status::Pass; });
  const Quota quota = troubled > 1 ? Quota{1, 2, 1} : Quota{3, 6, 3};
  const bool several = std::ranges::count_if(result.candidates, std::not_fn(is_stored)) > 1;
  for (const CandidateResult& candidate : result.candidates) {
    if (is_stored(candidate) && candidate.status == Status::Pass && candidate.warnings.empty()) continue;
    console.gap();
    if (several || is_stored(candidate)) {
      Console probe(false);
      show_candidate(probe, candidate, quota);
      if (!probe.contents().empty()) console.line(console.paint(brief(candidate.label, 40), Style::Bold));
    }
    show_candidate(console, candidate, quota);
  }
  if (several) console.gap();
  if (!warn_first) show_messages(console, "warning", Style::Yellow, result.warnings, 3);
  show_setting(console, result);
  return console.contents();
}

}  // namespace nodediff
