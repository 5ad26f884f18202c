#include <algorithm>

#include "driver/hunt/result.h"
#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/formats.h"
#include "driver/report/summary.h"
#include "engine/support/text.h"

namespace nodediff::hunt {
namespace {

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
  if (!group.kernel.empty()) cause += "; the kernel " + group.kernel;
  return printable(cause);
}

std::string terminal_report(const Result& result, bool colour) {
  Console console(colour);
  console.headline(status_word(result.status), result.status, totals_of(result));
  for (const Candidate& candidate : result.candidates)
    console.line(text("  {}: {}", title_of(candidate), coverage_of(candidate)));
  console.warnings_and_notes(result.problems, result.notes);
  console.gap();
  const std::size_t fresh = std::ranges::count(result.groups, false, &Group::known);
  for (const Group& group : std::span(result.groups).first(std::min(fresh, kMostRows))) {
    console.line(text("  {:>6}  {}{}: {}", group.count, console.paint(title_of(group), Style::Bold),
                      result.candidates.size() > 1 ? " on " + brief(group.label, 40) : "", cause_of(group)));
    if (!group.errors.empty())
      console.line(text("{:10}{}", "", console.paint(brief(group.errors[0], 160), Style::Faint)));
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
  std::vector<std::vector<std::string>> rows{{"Graphs", "Candidate", "Operators", "Fault"}};
  for (const Group& group : result.groups) {
    if (group.known) continue;
    rows.push_back({std::to_string(group.count), brief(group.label, 40), title_of(group), brief(cause_of(group), 400)});
  }
  return out + markdown_list("Warning", result.problems) + markdown_table(rows);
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
  write_reports({.terminal = [&](bool colour) { return terminal_report(result, colour); },
                 .json = [&] { return json_report(result); },
                 .title = status_word(result.status) + " " + totals_of(result),
                 .junit = [&] { return junit_report(as_test_cases(result)); },
                 .markdown = [&] { return markdown_report(result); }},
                paths);
}

}  // namespace nodediff::hunt
