#include <algorithm>

#include "driver/report/escape.h"
#include "driver/report/formats.h"
#include "driver/report/zoo_summary.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kMaxRows = 50;
/// Three such tables fit the 65,536 characters of a comment on GitHub.
constexpr std::size_t kMaxTableSize = 18000;

/// The first row is the heading. Nothing is written for a heading alone.
std::string table(const std::vector<Row>& rows) {
  if (rows.size() < 2) return "";
  std::string out = "\n";
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i > kMaxRows || out.size() > kMaxTableSize) return out + text("\nAnd {} more.\n", rows.size() - i);
    for (const std::string& cell : rows[i]) out += "| " + markdown_text(cell) + " ";
    out += "|\n";
    if (i == 0) out += "|" + join(Row(rows[0].size(), "---"), "|") + "|\n";
  }
  return out;
}

std::string bullets(std::string_view topic, const std::vector<std::string>& messages) {
  constexpr std::size_t kMaxBullets = 5;
  std::string out;
  for (std::size_t i = 0; i < std::min(kMaxBullets, messages.size()); ++i) {
    out += text("- {}: {}\n", topic, markdown_text(brief(messages[i], 400)));
  }
  if (messages.size() > kMaxBullets) out += text("- {}: and {} more\n", topic, messages.size() - kMaxBullets);
  return out;
}

std::string paragraph(const std::string& lines) { return lines.empty() ? "" : "\n" + lines; }

std::string group_table(const std::string& title, const std::vector<Group>& groups) {
  std::vector<Row> rows{{title, "Models", "Such as"}};
  for (const Group& group : groups)
    rows.push_back({group.key, std::to_string(group.items.size()), list_text(group.items, 3)});
  return table(rows);
}

std::string candidate_section(const CheckResult& result, const CandidateResult& candidate) {
  std::string out = text(
      "\n**{}** {}\n", status_word(candidate.status),
      markdown_text(text("{} against {}: {}", candidate_title(candidate), result.reference, outcome_text(candidate))));
  std::vector<Row> findings{{"Nodes", "Fault", "Tensor", "Extent", "Error over budget"}};
  std::vector<std::string> commands;
  for (const Finding& finding : candidate.findings) {
    findings.push_back({chain_text(finding), fault_text(finding), brief(finding.tensor + " " + finding.type, 160),
                        extent_text(finding), finding.score ? number_text(*finding.score) : ""});
    // An indented block, which no text within it can end.
    if (!finding.reproduce.empty() && commands.size() < 5)
      commands.push_back("    " + printable(finding.reproduce) + "\n");
  }
  out += table(findings);
  if (!commands.empty()) out += "\nTo reproduce:\n\n" + join(commands, "");

  std::vector<std::pair<std::string, std::string>> pairs;
  for (const NodeResult& node : candidate.nodes) {
    if (node.verdict == Verdict::Unchecked) pairs.emplace_back(node.reason, node.name);
  }
  std::vector<std::string> unchecked;
  for (const Group& group : grouped(pairs)) unchecked.push_back(list_text(group.items, 3) + ": " + group.key);
  const std::string problem = candidate.problem.empty() ? "" : bullets("Problem", {candidate.problem});
  return out + paragraph(problem + bullets("Unchecked", unchecked) + bullets("Warning", candidate.warnings));
}

}  // namespace

std::string markdown_report(const CheckResult& result) {
  std::string out = text("## nodediff: {} on {}\n", status_word(result.status), markdown_text(result.model));
  if (!result.error.empty()) out += paragraph(bullets("Error", {result.error}));
  if (result.quick) out += "\nFusions were not tested (`--quick`).\n";
  out += paragraph(bullets("Warning", result.warnings));
  for (const CandidateResult& candidate : result.candidates) out += candidate_section(result, candidate);
  return out;
}

std::string markdown_report(const ZooResult& zoo) {
  std::string out = text("## nodediff: {}\n\n{}\n", status_word(zoo), markdown_text(totals_text(zoo)));
  out += paragraph(bullets("Warning", zoo.warnings) + bullets("Note", zoo.notes));
  if (zoo.gate) {
    std::vector<Row> rows{{"Change", "Model", "Candidate", "What"}};
    for (const auto& [model, difference] : ranked_differences(zoo)) {
      rows.push_back({std::string(name_of(difference->change)), brief(model->result.model, 100),
                      brief(difference->label, 40), brief(difference->what, 400)});
    }
    return out + table(rows);
  }
  out += group_table("Finding", finding_groups(zoo)) + group_table("Not checked in full", obstacle_groups(zoo));
  const ZooTable models = zoo_table(zoo, kMaxRows);
  std::vector<Row> rows;
  for (const std::vector<Cell>& cells : models.rows) {
    rows.emplace_back();
    for (const Cell& cell : cells) rows.back().push_back(cell.text);
  }
  return out + table(rows) + (models.rest.empty() ? "" : text("\nNot shown: {}.\n", models.rest));
}

}  // namespace nodediff
