#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "driver/report/escape.h"
#include "driver/report/report.h"
#include "driver/report/screen.h"
#include "driver/report/summary.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Ink = Screen::Ink;

constexpr std::size_t kMessageWidth = 500;

/// How much each candidate may say, so that all of them fit about one screen.
struct Room {
  std::size_t full_causes;
  std::size_t short_causes;
  std::size_t lines_per_topic;
};

void show_fact(Screen& screen, std::string_view topic, const std::string& fact) {
  if (!fact.empty()) screen.line(text("  {} {}", screen.paint(text("{}:", topic), Ink::Faint), fact));
}

void show_causes(Screen& screen, const std::vector<Cause>& causes, const Room& room) {
  const std::size_t full = causes.size() > room.full_causes ? (room.full_causes + 1) / 2 : room.full_causes;
  std::vector<std::string> rest;
  for (std::size_t i = 0; i < causes.size(); ++i) {
    const Cause& cause = causes[i];
    if (i <= full) screen.gap();
    if (i < full) {
      show_cause(screen, cause, causes.size() <= 2 && cause.findings.size() == 1 ? 3 : 1);
    } else if (i < full + room.short_causes) {
      std::vector<std::string> parts{module_text(*cause.worst), fault_text(*cause.worst), step_text(*cause.worst),
                                     trigger_text(*cause.worst), effect_text(cause)};
      if (!cause.worst->allow.empty()) parts.push_back("--allow " + brief(cause.worst->allow, 40));
      std::erase(parts, "");
      screen.line(text("  {}  {}", screen.paint(padded(title_text(cause), 24), Ink::Bold), join(parts, "; ")));
    } else {
      for (const Finding* finding : cause.findings) rest.push_back(pattern_text(*finding));
    }
  }
  if (!rest.empty()) {
    screen.line(text("  and {} more ({}); --json and --html list them all", rest.size(), tally_text(rest, 3)));
  }
  screen.gap();
}

void show_findings(Screen& screen, const CandidateResult& candidate, const Room& room) {
  std::vector<Finding> findings = candidate.findings;
  const std::string prefix = drop_common_prefix(findings);
  show_fact(screen, "outputs", outputs_text(candidate));
  const bool is_export = !module_text(findings.front()).empty();
  if (!is_export) show_fact(screen, "first to diverge", first_text(findings));
  show_fact(screen, "names start with", prefix);
  show_causes(screen, causes_to_show(findings), room);
  if (!is_export) show_fact(screen, "next", next_text(findings));
}

void show_messages(Screen& screen, std::string_view topic, Ink ink, const std::vector<std::string>& messages,
                   std::size_t limit) {
  const std::size_t shown = messages.size() > limit + 1 ? limit : messages.size();
  const std::string prefix = screen.paint(text("{}:", topic), ink);
  for (std::size_t i = 0; i < shown; ++i) screen.line(text("  {} {}", prefix, brief(messages[i], kMessageWidth)));
  if (shown < messages.size()) screen.line(text("  {} and {} more", prefix, messages.size() - shown));
}

void show_losses(Screen& screen, const std::vector<StretchLoss>& losses, std::size_t limit) {
  std::vector<std::string> lines;
  for (const StretchLoss& loss : losses) {
    if (!loss.overflow && !loss.sqnr) continue;
    lines.push_back(loss_text(loss));
  }
  show_messages(screen, "loss", Ink::Yellow, lines, limit);
}

void show_closest(Screen& screen, const CandidateResult& candidate) {
  const auto closest = std::ranges::max_element(candidate.nodes, {}, &NodeResult::score);
  if (!candidate.findings.empty() || closest == candidate.nodes.end() || !(closest->score.value_or(0) > 0)) return;
  screen.line(text("  {} {} of the budget, at {} {}", screen.paint("largest error:", Ink::Faint),
                   number_text(*closest->score), brief(closest->name, 100), brief(closest->op, 40)));
}

void show_kernels(Screen& screen, const CandidateResult& candidate, std::size_t limit) {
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
  show_messages(screen, "kernel at fault", Ink::Faint, blamed, limit);
  if (!libraries.empty())
    screen.line(text("  {} {}", screen.paint("nodes run by:", Ink::Faint), tally_text(libraries, 5)));
}

