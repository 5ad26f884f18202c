#pragma once

#include <memory>
#include <optional>

#include "engine/trial/source.h"

namespace nodediff {

/// One question put to one source, and what came of it.
struct Trial {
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

  Outcome outcome = Outcome::Passed;
  Window window;
  std::shared_ptr<Question> question;
  Values actual;
  Judgement judgement;
  /// Why it was refused or not judged.
  std::string reason;
  /// The library or kernel that ran, where the executor says.
  std::string kernel;
  bool timed_out = false;
  /// An identical run gave another answer.
  bool flaky = false;
  /// Without its nodes. Set for one that failed, and for a wrong one once it is concluded.
  std::optional<Finding> finding;

  bool is_faulty() const { return outcome == Outcome::Wrong || outcome == Outcome::Failed; }
  /// Judges the same answer, perhaps again.
  void judge(Effort effort);
  /// Runs it again on a fresh load, and notes whether the answer holds.
  bool confirm(Source& source, Effort effort);
  /// Completes the finding, if there is one, and lets go of the values.
  void conclude();
};

/// Loads, runs and judges.
Trial run_trial(Source& source, std::shared_ptr<Question> question, Effort effort);
Trial run_trial(Source& source, const Context& context, Subgraph subgraph, Effort effort);
/// The trial is unjudged if `ask` throws Unsupported or Error, or if the check has been stopped.
Trial run_trial(Source& source, const Window& window, const std::function<std::shared_ptr<Question>()>& ask,
                Effort effort);

/// Runs questions side by side, if the source can. Gives the trials that passed; the others are still to be run alone.
std::vector<std::optional<Trial>> run_packed(Source& source, std::span<const std::shared_ptr<Question>> questions,
                                             Effort effort);

/// The last word on a trial that no search will narrow: a fault is confirmed, then the trial is concluded.
Trial settled(Source& source, Trial trial);

}  // namespace nodediff
