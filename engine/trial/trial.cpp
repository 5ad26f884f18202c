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

std::string kernel_in(const std::vector<Event>& events) {
  const auto last = std::ranges::find(events.rbegin(), events.rend(), Event::Kind::Kernel, &Event::kind);
  return last != events.rend() ? last->text : "";
}

std::optional<Finding> fault_in(const std::vector<Event>& events) {
  // Writing out of bounds may be why something was left unwritten.
  for (const auto& [seen, kind, code] :
       {std::tuple(Event::Kind::OutOfBounds, FindingKind::OutOfBounds, Code::Reported),
        std::tuple(Event::Kind::Unwritten, FindingKind::Unwritten, Code::Reported),
        std::tuple(Event::Kind::Overwritten, FindingKind::State, Code::InputOverwritten)}) {
    const auto event = std::ranges::find(events, seen, &Event::kind);
    if (event != events.end()) return reported(kind, code, event->text);
  }
  return std::nullopt;
}

bool agree(const Trial& first, const Trial& second) {
  if (first.outcome() != second.outcome()) return false;
  if (first.outcome() != Trial::Outcome::Wrong || std::ranges::equal(first.actual(), second.actual(), identical))
    return true;
  const Comparison& a = first.judgement().comparison;
  const Comparison& b = second.judgement().comparison;
  return a.fault == b.fault && std::fabs(a.max_abs - b.max_abs) <= kSameError * std::max(a.max_abs, b.max_abs);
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

void Trial::with_reference(const std::function<void()>& work) try { work(); } catch (const MachineTrouble&) {
  throw;
} catch (const std::runtime_error& error) {
  outcome_ = Outcome::Unjudged;
  reason_ = error.what();
}

void Trial::judge(Effort effort) {
  with_reference([&] {
    judgement_ = question_->judge(actual_, effort);
    outcome_ = judgement_.passed() ? Outcome::Passed : Outcome::Wrong;
  });
}

void Trial::take(Outputs answer, Effort effort) {
  if (std::string kernel = kernel_in(answer.events); !kernel.empty()) kernel_ = std::move(kernel);
  finding_ = fault_in(answer.events);
  actual_ = std::move(answer.values);
  if (finding_) {
    outcome_ = Outcome::Failed;
    return;
  }
  // Only a lone node's results can be judged where they lie.
  for (Value& value : actual_) value = window_.nodes.size() == 1 ? value : value.dense();
  judge(effort);
}

void Trial::run(Source& source, const Evidence& fed, Effort effort) {
  source.runs += source.can_rerun() ? 1 : 0;
  Result<std::vector<Outputs>> answers = source.answers(fed);
  if (answers) {
    // Of several answers, the first that is faulty stands. Each other kernel that is faulty is named beside it.
    for (Outputs& answer : *answers) {
      if (!is_faulty()) {
        take(std::move(answer), effort);
      } else if (kernel_in(answer.events) != kernel_) {
        Trial other(question_);
        other.take(std::move(answer), effort);
        if (other.is_faulty()) kernel_ += "; " + other.kernel_;
      }
    }
  } else if (const Failure& failure = answers.failure(); failure.kind == Failure::Kind::Unsupported) {
    // A run that was stopped says nothing of the window.
    outcome_ = source.is_stopped() ? Outcome::Unjudged : Outcome::Refused;
    reason_ = failure.message;
  } else {
    outcome_ = Outcome::Failed;
    timed_out_ = failure.kind == Failure::Kind::Timeout;
    finding_ = reported(FindingKind::Crash, failure.kind == Failure::Kind::Error ? Code::Failed : Code::Reported,
                        failure.message);
  }
}

bool Trial::confirm(Source& source, Effort effort, int times) {
  if (is_faulty() && packed_) {
    Trial alone = run_trial(source, question_, effort);
    // Another answer may be the other windows' doing, so it shows no unsteadiness.
    alone.confirmations_ = agree(*this, alone) ? 1 : 0;
    *this = std::move(alone);
  }
  // A second wait for a hang would tell little.
  for (; confirmations_ < times && is_faulty() && !timed_out_ && source.can_rerun() && !flaky_; ++confirmations_) {
    Trial again(question_);
    again.run(source, fenced(question_->evidence), effort);
    flaky_ = !agree(*this, again) && !source.is_stopped();
  }
  return !flaky_;
}

void Trial::conclude(int bisection_runs) {
  if (outcome_ == Outcome::Wrong) {
    finding_ = question_->describe(judgement_);
    finding_->tensor = window_.graph->edges[judgement_.edge].name;
  }
  if (outcome_ == Outcome::Refused) finding_ = reported(FindingKind::Refused, Code::Unloadable, reason_);
  if (finding_) {
    const auto evidence = std::make_shared<Evidence>(question_->evidence);
    evidence->actual = std::move(actual_);
    finding_->evidence = evidence;
    finding_->bisection_runs = bisection_runs;
    if (const auto& copy = evidence->copy) {
      for (const NodeId node : copy->window.nodes)
        finding_->candidate_nodes.push_back(copy->window.graph->nodes[node].name);
    }
    if (flaky_) finding_->kind = FindingKind::Nondeterministic;
    if (flaky_) lead_with(*finding_, remark(Code::Unsteady));
  }
  judgement_.judge.reset();
  judgement_.given = {};
  actual_.clear();
  question_.reset();
}

void Trial::confirm_without_earlier_runs(const Source& source, const std::function<Trial()>& run_fresh) {
  if (!finding_ || flaky_ || finding_->kind == FindingKind::State) return;
  // Twice, or a fault that comes on every other run could pass for one that needs earlier runs.
  const bool first = run_fresh().is_faulty();
  const bool second = run_fresh().is_faulty();
  if ((first && second) || source.is_stopped()) return;
  finding_->kind = first || second ? FindingKind::Nondeterministic : FindingKind::State;
  lead_with(*finding_, remark(first || second ? Code::Unsteady : Code::AfterEarlierRuns));
}

Trial run_trial(Source& source, std::shared_ptr<Question> question, Effort effort) {
  Trial trial(std::move(question));
  trial.run(source, trial.question_->evidence, effort);
  return trial;
}

Trial run_trial(Source& source, const Window& window, const std::function<std::shared_ptr<Question>()>& ask,
                Effort effort) {
  Trial unjudged(window);
  unjudged.reason_ = kStoppedReason;
  std::shared_ptr<Question> question;
  if (!source.is_stopped()) unjudged.with_reference([&] { question = ask(); });
  return question ? run_trial(source, std::move(question), effort) : unjudged;
}

Trial run_trial(Source& source, const Context& context, Subgraph subgraph, Effort effort) {
  return run_trial(source, subgraph.window, [&] { return source.ask(context, std::move(subgraph)); }, effort);
}

Trial run_unjudged(Source& source, const Context& context, const Subgraph& subgraph) {
  const auto ask = [&] { return ask_to_run(source.ask(context, subgraph)->evidence); };
  return run_trial(source, subgraph.window, ask, Effort::Brief);
}

Pack::Pack(Source& source, std::vector<std::shared_ptr<Question>> questions)
    : source_(source), questions_(std::move(questions)), answers_(questions_.size()) {
  std::vector<const Evidence*> windows;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < questions_.size(); ++i) {
    if (!questions_[i]) continue;
    windows.push_back(&questions_[i]->evidence);
    positions.push_back(i);
  }
  if (windows.size() < 2) return;
  for (std::size_t i = 0; std::optional<Outputs>& answer : source.run_together(windows))
    answers_[positions[i++]] = std::move(answer);
}

