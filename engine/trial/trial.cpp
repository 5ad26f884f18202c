#include "engine/trial/trial.h"

#include <algorithm>

namespace nodediff {

Trial::Trial(const Scene& scene, Candidate& candidate, Window cut, int shadows, bool hurry,
             std::shared_ptr<WindowJudge> shared)
    : window(std::move(cut)), judge(std::move(shared)) {
  Values inputs = scene.reference.get(window.inputs);
  Values constants = scene.reference.get(window.constants);
  // Only a tensor can be an initializer.
  for (std::size_t i = constants.size(); i-- > 0;) {
    if (constants[i].is_tensor()) continue;
    window.inputs.push_back(window.constants[i]);
    inputs.push_back(constants[i]);
    window.constants.erase(window.constants.begin() + static_cast<std::ptrdiff_t>(i));
    constants.erase(constants.begin() + static_cast<std::ptrdiff_t>(i));
  }
  if (!judge)
    judge = std::make_shared<WindowJudge>(scene, window.nodes, window.outputs, candidate.conditions(window.nodes));
  window.output_types.clear();
  std::ranges::transform(judge->expected(), std::back_inserter(window.output_types), element_type_of);

  auto run = candidate.run(window, inputs, constants);
  failure = finding_of_run(run);
  if (failure) {
    outcome = Outcome::Failed;
    timed_out = !run && run.failure().kind == Failure::Kind::Timeout;
  } else if (!run) {
    outcome = Outcome::Refused;
    refusal = run.failure().message;
  } else {
    for (const Value& value : run->values) actual.push_back(value.dense());
    verdict = judge->judge(actual, shadows, hurry);
    outcome = verdict.passed() ? Outcome::Passed : Outcome::Wrong;
  }
}

void Trial::judge_fully() {
  if (outcome != Outcome::Wrong) return;
  verdict = judge->judge(actual, kAllShadows);
  if (verdict.passed()) outcome = Outcome::Passed;
}

bool Trial::agrees_with(const Trial& other) const {
  if (outcome != other.outcome) return false;
  return outcome != Outcome::Wrong || std::ranges::equal(actual, other.actual, identical) ||
         runs_agree(verdict.comparison, other.verdict.comparison);
}

Finding Trial::finding() const { return failure ? *failure : judge->describe(verdict, actual); }

}  // namespace nodediff
