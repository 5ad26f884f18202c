#include "driver/report/console.h"

#include <algorithm>
#include <array>
#include <utility>

#include "driver/report/escape.h"
#include "driver/report/report.h"
#include "driver/report/summary.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

std::string size_line(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.max_abs) parts.push_back(number_text(*finding.max_abs) + " absolute");
  if (finding.max_rel) parts.push_back(number_text(*finding.max_rel) + " relative");
  // A larger score says only that the budget was next to nothing.
  if (finding.score && *finding.score < 1e12) parts.push_back(number_text(*finding.score) + " times what is allowed");
  return parts.empty() ? "" : "largest error " + join(parts, ", ");
}

std::string place_line(const Finding& finding) {
  std::vector<std::string> parts;
  if (!finding.path.empty()) parts.push_back("inside " + brief(join(finding.path, " > "), 200));
  if (finding.iteration) parts.push_back(text("iteration {}", *finding.iteration));
  if (finding.step) parts.push_back(step_text(finding));
  if (finding.sample > 0) parts.push_back(text("on sample {}", finding.sample));
  if (!finding.trigger.empty()) parts.push_back(trigger_text(finding));
  if (!finding.candidate_nodes.empty()) {
    parts.push_back("in the converted model: " + list_text(finding.candidate_nodes, 4));
  }
  return join(parts, ", ");
}

void show_elements(Console& console, const Finding& finding, std::size_t limit) {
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
    console.line(line);
  }
}

std::string inputs_line(const Finding& finding) {
  std::vector<std::string> inputs;
  for (const InputSummary& input : finding.inputs)
    inputs.push_back(text("{} {} ({})", input.name, input.type, input.source));
  return inputs.empty() ? "" : "its inputs: " + list_text(inputs, 4);
}

void show_details(Console& console, std::initializer_list<std::string> lines) {
  for (const std::string& line : lines) {
    if (!line.empty()) console.line("      " + line);
  }
}

void show_effect(Console& console, const Cause& cause) {
  if (const std::string effect = effect_text(cause); !effect.empty())
    console.line(text("      {} {}", console.paint("effect:", Style::Bold), effect));
}

void show_head_of_one(Console& console, const Cause& cause) {
  const Finding& finding = *cause.worst;
  const std::string chain = chain_text(finding);
  const std::string tensor = finding.tensor.empty() ? "" : brief(finding.tensor, 100) + "  " + brief(finding.type, 80);
  const std::size_t widest = std::max({display_width(chain), display_width(tensor), std::size_t{24}});
  const bool side_by_side = widest <= 44 && !tensor.empty();
  const std::size_t column = side_by_side ? widest : 0;
  console.line(text("  {}  {}", console.paint(padded(chain, column), Style::Bold),
                    console.paint(fault_text(finding), Style::Red)));
  const std::string extent = extent_text(finding);
  if (!tensor.empty()) console.line(text("  {}  {}", padded(tensor, column), side_by_side ? extent : ""));
  if (!side_by_side) show_details(console, {extent});
  show_effect(console, cause);
}

void show_head_of_many(Console& console, const Cause& cause) {
  Finding worst = *cause.worst;
  console.line(text("  {}  {}", console.paint(padded(title_text(cause), 24), Style::Bold),
                    console.paint(fault_text(worst), Style::Red)));
  // Only a named approximation has the same hint in every finding.
  if (!worst.allow.empty()) show_details(console, {brief(std::exchange(worst.hint, ""), 400)});
  show_effect(console, cause);
  const std::string extent = extent_text(worst);
  show_details(console, {"at " + places_text(cause),
                         text("the worst is {}{}{}", chain_text(worst), extent.empty() ? "" : ": ", extent)});
}

}  // namespace

Style style_of(Status status) {
  return status == Status::Pass ? Style::Green : status == Status::Inconclusive ? Style::Yellow : Style::Red;
}

