#pragma once

#include <functional>
#include <memory>

#include "engine/evaluate/context.h"
#include "engine/judge/judgement.h"

namespace nodediff {

/// A window with all that it takes to run it, and the right answer.
struct Evidence {
  Window window;
  Values inputs;
  Values constants;
  /// One per output; none where the reference has none.
  Values expected;
  /// What runs in its place, for a converted copy.
  std::shared_ptr<const Evidence> copy;

  /// For a window that is loaded as deployed: the types to load it with, whose dimensions may have symbols beside
  /// their sizes; the inputs of the runs before the judged one; and how often that one is repeated.
  std::vector<Type> types;
  std::vector<Values> earlier;
  int repeats = 0;
  /// In a finding: what the source gave, if anything.
  Values actual;

  /// Takes the values of the inputs, constants and outputs from `values_of`.
  static Evidence of(Window window, const std::function<Values(std::span<const ValueId>)>& values_of);
  /// From the context's reference, as `values_in` reads it. Throws Unsupported or Error where that has none.
  using ValuesIn = std::function<Values(Reference&, std::span<const ValueId>)>;
  static Evidence of(Window window, const Context& context, const ValuesIn& values_in = {});
};

/// What a source is asked, with the way to judge its answer. Thread-safe, so that sources can share one.
class Question {
 public:
  explicit Question(Evidence asked) : evidence(std::move(asked)) {}
  virtual ~Question() = default;

  /// Takes what the source gave, one value per output. Throws Unsupported or Error where it cannot tell.
  virtual Judgement judge(const Values& actual, Effort effort) = 0;
  /// The finding for a failed judgement, without its nodes.
  virtual Finding describe(const Judgement& judgement) const = 0;

  const Evidence evidence;
};

/// Holds a window to what rounding can explain: a node that stands alone to its own budget, and any other nodes to
/// their shadows. `known` spares evaluating such a node again. The context's reference must outlive the question.
std::shared_ptr<Question> ask_within_rounding(const Context& context, Window window, Conditions conditions,
                                              const Expected* known = nullptr);

/// Holds the outputs to the evidence's expected values, with one criterion for each.
std::shared_ptr<Question> ask_within(Evidence evidence, std::vector<Criterion> criteria);

/// Asks only that the window runs.
std::shared_ptr<Question> ask_to_run(Evidence evidence);

/// The values of `edges`, picked from those of `known`; absent where it lacks one.
Values pick(std::span<const ValueId> edges, std::span<const ValueId> known, std::span<const Value> values);

}  // namespace nodediff
