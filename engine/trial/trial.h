#pragma once

#include <memory>
#include <optional>

#include "engine/trial/source.h"

namespace nodediff {

/// One question put to one source, and what came of it. Nothing else decides an outcome.
class Trial {
 public:
  enum class Outcome {
    Passed,
    /// It answered, wrongly.
    Wrong,
    /// It crashed, hung, gave an error or saw a memory fault.
    Failed,
    /// It does not take this window.
    Refused,
    /// The reference cannot tell.
    Unjudged,
  };

  Outcome outcome() const { return outcome_; }
  bool passed() const { return outcome_ == Outcome::Passed; }
  bool is_faulty() const { return outcome_ == Outcome::Wrong || outcome_ == Outcome::Failed; }
  /// There is nothing to search for.
  bool is_clean() const { return passed() || outcome_ == Outcome::Unjudged; }
  bool has_values() const { return passed() || outcome_ == Outcome::Wrong; }
  const Window& window() const { return window_; }
  /// These two are empty once it is concluded.
  const std::shared_ptr<Question>& question() const { return question_; }
  const Values& actual() const { return actual_; }
  const Judgement& judgement() const { return judgement_; }
  /// Why it was refused or not judged.
  const std::string& reason() const { return reason_; }
  /// The library or kernel that ran, where the executor says.
  const std::string& kernel() const { return kernel_; }
  bool timed_out() const { return timed_out_; }
  /// Its answer came from a model that held other windows too.
  bool was_packed() const { return packed_; }
  /// Without its nodes. Set for one that failed, and for a wrong or refused one once it is concluded.
  const std::optional<Finding>& finding() const { return finding_; }

  /// Judges the same answer, perhaps again.
  void judge(Effort effort);
  /// Runs a faulty one again on fresh loads, until its answer has held so many times in all. Gives whether it does.
  /// One that was packed becomes a trial of its window alone, whose outcome may be any.
  bool confirm(Source& source, Effort effort, int times = 1);
  /// For a part of a window whose answer did not hold.
  void mark_flaky() { flaky_ = true; }
  /// Completes the finding, if there is one, and lets go of the values.
  void conclude(int bisection_runs = 0);
  /// For a concluded one that was judged after earlier runs. Its fault is one of state if `run_fresh` does not show it.
  void confirm_without_earlier_runs(const Source& source, const std::function<Trial()>& run_fresh);

 private:
  friend Trial run_trial(Source& source, std::shared_ptr<Question> question, Effort effort);
  friend Trial run_trial(Source& source, const Window& window, const std::function<std::shared_ptr<Question>()>& ask,
                         Effort effort);
  friend class Pack;
  friend Trial refused_like(const Trial& refused, std::shared_ptr<Question> question);
  friend Trial settled(Source& source, Trial trial);

  explicit Trial(Window window) : window_(std::move(window)) {}
  explicit Trial(std::shared_ptr<Question> question)
      : window_(question->evidence.window), question_(std::move(question)) {}
  /// `fed` is the question's evidence, or has the same values.
  void run(Source& source, const Evidence& fed, Effort effort);
  void take(Outputs answer, Effort effort);
  /// Leaves the trial unjudged if the reference fails.
  void with_reference(const std::function<void()>& work);

  Outcome outcome_ = Outcome::Unjudged;
  Window window_;
  std::shared_ptr<Question> question_;
  Values actual_;
  Judgement judgement_;
  std::string reason_;
  std::string kernel_;
  bool timed_out_ = false;
  bool packed_ = false;
  int confirmations_ = 0;
  /// An identical run gave another answer.
  bool flaky_ = false;
  std::optional<Finding> finding_;
};

/// A settled trial of nodes whose inner values cannot be seen, with what their source makes of it.
struct Stretch {
  Trial trial;
  /// The nodes that a fault is laid on, and what to report of it.
  Members responsible;
  std::optional<Finding> finding;
  /// What a lossy copy loses here.
  std::optional<StretchLoss> loss;
};

/// Loads, runs and judges.
Trial run_trial(Source& source, std::shared_ptr<Question> question, Effort effort);
Trial run_trial(Source& source, const Context& context, Subgraph subgraph, Effort effort);
/// The trial is unjudged if `ask` throws Unsupported or Error, or if the check has been stopped.
Trial run_trial(Source& source, const Window& window, const std::function<std::shared_ptr<Question>()>& ask,
                Effort effort);

/// Loads and runs. Any values pass.
Trial run_unjudged(Source& source, const Context& context, const Subgraph& subgraph);

/// Questions that have run side by side, if their source can do that. An answer is judged only when it is asked for.
class Pack {
 public:
  /// A question may be null.
  Pack(Source& source, std::vector<std::shared_ptr<Question>> questions);

  /// Gives each trial once. It passed or is wrong; where there is none, the question is still to be run alone.
  std::optional<Trial> take(std::size_t position, Effort effort);
  std::vector<std::optional<Trial>> take_all(Effort effort);

 private:
  Source& source_;
  std::vector<std::shared_ptr<Question>> questions_;
  std::vector<std::optional<Outputs>> answers_;
};

/// For a question that the source cannot tell from one that it has refused.
Trial refused_like(const Trial& refused, std::shared_ptr<Question> question);

/// The last word on a trial that no search will narrow: a fault is confirmed, then the trial is concluded.
Trial settled(Source& source, Trial trial);

}  // namespace nodediff
