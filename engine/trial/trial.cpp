#include "engine/trial/trial.h"

#include <algorithm>
#include <cmath>

#include "engine/support/errors.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

/// A parallel sum may differ in its last digits between runs. Two wrong answers whose largest errors lie within this
/// share of each other are the same wrong answer.
constexpr double kSameError = 0.1;

Finding reported(FindingKind kind, Code code, const std::string& message) {
  Finding finding{.kind = kind};
  if (!message.empty()) set_diagnoses(finding, {remark(code, {message})});
  return finding;
}

void read_events(Trial& trial, const std::vector<Event>& events) {
  for (const Event& event : events) {
    if (event.kind == Event::Kind::Kernel) trial.kernel = event.text;
  }
  // Writing out of bounds may be why something was left unwritten.
  for (const auto& [seen, kind] : {std::pair(Event::Kind::OutOfBounds, FindingKind::OutOfBounds),
                                   std::pair(Event::Kind::Unwritten, FindingKind::Unwritten)}) {
    const auto event = std::ranges::find(events, seen, &Event::kind);
    if (event != events.end() && !trial.finding) trial.finding = reported(kind, Code::Reported, event->text);
  }
}

/// Leaves the trial unjudged if the reference fails.
template <class Work>
void with_reference(Trial& trial, const Work& work) {
  try {
    work();
  } catch (const MachineTrouble&) {
    throw;
  } catch (const std::runtime_error& error) {
    trial.outcome = Trial::Outcome::Unjudged;
    trial.reason = error.what();
  }
}

bool agree(const Trial& first, const Trial& second) {
  if (first.outcome != second.outcome) return false;
  if (first.outcome != Trial::Outcome::Wrong || std::ranges::equal(first.actual, second.actual, identical)) return true;
  const Comparison& a = first.judgement.comparison;
  const Comparison& b = second.judgement.comparison;
  return a.fault == b.fault && std::fabs(a.max_abs - b.max_abs) <= kSameError * std::max(a.max_abs, b.max_abs);
}

}  // namespace

void Trial::judge(Effort effort) {
  with_reference(*this, [&] {
    judgement = question->judge(actual, effort);
    outcome = judgement.passed() ? Outcome::Passed : Outcome::Wrong;
  });
}

bool Trial::confirm(Subject& subject, Effort effort) {
  // A second wait for a hang would tell little.
  if (is_faulty() && !timed_out && !subject.is_recording && !flaky)
    flaky = !agree(*this, run_trial(subject, question, effort));
  return !flaky;
}

void Trial::conclude() {
  if (outcome == Outcome::Wrong) {
    finding = question->describe(judgement);
    finding->tensor = window.graph->edges[judgement.edge].name;
  }
  if (is_faulty()) {
    finding->evidence = std::make_shared<Evidence>(question->evidence);
    if (const auto& copy = question->evidence.copy) {
      for (const NodeId node : copy->window.nodes)
        finding->candidate_nodes.push_back(copy->window.graph->nodes[node].name);
    }
    if (flaky) finding->kind = FindingKind::Nondeterministic;
    if (flaky) lead_with(*finding, remark(Code::Unsteady));
  }
  judgement.judge.reset();
  judgement.given = {};
  actual.clear();
  question.reset();
}

Trial run_trial(Subject& subject, std::shared_ptr<Question> question, Effort effort) {
  Trial trial{.window = question->evidence.window, .question = std::move(question)};
  subject.runs += subject.is_recording ? 0 : 1;
  Result<Outputs> run = subject.run(trial.question->evidence);
  if (run) {
    read_events(trial, run->events);
    trial.actual = std::move(run->values);
  } else if (const Failure& failure = run.failure(); failure.kind == Failure::Kind::Unsupported) {
    trial.outcome = Trial::Outcome::Refused;
    trial.reason = failure.message;
  } else {
    trial.timed_out = failure.kind == Failure::Kind::Timeout;
    trial.finding = reported(FindingKind::Crash, failure.kind == Failure::Kind::Error ? Code::Failed : Code::Reported,
                             failure.message);
  }
  if (trial.finding) {
    trial.outcome = Trial::Outcome::Failed;
  } else if (run) {
    // Only a lone node's results can be judged where they lie.
    for (Value& value : trial.actual) value = trial.window.nodes.size() == 1 ? value : value.dense();
    trial.judge(effort);
  }
  return trial;
}

Trial run_trial(Subject& subject, const Scene& scene, Excerpt excerpt, Effort effort) {
  Trial unjudged{.window = excerpt.window};
  std::shared_ptr<Question> question;
  with_reference(unjudged, [&] { question = subject.ask(scene, std::move(excerpt)); });
  return question ? run_trial(subject, std::move(question), effort) : unjudged;
}

Trial settled(Subject& subject, Trial trial) {
  trial.confirm(subject, Effort::Full);
  trial.conclude();
  const double gain = trial.judgement.comparison.gain;
  if (trial.outcome == Trial::Outcome::Passed && trial.judgement.alone && gain > 1)
    subject.set_gain(trial.window.nodes.back(), gain);
  return trial;
}

}  // namespace nodediff
