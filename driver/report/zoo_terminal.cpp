#include <algorithm>

#include "driver/report/escape.h"
#include "driver/report/screen.h"
#include "driver/report/zoo_summary.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Ink = Screen::Ink;

constexpr std::size_t kMaxRows = 40;

void show_groups(Screen& screen, std::string_view title, const std::vector<Group>& groups, std::size_t limit) {
  if (groups.empty()) return;
  screen.gap();
  screen.line(screen.paint(title, Ink::Bold));
  for (std::size_t i = 0; i < std::min(limit, groups.size()); ++i) {
    screen.line(text("  {:>11}  {}  {}", counted(std::ssize(groups[i].items), "model"), groups[i].key,
                     screen.paint(text("({})", list_text(groups[i].items, 2)), Ink::Faint)));
    if (!groups[i].detail.empty()) screen.line(text("  {:11}  {}", "", groups[i].detail));
  }
  if (groups.size() > limit) screen.line(text("  and {} more; --html lists them all", groups.size() - limit));
}

void show_differences(Screen& screen, const ZooResult& zoo) {
  const std::vector<ModelDifference> all = ranked_differences(zoo);
  screen.gap();
  for (std::size_t i = 0; i < std::min(kMaxRows, all.size()); ++i) {
    const Difference& difference = *all[i].difference;
    screen.line(
        text("  {}  {}{}: {}", screen.paint(padded(name_of(difference.change), 9), Screen::ink_of(difference.status)),
             screen.paint(brief(all[i].model->result.model, 70), Ink::Bold),
             difference.label.empty() ? "" : " on " + brief(difference.label, 40), brief(difference.what, 400)));
  }
  if (all.size() > kMaxRows) screen.line(text("  and {} more; --json and --html list them all", all.size() - kMaxRows));
}

void show_table(Screen& screen, const ZooTable& table) {
  if (table.rows.empty()) return;
  std::vector<std::size_t> widths(table.rows[0].size());
  for (const auto& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i].text));
  }
  widths.back() = 0;
  screen.gap();
  for (const auto& row : table.rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const Ink ink = &row == table.rows.data() ? Ink::Bold : i == 0 ? Ink::Plain : Screen::ink_of(row[i].status);
      line += "  " + screen.paint(padded(row[i].text, widths[i]), ink);
    }
    screen.line(line);
  }
  if (!table.rest.empty()) screen.line("  not shown: " + table.rest);
}

}  // namespace

std::string terminal_report(const ZooResult& zoo, bool colour) {
  Screen screen(colour);
  screen.line(text("{}  {}", screen.paint(status_word(zoo), Screen::ink_of(zoo.status)), totals_text(zoo)));
  for (const std::string& warning : zoo.warnings) {
    screen.line(text("  {} {}", screen.paint("warning:", Ink::Yellow), brief(warning, 400)));
  }
  for (const std::string& note : zoo.notes)
    screen.line(text("  {} {}", screen.paint("note:", Ink::Faint), brief(note, 400)));
  if (zoo.gate) {
    show_differences(screen, zoo);
  } else {
    show_groups(screen, "Findings", finding_groups(zoo), kMaxRows);
    show_groups(screen, "Not checked in full", obstacle_groups(zoo), 10);
    show_groups(screen, "Warnings", warning_groups(zoo), 5);
    show_table(screen, zoo_table(zoo, kMaxRows));
  }
  return screen.contents();
}

}  // namespace nodediff
