#pragma once

#include <memory>
#include <optional>

#include "engine/judge/window_judge.h"
#include "engine/search/candidate.h"

namespace nodediff {

/// One run of a window on a candidate, with its verdict.
struct Trial {
  enum class Outcome { Passed, Wrong, Failed, Refused };

  /// `shared` is a judge of this window that other candidates use too, or null.
  Trial(const Scene& scene, Candidate& candidate, Window cut, int shadows, bool hurry = false,
        std::shared_ptr<WindowJudge> shared = {});

  /// Judges the same results again, with every shadow.
  void judge_fully();
  /// Whether the other run of this window gave the same answer.
  bool agrees_with(const Trial& other) const;
  /// For a trial that is wrong or failed; without its nodes.
  Finding finding() const;

  Window window;
  Outcome outcome = Outcome::Passed;
  std::shared_ptr<WindowJudge> judge;
  Values actual;
  WindowVerdict verdict;
  std::optional<Finding> failure;
  bool timed_out = false;
  std::string refusal;
};

}  // namespace nodediff