std::string Console::paint(std::string_view part, Style style) const {
  if (!colour_ || style == Style::Plain) return std::string(part);
  constexpr std::array kCodes{"0", "1", "2", "1;31", "1;32", "1;33"};
  return text("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(style)), part);
}

void Console::line(std::string_view content) {
  if (std::exchange(gap_, false)) text_ += '\n';
  text_.append(content.substr(0, content.find_last_not_of(' ') + 1)).append("\n");
}

void Console::headline(std::string_view word, Status status, std::string_view rest) {
  line(text("{}  {}", paint(word, style_of(status)), rest));
}

void Console::item(std::string_view topic, Style style, std::string_view content) {
  if (!content.empty()) line(text("  {} {}", paint(text("{}:", topic), style), content));
}

void Console::warnings_and_notes(const std::vector<std::string>& warnings, const std::vector<std::string>& notes) {
  for (const std::string& warning : warnings) item("warning", Style::Yellow, brief(warning, 400));
  for (const std::string& note : notes) item("note", Style::Faint, brief(note, 400));
}

std::string module_text(const Finding& finding) {
  if (finding.source.empty() && finding.module.empty()) return "";
  return text("{}{}{}", finding.module.empty() ? "the top module" : "module " + brief(finding.module, 200),
              finding.source.empty() ? "" : ", at ", printable(finding.source));
}

std::string step_text(const Finding& finding) {
  return !finding.step ? "" : *finding.step == 0 ? "in the prompt" : text("at step {}", *finding.step);
}

std::string expected_side(const CheckResult& result, const CandidateResult& candidate) {
  return is_export(candidate) ? "PyTorch" : candidate.spec == kTorchSpec ? "its reference" : result.reference;
}

std::vector<Cause> causes_to_show(const std::vector<Finding>& findings) {
  std::vector<Cause> causes = ranked_causes(findings);
  if (!findings.empty() && !module_text(findings.front()).empty())
    std::ranges::sort(causes, {}, [](const Cause& cause) { return cause.findings.front(); });
  return causes;
}

void show_answer(Console& console, const Answer& answer) {
  console.item("outputs", Style::Bold, answer.outputs);
  console.item("cause", Style::Bold, answer.cause);
  console.item("next", Style::Bold, answer.next);
}

void show_cause(Console& console, const Cause& cause, std::size_t elements) {
  const Finding& finding = *cause.worst;
  if (const std::string module = module_text(finding); !module.empty())
    console.line("  " + console.paint(module, Style::Bold));
  cause.findings.size() == 1 ? show_head_of_one(console, cause) : show_head_of_many(console, cause);
  show_details(console, {place_line(finding), inputs_line(finding), size_line(finding)});
  show_elements(console, finding, elements);
  if (const std::string advice = pass_text(finding); !advice.empty()) console.line("  " + advice);
  if (!finding.save_next.empty()) console.line("  to narrow it, also save: " + list_text(finding.save_next, 6));
  if (!finding.reproduce.empty()) console.line("  reproduce: " + printable(finding.reproduce));
}

void show_unchecked(Console& console, const CandidateResult& candidate, std::size_t limit) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const NodeResult& node : candidate.nodes) {
    if (node.verdict == Verdict::Unchecked && node.reason != candidate.problem) {
      pairs.emplace_back(node.reason, node.name + " " + node.op);
    }
  }
  std::int64_t rest = std::ssize(pairs);
  const std::vector<Group> groups = grouped(pairs);
  for (std::size_t i = 0; i < std::min(limit, groups.size()); ++i) {
    console.item("unchecked", Style::Yellow, text("{}: {}", list_text(groups[i].items, 2), brief(groups[i].key, 240)));
    rest -= std::ssize(groups[i].items);
  }
  if (rest > 0)
    console.item("unchecked", Style::Yellow,
                 text("{} more, for {}", rest, counted(groups.size() - limit, "other reason")));
}

}  // namespace nodediff
