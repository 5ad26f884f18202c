#include <algorithm>

#include "driver/hunt/result.h"
#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/formats.h"
#include "driver/report/summary.h"
#include "driver/report/write_each.h"
#include "engine/support/text.h"

namespace nodediff::hunt {
namespace {

using Ink = Console::Ink;

constexpr std::size_t kMostRows = 40;

std::string totals_of(const Result& result) {
  const auto known = std::ranges::count(result.groups, true, &Group::known);
  std::string totals = text("{} in {}", counted(std::ssize(result.groups) - known, result.gate ? "new group" : "group"),
                            counted(result.graphs, "graph"));
  if (result.gate) totals += text(", and {} in the baseline", known);
  if (result.shards) totals += text("; {} of {} shards", result.shards->held.size(), result.shards->count);
  return totals;
}

std::string title_of(const Candidate& candidate) {
  return candidate_title({.label = candidate.label, .spec = candidate.spec, .version = candidate.version});
}

std::string coverage_of(const Candidate& candidate) {
  if (!candidate.problem.empty()) return brief(candidate.problem, 400);
  const auto is_run = [](const auto& type) { return type.second.right + type.second.wrong > 0; };
  const auto run = std::ranges::count_if(candidate.operators,
                                         [&](const auto& op) { return std::ranges::any_of(op.second, is_run); });
  return text("judged {} with {} of {}; {} more unsupported", counted(candidate.judged, "graph"),
              counted(candidate.nodes, "node"), counted(run, "operator"), std::ssize(candidate.operators) - run);
}

std::string cause_of(const Group& group) {
  std::string cause = group.fault;
  if (!group.needs.empty()) cause += "; needs " + join(group.needs, ", ");
  if (!group.pass.empty()) cause += "; the optimiser's pass " + group.pass;
  return printable(cause);
}

std::string terminal_report(const Result& result, bool colour) {
  Console console(colour);
  console.line(
      text("{}  {}", console.paint(status_word(result.status), Console::ink_of(result.status)), totals_of(result)));
  for (const Candidate& candidate : result.candidates)
    console.line(text("  {}: {}", title_of(candidate), coverage_of(candidate)));
  for (const std::string& problem : result.problems)
    console.line(text("  {} {}", console.paint("warning:", Ink::Yellow), brief(problem, 400)));
  for (const std::string& note : result.notes)
    console.line(text("  {} {}", console.paint("note:", Ink::Faint), brief(note, 400)));
  console.gap();
  const std::size_t fresh = std::ranges::count(result.groups, false, &Group::known);
  for (const Group& group : std::span(result.groups).first(std::min(fresh, kMostRows))) {
    console.line(text("  {:>6}  {}{}: {}", group.count, console.paint(title_of(group), Ink::Bold),
                      result.candidates.size() > 1 ? " on " + brief(group.label, 40) : "", cause_of(group)));
    if (!group.errors.empty())
      console.line(text("{:10}{}", "", console.paint(brief(group.errors[0], 160), Ink::Faint)));
    if (!group.reproducer.empty()) console.line(text("{:10}{}", "", printable(group.reproducer)));
  }
  if (fresh > kMostRows) console.line(text("  and {} more; --json and --html list them all", fresh - kMostRows));
  if (fresh > 0 && result.groups[0].reproducer.empty()) {
    console.gap();
    console.line("Next: --repro DIR writes a small model for each group, and --html FILE shows them.");
  }
  return console.contents();
}

std::string markdown_report(const Result& result) {
  std::string out = text("## nodediff: {}\n\n{}\n\n", status_word(result.status), totals_of(result));
  for (const Candidate& candidate : result.candidates)
    out += "- " + markdown_text(title_of(candidate) + ": " + coverage_of(candidate)) + "\n";
  for (const std::string& problem : result.problems) out += "- Warning: " + markdown_text(brief(problem, 400)) + "\n";
  const std::size_t fresh = std::ranges::count(result.groups, false, &Group::known);
  if (fresh > 0) out += "\n| Graphs | Candidate | Operators | Fault |\n|---|---|---|---|\n";
  for (const Group& group : std::span(result.groups).first(std::min(fresh, kMostRows))) {
    out += text("| {} | {} | {} | {} |\n", group.count, markdown_text(brief(group.label, 40)),
                markdown_text(title_of(group)), markdown_text(brief(cause_of(group), 400)));
  }
  return fresh > kMostRows ? out + text("\nAnd {} more.\n", fresh - kMostRows) : out;
}

/// A test case for each candidate, and one for each group.
ZooResult as_test_cases(const Result& result) {
  ZooResult zoo{.status = result.status, .warnings = result.problems};
  const auto add = [&](const std::string& name, const std::string& label, Status status, const std::string& message) {
    zoo.models.push_back({.result = {.model = label + ": " + name, .status = status, .error = message}});
  };
  for (const Candidate& candidate : result.candidates)
    add("hunt", candidate.label, candidate.judged > 0 ? Status::Pass : Status::Inconclusive, coverage_of(candidate));
  for (const Group& group : result.groups) {
    add(group.key, group.label, group.known ? Status::Pass : Status::Diverged,
        text("{}: {}; {} {}", title_of(group), cause_of(group), join(group.errors, "; "), group.reproducer));
  }
  return zoo;
}

}  // namespace

std::string title_of(const Group& group) { return pattern_text({.nodes = group.ops, .ops = group.ops}); }

void write_reports(const Result& result, const ReportPaths& paths) {
  require(paths.netron.empty(), "--netron is for one model, and this is the result of a hunt");
  const std::string json = json_report(result);
  write_each({{paths.json, ReportFormat::Json, [&]() -> const std::string& { return json; }},
              {paths.html, ReportFormat::Html,
               [&] { return html_report(json, status_word(result.status) + " " + totals_of(result)); }},
              {paths.junit, ReportFormat::Junit, [&] { return junit_report(as_test_cases(result)); }},
              {paths.markdown, ReportFormat::Markdown, [&] { return markdown_report(result); }}},
             [&] { return terminal_report(result, wants_colour()); });
}

}  // namespace nodediff::hunt