std::optional<Trial> Pack::take(std::size_t position, Effort effort) {
  std::shared_ptr<Question> question = std::move(questions_[position]);
  std::optional<Outputs> answer = std::exchange(answers_[position], std::nullopt);
  if (!answer) return std::nullopt;
  ++source_.runs;
  Trial trial(std::move(question));
  trial.packed_ = true;
  trial.take(std::move(*answer), effort);
  return trial.has_values() ? std::optional(std::move(trial)) : std::nullopt;
}

std::vector<std::optional<Trial>> Pack::take_all(Effort effort) {
  std::vector<std::optional<Trial>> trials(questions_.size());
  parallel_for(std::ssize(trials), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) trials[i] = take(i, effort);
  });
  return trials;
}

Trial refused_like(const Trial& refused, std::shared_ptr<Question> question) {
  Trial trial(std::move(question));
  trial.outcome_ = Trial::Outcome::Refused;
  trial.reason_ = refused.reason_;
  return trial;
}

Trial settled(Source& source, Trial trial) {
  trial.confirm(source, Effort::Full);
  trial.conclude();
  // Only what has loaded node by node can be refused as a fault.
  if (!trial.is_faulty()) trial.finding_.reset();
  if (trial.passed() && trial.judgement_.alone && !trial.window_.nodes.empty())
    source.learn(trial.window_.nodes.back(), trial.judgement_);
  return trial;
}

}  // namespace nodediff