void show_candidate(Screen& screen, const CandidateResult& candidate, const Room& room) {
  if (!candidate.problem.empty()) {
    screen.line(text("  {} {}", screen.paint("problem:", Ink::Yellow), brief(candidate.problem, 2 * kMessageWidth)));
  }
  if (!candidate.findings.empty()) show_findings(screen, candidate, room);
  show_unchecked(screen, candidate, room.lines_per_topic);
  show_losses(screen, candidate.losses, candidate.findings.empty() ? 2 * room.lines_per_topic : room.lines_per_topic);
  if (candidate.findings.empty()) show_fact(screen, "outputs", outputs_text(candidate));
  show_closest(screen, candidate);
  show_kernels(screen, candidate, room.lines_per_topic);
  show_messages(screen, "warning", Ink::Yellow, candidate.warnings, room.lines_per_topic);
  std::vector<std::string> notes = candidate.notes;
  std::erase(notes, coverage_text(candidate));
  show_messages(screen, "note", Ink::Faint, notes, room.lines_per_topic);
}

void show_setting(Screen& screen, const CheckResult& result) {
  if (result.quick) show_messages(screen, "note", Ink::Faint, {"fusions were not tested (--quick)"}, 1);
  show_messages(screen, "note", Ink::Faint, result.notes, 3);
  std::vector<std::string> inputs;
  for (const InputSummary& input : result.inputs) {
    inputs.push_back(text("{} {}  {}", brief(input.name, 60), input.type, input.source));
  }
  show_messages(screen, "input", Ink::Faint, inputs, 3);
  if (result.samples > 1 || result.seed != 0) {
    screen.line(text("  {} {}, {}", screen.paint("seed:", Ink::Faint), result.seed, counted(result.samples, "sample")));
  }
}

}  // namespace

bool wants_colour() {
  const char* refused = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (refused == nullptr || *refused == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string terminal_report(const CheckResult& result, bool colour) {
  Screen screen(colour);
  if (!result.error.empty() || result.candidates.empty()) {
    screen.line(text("{}  {}", screen.paint(status_word(result.status), Screen::ink_of(result.status)),
                     brief(result.error.empty() ? result.model : result.error, 2 * kMessageWidth)));
  }
  std::size_t width = 0;
  for (const CandidateResult& candidate : result.candidates) width = std::max(width, name_of(candidate.status).size());
  for (const CandidateResult& candidate : result.candidates) {
    screen.line(text("{}  {} against {}: {}",
                     screen.paint(padded(status_word(candidate.status), width), Screen::ink_of(candidate.status)),
                     candidate_title(candidate), brief(expected_side(result, candidate), 60), outcome_text(candidate)));
    if (const std::string coverage = coverage_text(candidate); !coverage.empty() && !is_stored(candidate))
      screen.line("  " + brief(coverage, kMessageWidth));
  }
  // What keeps nodes from being checked, such as a dead model, may well explain the findings too.
  const bool warn_first = std::ranges::any_of(result.candidates, [](const CandidateResult& candidate) {
    return !is_stored(candidate) && count_nodes(candidate, Verdict::Unchecked) > 0;
  });
  if (warn_first) show_messages(screen, "warning", Ink::Yellow, result.warnings, 3);
  const auto troubled =
      std::ranges::count_if(result.candidates, [](const auto& c) { return c.status != Status::Pass; });
  const Room room = troubled > 1 ? Room{1, 2, 1} : Room{3, 3, 3};
  const bool several = std::ranges::count_if(result.candidates, std::not_fn(is_stored)) > 1;
  for (const CandidateResult& candidate : result.candidates) {
    if (is_stored(candidate) && candidate.status == Status::Pass && candidate.warnings.empty()) continue;
    screen.gap();
    if (several || is_stored(candidate)) {
      Screen probe(false);
      show_candidate(probe, candidate, room);
      if (!probe.contents().empty()) screen.line(screen.paint(brief(candidate.label, 40), Ink::Bold));
    }
    show_candidate(screen, candidate, room);
  }
  if (several) screen.gap();
  if (!warn_first) show_messages(screen, "warning", Ink::Yellow, result.warnings, 3);
  show_setting(screen, result);
  return screen.contents();
}

}  // namespace nodediff
