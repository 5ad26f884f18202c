#include <algorithm>

#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/zoo_summary.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kMaxRows = 40;

void show_groups(Console& console, std::string_view title, const std::vector<Group>& groups, std::size_t limit) {
  if (groups.empty()) return;
  console.gap();
  console.line(console.paint(title, Style::Bold));
  for (std::size_t i = 0; i < std::min(limit, groups.size()); ++i) {
    console.line(text("  {:>11}  {}  {}", counted(std::ssize(groups[i].items), "model"), groups[i].key,
                      console.paint(text("({})", list_text(groups[i].items, 2)), Style::Faint)));
    if (!groups[i].detail.empty()) console.line(text("  {:11}  {}", "", groups[i].detail));
  }
  if (groups.size() > limit) console.line(text("  and {} more; --html lists them all", groups.size() - limit));
}

void show_differences(Console& console, const ZooResult& zoo) {
  const std::vector<ModelDifference> all = ranked_differences(zoo);
  console.gap();
  for (std::size_t i = 0; i < std::min(kMaxRows, all.size()); ++i) {
    const Difference& difference = *all[i].difference;
    console.line(
        text("  {}  {}{}: {}", console.paint(padded(name_of(difference.change), 9), style_of(difference.status)),
             console.paint(brief(all[i].model->result.model, 70), Style::Bold),
             difference.label.empty() ? "" : " on " + brief(difference.label, 40), brief(difference.what, 400)));
  }
  if (all.size() > kMaxRows)
    console.line(text("  and {} more; --json and --html list them all", all.size() - kMaxRows));
}

void show_table(Console& console, const ZooTable& table) {
  if (table.rows.empty()) return;
  std::vector<std::size_t> widths(table.rows[0].size());
  for (const auto& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i].text));
  }
  widths.back() = 0;
  console.gap();
  for (const auto& row : table.rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const Style style = &row == table.rows.data() ? Style::Bold : i == 0 ? Style::Plain : style_of(row[i].status);
      line += "  " + console.paint(padded(row[i].text, widths[i]), style);
    }
    console.line(line);
  }
  if (!table.rest.empty()) console.line("  not shown: " + table.rest);
}

}  // namespace

std::string terminal_report(const ZooResult& zoo, bool colour) {
  Console console(colour);
  console.headline(status_word(zoo), zoo.status, totals_text(zoo));
  console.warnings_and_notes(zoo.warnings, zoo.notes);
  if (zoo.gate) {
    show_differences(console, zoo);
  } else {
    show_groups(console, "Findings", finding_groups(zoo), kMaxRows);
    show_groups(console, "Not checked in full", obstacle_groups(zoo), 10);
    show_groups(console, "Warnings", warning_groups(zoo), 5);
    show_table(console, zoo_table(zoo, kMaxRows));
  }
  return console.contents();
}

}  // namespace nodediff
