#include <unistd.h>

#include <algorithm>
#include <array>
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

constexpr std::size_t kMessageWidth = 400;

/// How much each candidate may say, so that all of them fit about one screen.
struct Room {
  std::size_t full_findings;
  std::size_t short_findings;
  std::size_t lines_per_topic;
};

std::string size_line(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.max_abs) parts.push_back(number_text(*finding.max_abs) + " absolute");
  if (finding.max_rel) parts.push_back(number_text(*finding.max_rel) + " relative");
  // A larger score says only that the budget was next to nothing.
  if (finding.score && *finding.score < 1e12) parts.push_back(number_text(*finding.score) + " times the budget");
  return parts.empty() ? "" : "largest error " + join(parts, ", ");
}

std::string place_line(const Finding& finding) {
  std::vector<std::string> parts;
  if (!finding.path.empty()) parts.push_back("inside " + brief(join(finding.path, " > "), 200));
  if (finding.iteration) parts.push_back(text("iteration {}", *finding.iteration));
  if (finding.sample > 0) parts.push_back(text("on sample {}", finding.sample));
  if (!finding.candidate_nodes.empty()) {
    parts.push_back("in the converted model: " + list_text(finding.candidate_nodes, 4));
  }
  return join(parts, ", ");
}

void show_elements(Screen& screen, const Finding& finding, std::size_t limit) {
  std::vector<std::array<std::string, 5>> rows;
  std::array<std::size_t, 5> widths{};
  for (const WrongElement& element : finding.worst) {
    if (rows.size() == limit) break;
    rows.push_back({to_string(element.index), "expected " + brief(element.expected, 40),
                    "got " + brief(element.actual, 40), "allowed " + number_text(element.allowed),
                    element.operands.empty() ? "" : "from " + list_text(element.operands, 4)});
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], display_width(rows.back()[i]));
  }
  for (const auto& row : rows) {
    std::string line = "      ";
    for (std::size_t i = 0; i < widths.size(); ++i) line += padded(row[i], widths[i] + 3);
    screen.line(line);
  }
}

void show_findings(Screen& screen, const std::vector<Finding>& findings, const Room& room) {
  const std::size_t full = findings.size() > room.full_findings ? (room.full_findings + 1) / 2 : room.full_findings;
  std::vector<std::string> rest;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const Finding& finding = findings[i];
    if (i <= full) screen.gap();
    if (i < full) {
      show_finding(screen, finding, findings.size() <= 2 ? 3 : 1);
    } else if (i < full + room.short_findings) {
      screen.line(text("  {}  {}", screen.paint(padded(chain_text(finding), 24), Ink::Bold), fault_text(finding)));
    } else {
      rest.push_back(pattern_text(finding));
    }
  }
  if (!rest.empty()) {
    screen.line(text("  and {} more ({}); --json and --html list them all", rest.size(), tally_text(rest, 3)));
  }
  screen.gap();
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
    lines.push_back(text("{} at {} ({}){}", loss.overflow ? "overflows" : text("SQNR {:.1f} dB", *loss.sqnr),
                         loss.tensor, list_text(loss.nodes, 3), loss.keep_precise ? "; keep in higher precision" : ""));
  }
  show_messages(screen, "loss", Ink::Yellow, lines, limit);
}

void show_closest(Screen& screen, const CandidateResult& candidate) {
  const auto closest = std::ranges::max_element(candidate.nodes, {}, &NodeResult::score);
  if (!candidate.findings.empty() || closest == candidate.nodes.end() || !(closest->score.value_or(0) > 0)) return;
  screen.line(text("  {} {} of the budget, at {} {}", screen.paint("largest error:", Ink::Faint),
                   number_text(*closest->score), brief(closest->name, 100), brief(closest->op, 40)));
}

void show_kernels(Screen& screen, const CandidateResult& candidate) {
  std::vector<std::string> libraries;
  for (const NodeResult& node : candidate.nodes) {
    if (!node.kernel.empty()) libraries.push_back(node.kernel.substr(0, node.kernel.find_first_of(" :")));
  }
  if (!libraries.empty())
    screen.line(text("  {} {}", screen.paint("nodes run by:", Ink::Faint), tally_text(libraries, 5)));
}

