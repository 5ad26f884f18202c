#include <algorithm>

#include "driver/report/causes.h"
#include "driver/report/console.h"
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

std::string paragraph(const std::string& lines) { return lines.empty() ? "" : "\n" + lines; }

std::string group_table(const std::string& title, const std::vector<Group>& groups) {
  std::vector<Row> rows{{title, "Models", "Such as"}};
  for (const Group& group : groups)
    rows.push_back({group.key + (group.detail.empty() ? "" : "; " + group.detail), std::to_string(group.items.size()),
                    list_text(group.items, 3)});
  return markdown_table(rows);
}

std::string fact(std::string_view topic, const std::string& message) {
  return message.empty() ? "" : markdown_list(topic, {message});
}

Row cause_row(const Cause& cause) {
  const Finding& worst = *cause.worst;
  const bool alone = cause.findings.size() == 1;
  Row extent{extent_text(worst), step_text(worst), trigger_text(worst), pass_text(worst)};
  std::erase(extent, "");
  const std::string module = module_text(worst);
  return {(module.empty() ? "" : module + ": ") +
              (alone ? title_text(cause) : text("{}, at {}", title_text(cause), places_text(cause))),
          fault_text(worst),
          effect_text(cause),
          brief(worst.tensor + " " + worst.type, 160),
          join(extent, "; "),
          worst.score ? number_text(*worst.score) : ""};
}

std::string findings_section(const CandidateResult& candidate, const Answer& answer) {
  constexpr std::size_t kMaxCommands = 5;
  std::vector<Finding> findings = candidate.findings;
  const std::string prefix = drop_common_prefix(findings);
  std::vector<Row> rows{{"Nodes", "Fault", "Effect", "Worst tensor", "Extent", "Times the allowed error"}};
  std::vector<std::string> commands;
  for (const Cause& cause : causes_to_show(findings)) {
    rows.push_back(cause_row(cause));
    // An indented block, which no text within it can end.
    if (!cause.worst->reproduce.empty() && commands.size() < kMaxCommands)
      commands.push_back("    " + printable(cause.worst->reproduce) + "\n");
  }
  return paragraph(fact("Outputs", answer.outputs) + fact("Cause", answer.cause) + fact("Next", answer.next) +
                   fact("Precision", default_text(candidate)) + fact("Coverage", coverage_text(candidate)) +
                   fact("First to diverge", first_text(findings)) + fact("Names start with", prefix)) +
         markdown_table(rows) + (commands.empty() ? "" : "\nTo reproduce:\n\n" + join(commands, ""));
}

std::string candidate_section(const CheckResult& result, const CandidateResult& candidate) {
  std::string out = text("\n**{}** {}\n", status_word(candidate.status),
                         markdown_text(text("{} against {}: {}", candidate_title(candidate),
                                            expected_side(result, candidate), outcome_text(candidate))));
  out += findings_section(candidate, answer_of(result, candidate));

  std::vector<std::pair<std::string, std::string>> pairs;
  for (const NodeResult& node : candidate.nodes) {
    if (node.verdict == Verdict::Unchecked) pairs.emplace_back(node.reason, node.name);
  }
  std::vector<std::string> unchecked;
  for (const Group& group : grouped(pairs)) unchecked.push_back(list_text(group.items, 3) + ": " + group.key);
  return out + paragraph(fact("Problem", candidate.problem) + markdown_list("Unchecked", unchecked) +
                         markdown_list("Warning", candidate.warnings));
}

}  // namespace

std::string markdown_table(const std::vector<Row>& rows) {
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

std::string markdown_list(std::string_view topic, const std::vector<std::string>& messages) {
  constexpr std::size_t kMaxBullets = 5;
  std::string out;
  for (std::size_t i = 0; i < std::min(kMaxBullets, messages.size()); ++i) {
    out += text("- {}: {}\n", topic, markdown_text(brief(messages[i], 400)));
  }
  if (messages.size() > kMaxBullets) out += text("- {}: and {} more\n", topic, messages.size() - kMaxBullets);
  return out;
}

std::string markdown_report(const CheckResult& result) {
  std::string out = text("## nodediff: {} on {}\n", status_word(result.status), markdown_text(result.model));
  if (!result.error.empty()) out += paragraph(markdown_list("Error", {result.error}));
  if (result.quick) out += "\nFusions were not tested (`--quick`).\n";
  out += paragraph(markdown_list("Warning", result.warnings));
  for (const CandidateResult& candidate : result.candidates) out += candidate_section(result, candidate);
  return out;
}

std::string markdown_report(const ZooResult& zoo) {
  std::string out = text("## nodediff: {}\n\n{}\n", status_word(zoo), markdown_text(totals_text(zoo)));
  out += paragraph(markdown_list("Warning", zoo.warnings) + markdown_list("Note", zoo.notes));
  if (zoo.gate) {
    std::vector<Row> rows{{"Change", "Model", "Candidate", "What"}};
    for (const auto& [model, difference] : ranked_differences(zoo)) {
      rows.push_back({std::string(name_of(difference->change)), brief(model->result.model, 100),
                      brief(difference->label, 40), brief(difference->what, 400)});
    }
    return out + markdown_table(rows);
  }
  out += group_table("Finding", finding_groups(zoo)) + group_table("Not checked in full", obstacle_groups(zoo));
  const ZooTable models = zoo_table(zoo, kMaxRows);
  std::vector<Row> rows;
  for (const std::vector<Cell>& cells : models.rows) {
    rows.emplace_back();
    for (const Cell& cell : cells) rows.back().push_back(cell.text);
  }
  return out + markdown_table(rows) + (models.rest.empty() ? "" : text("\nNot shown: {}.\n", models.rest));
}

}  // namespace nodediff
