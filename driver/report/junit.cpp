#include <algorithm>

#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/formats.h"
#include "driver/report/summary.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

struct TestCase {
  std::string model;
  std::string name;
  Status status;
  std::string message;
  /// Lines of printable text.
  std::string details;
};

std::vector<std::string> differences_of(const ZooModel& model, const std::string& label) {
  std::vector<std::string> lines;
  for (const Difference& difference : model.differences) {
    if (difference.label != label) continue;
    const auto place = difference.status == Status::Diverged ? lines.begin() : lines.end();
    lines.insert(place, text("{}: {}", name_of(difference.change), printable(difference.what)));
  }
  return lines;
}

TestCase case_of(const ZooModel& model, const CandidateResult& candidate) {
  constexpr std::size_t kMaxCauses = 50;
  const std::vector<std::string> differences = differences_of(model, candidate.label);
  Console console(false);
  for (const std::string& line : differences) console.line(line);
  console.line(candidate_title(candidate) + ": " + outcome_text(candidate));
  show_answer(console, answer_of(model.result, candidate));
  if (!candidate.problem.empty()) console.line(brief(candidate.problem, 2000));
  if (model.result.quick) console.line("fusions were not tested (--quick)");
  const std::vector<Cause> causes = causes_to_show(candidate.findings);
  for (std::size_t i = 0; i < std::min(kMaxCauses, causes.size()); ++i) {
    console.gap();
    show_cause(console, causes[i], 3);
  }
  show_unchecked(console, candidate, 10);

  std::string message = candidate.problem.empty() ? outcome_text(candidate) : brief(candidate.problem, 400);
  if (!causes.empty()) message = chain_text(*causes[0].worst) + ": " + fault_text(*causes[0].worst);
  if (!causes.empty() && !module_text(*causes[0].worst).empty())
    message = module_text(*causes[0].worst) + ": " + message;
  if (!differences.empty()) message = differences[0];
  return {model.result.model, candidate.label, outcome_of(model, candidate), message, console.contents()};
}

void add_cases(std::vector<TestCase>& cases, const ZooModel& model) {
  Status shown = Status::Pass;
  for (const CandidateResult& candidate : model.result.candidates) {
    shown = worse(shown, cases.emplace_back(case_of(model, candidate)).status);
  }
  if (model.result.candidates.empty() || shown != outcome_of(model)) {
    const std::vector<std::string> differences = differences_of(model, "");
    const std::string message = differences.empty() ? brief(model.result.error, 2000) : differences[0];
    cases.push_back({model.result.model, "model", outcome_of(model), message, join(differences, "\n")});
  }
}

std::string xml_of(const TestCase& test) {
  std::vector<std::string> lines = split(test.details, '\n');
  for (std::string& line : lines) line = xml_text(line);
  const std::string details = join(lines, "\n");
  // An inconclusive result is an error and not a skip, which a CI server would show as a pass.
  const std::string inside = test.status == Status::Pass ? text("<system-out>{}</system-out>", details)
                                                         : text("<{0} type=\"{1}\" message=\"{2}\">{3}</{0}>",
                                                                test.status == Status::Diverged ? "failure" : "error",
                                                                name_of(test.status), xml_text(test.message), details);
  return text("    <testcase classname=\"{}\" name=\"{}\">\n      {}\n    </testcase>\n", xml_text(test.model),
              xml_text(test.name), inside);
}

}  // namespace

std::string junit_report(const ZooResult& zoo) {
  std::vector<TestCase> cases;
  for (const ZooModel& model : zoo.models) add_cases(cases, model);
  const auto count = [&](Status status) { return std::ranges::count(cases, status, &TestCase::status); };
  if (zoo.status != Status::Pass && count(Status::Pass) == std::ssize(cases)) {
    cases.push_back({"nodediff", "run", zoo.status, printable(join(zoo.warnings, "; "))});
  }
  const std::string totals = text(R"(name="nodediff" tests="{}" failures="{}" errors="{}")", cases.size(),
                                  count(Status::Diverged), count(Status::Error) + count(Status::Inconclusive));
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
  xml += text("<testsuites {0}>\n  <testsuite {0} skipped=\"0\">\n", totals);
  for (const TestCase& test : cases) xml += xml_of(test);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace nodediff
