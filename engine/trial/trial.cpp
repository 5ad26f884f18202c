#include "engine/trial/trial.h"

#include <algorithm>
#include <cmath>

#include "engine/support/errors.h"
#include "engine/support/parallel.h"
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
  const auto overwritten = std::ranges::find(events, Event::Kind::Overwritten, &Event::kind);
  if (overwritten != events.end() && !trial.finding)
    trial.finding = reported(FindingKind::State, Code::InputOverwritten, overwritten->text);
}

void take(Trial& trial, Outputs answer, Effort effort) {
  read_events(trial, answer.events);
  trial.actual = std::move(answer.values);
  if (trial.finding) {
    trial.outcome = Trial::Outcome::Failed;
    return;
  }
  // Only a lone node's results can be judged where they lie.
  for (Value& value : trial.actual) value = trial.window.nodes.size() == 1 ? value : value.dense();
  trial.judge(effort);
}

/// Of an executor that takes turns with several kernels, each wrong one is named beside the first.
void name_if_faulty(Trial& first, Outputs answer, Effort effort) {
  Trial other{.window = first.window, .question = first.question};
  read_events(other, answer.events);
  if (other.kernel == first.kernel) return;
  take(other, std::move(answer), effort);
  if (other.is_faulty()) first.kernel += "; " + other.kernel;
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

/// `fed` is the question's evidence, or has the same values.
Trial run_on(const Evidence& fed, Source& source, std::shared_ptr<Question> question, Effort effort) {
  Trial trial{.window = question->evidence.window, .question = std::move(question)};
  source.runs += source.is_recording ? 0 : 1;
  Result<std::vector<Outputs>> answers = source.answers(fed);
  if (answers) {
    // Of several answers, the first that is faulty stands.
    for (Outputs& answer : *answers) {
      if (trial.is_faulty()) {
        name_if_faulty(trial, std::move(answer), effort);
      } else {
        take(trial, std::move(answer), effort);
      }
    }
  } else if (const Failure& failure = answers.failure(); failure.kind == Failure::Kind::Unsupported) {
    // A run that was stopped says nothing of the window.
    trial.outcome = source.is_stopped() ? Trial::Outcome::Unjudged : Trial::Outcome::Refused;
    trial.reason = failure.message;
  } else {
    trial.outcome = Trial::Outcome::Failed;
    trial.timed_out = failure.kind == Failure::Kind::Timeout;
    trial.finding = reported(FindingKind::Crash, failure.kind == Failure::Kind::Error ? Code::Failed : Code::Reported,
                             failure.message);
  }
  return trial;
}

/// The same values with NaN on both sides, where a kernel that reads out of bounds had found whatever the heap held.
Evidence fenced(Evidence evidence) {
  constexpr std::int64_t kFence = 4096;
  for (Value& value : evidence.inputs) {
    if (!value.is_tensor() || !value.tensor().is_dense() || value.dtype() == DType::String) continue;
    const Tensor source = value.tensor();
    const Tensor block(DType::UInt8, {static_cast<std::int64_t>(source.byte_size()) + 2 * kFence});
    std::ranges::fill(block.span<std::uint8_t>(), 0xFF);
    std::copy_n(source.bytes(), source.byte_size(), block.bytes() + kFence);
    value = Tensor::borrow(source.dtype(), source.shape(), block.bytes() + kFence, block.storage())
                .declared_as(source.declared());
  }
  return evidence;
}

}  // namespace

void Trial::judge(Effort effort) {
  with_reference(*this, [&] {
    judgement = question->judge(actual, effort);
    outcome = judgement.passed() ? Outcome::Passed : Outcome::Wrong;
  });
}

bool Trial::confirm(Source& source, Effort effort) {
  // A second wait for a hang would tell little.
  if (is_faulty() && !timed_out && !source.is_recording && !flaky)
    flaky = !agree(*this, run_on(fenced(question->evidence), source, question, effort)) && !source.is_stopped();
  return !flaky;
}

void Trial::conclude() {
  if (outcome == Outcome::Wrong) {
    finding = question->describe(judgement);
    finding->tensor = window.graph->edges[judgement.edge].name;
  }
  if (outcome == Outcome::Refused) finding = reported(FindingKind::Refused, Code::Unloadable, reason);
  if (finding) {
    const auto evidence = std::make_shared<Evidence>(question->evidence);
    evidence->actual = std::move(actual);
    finding->evidence = evidence;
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

Trial run_trial(Source& source, std::shared_ptr<Question> question, Effort effort) {
  const Evidence& evidence = question->evidence;
  return run_on(evidence, source, std::move(question), effort);
}

Trial run_trial(Source& source, const Window& window, const std::function<std::shared_ptr<Question>()>& ask,
                Effort effort) {
  Trial unjudged{.outcome = Trial::Outcome::Unjudged, .window = window, .reason = kStoppedReason};
  std::shared_ptr<Question> question;
  if (!source.is_stopped()) with_reference(unjudged, [&] { question = ask(); });
  return question ? run_trial(source, std::move(question), effort) : unjudged;
}

Trial run_trial(Source& source, const Context& context, Subgraph subgraph, Effort effort) {
  return run_trial(source, subgraph.window, [&] { return source.ask(context, std::move(subgraph)); }, effort);
}

std::vector<std::optional<Trial>> run_packed(Source& source, std::span<const std::shared_ptr<Question>> questions,
                                             Effort effort) {
  std::vector<const Evidence*> windows;
  for (const auto& question : questions) windows.push_back(&question->evidence);
  std::vector<std::optional<Outputs>> answers = source.run_together(windows);
  std::vector<std::optional<Trial>> passed(questions.size());
  parallel_for(std::ssize(answers), 1, [&](std::int64_t i, std::int64_t /*end*/) {
    if (!answers[i]) return;
    ++source.runs;
    Trial trial{.window = windows[i]->window, .question = questions[i]};
    take(trial, std::move(*answers[i]), effort);
    if (trial.outcome == Trial::Outcome::Passed) passed[i] = std::move(trial);
  });
  return passed;
}

Trial settled(Source& source, Trial trial) {
  trial.confirm(source, Effort::Full);
  trial.conclude();
  // Only what has loaded node by node can be refused as a fault.
  if (!trial.is_faulty()) trial.finding.reset();
  if (trial.outcome == Trial::Outcome::Passed && trial.judgement.alone && !trial.window.nodes.empty())
    source.learn(trial.window.nodes.back(), trial.judgement);
  return trial;
}

}  // namespace nodediff