void show_candidate(Screen& screen, const CandidateResult& candidate, const Room& room) {
  if (!candidate.problem.empty()) {
    screen.line(text("  {} {}", screen.paint("problem:", Ink::Yellow), brief(candidate.problem, 2 * kMessageWidth)));
  }
  if (!candidate.findings.empty()) show_findings(screen, candidate.findings, room);
  show_unchecked(screen, candidate, room.lines_per_topic);
  show_losses(screen, candidate.losses, candidate.findings.empty() ? 2 * room.lines_per_topic : room.lines_per_topic);
  show_closest(screen, candidate);
  show_kernels(screen, candidate);
  show_messages(screen, "warning", Ink::Yellow, candidate.warnings, room.lines_per_topic);
  show_messages(screen, "note", Ink::Faint, candidate.notes, room.lines_per_topic);
}

void show_setting(Screen& screen, const CheckResult& result) {
  show_messages(screen, "warning", Ink::Yellow, result.warnings, 3);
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

Ink Screen::ink_of(Status status) {
  return status == Status::Pass ? Ink::Green : status == Status::Inconclusive ? Ink::Yellow : Ink::Red;
}

std::string Screen::paint(std::string_view part, Ink ink) const {
  if (!colour_ || ink == Ink::Plain) return std::string(part);
  constexpr std::array kCodes{"0", "1", "2", "1;31", "1;32", "1;33"};
  return text("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(ink)), part);
}

void Screen::line(std::string_view content) {
  if (std::exchange(gap_, false)) text_ += '\n';
  text_.append(content.substr(0, content.find_last_not_of(' ') + 1)).append("\n");
}

void show_finding(Screen& screen, const Finding& finding, std::size_t elements) {
  const std::string chain = chain_text(finding);
  const std::string tensor = finding.tensor.empty() ? "" : brief(finding.tensor, 100) + "  " + brief(finding.type, 80);
  const std::size_t widest = std::max({display_width(chain), display_width(tensor), std::size_t{24}});
  const bool side_by_side = widest <= 44 && !tensor.empty();
  const std::size_t column = side_by_side ? widest : 0;
  screen.line(
      text("  {}  {}", screen.paint(padded(chain, column), Ink::Bold), screen.paint(fault_text(finding), Ink::Red)));
  const std::string extent = extent_text(finding);
  if (!tensor.empty()) screen.line(text("  {}  {}", padded(tensor, column), side_by_side ? extent : ""));
  if (!side_by_side && !extent.empty()) screen.line("      " + extent);
  for (const std::string& line : {place_line(finding), size_line(finding)}) {
    if (!line.empty()) screen.line("      " + line);
  }
  show_elements(screen, finding, elements);
  if (!finding.save_next.empty()) screen.line("  to narrow it, also save: " + list_text(finding.save_next, 6));
  if (!finding.reproduce.empty()) screen.line("  reproduce: " + printable(finding.reproduce));
}

void show_unchecked(Screen& screen, const CandidateResult& candidate, std::size_t limit) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const NodeResult& node : candidate.nodes) {
    if (node.verdict == Verdict::Unchecked && node.reason != candidate.problem) {
      pairs.emplace_back(node.reason, node.name + " " + node.op);
    }
  }
  const std::string prefix = screen.paint("unchecked:", Ink::Yellow);
  std::int64_t rest = std::ssize(pairs);
  const std::vector<Group> groups = grouped(pairs);
  for (std::size_t i = 0; i < std::min(limit, groups.size()); ++i) {
    screen.line(text("  {} {}: {}", prefix, list_text(groups[i].items, 2), brief(groups[i].key, 240)));
    rest -= std::ssize(groups[i].items);
  }
  if (rest > 0) screen.line(text("  {} {} more, for {}", prefix, rest, counted(groups.size() - limit, "other reason")));
}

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
                     candidate_title(candidate), brief(result.reference, 60), outcome_text(candidate)));
  }
  const auto troubled =
      std::ranges::count_if(result.candidates, [](const auto& c) { return c.status != Status::Pass; });
  const Room room = troubled > 1 ? Room{1, 2, 1} : Room{3, 4, 3};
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
  show_setting(screen, result);
  return screen.contents();
}

}  // namespace nodediff
