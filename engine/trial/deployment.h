#pragma once

#include <deque>
#include <functional>

#include "engine/trial/question.h"

namespace nodediff {

/// How a model is used, as opposed to tested: loaded once with its symbols open, then run again and again. A context
/// that has one loads its windows that way. Thread-safe.
class Deployment {
 public:
  /// `earlier` holds the graph's inputs for each run before the judged one.
  Deployment(const Context& context, std::span<const Values> earlier);

  /// The same context with windows loaded as deployed, and run once or after the earlier runs.
  Context cold() const;
  Context warm() const;

  /// Whether a warm window repeats its judged run, which a race needs. Not while windows are being run.
  void set_repeats(bool repeats) const { repeats_ = repeats; }

  /// Adds types and earlier runs to evidence. The inner values of those runs are computed only now.
  void apply(Evidence& evidence, const Evidence::ValuesIn& values_in, bool with_earlier_runs) const;

 private:
  std::vector<Type> types_of(const Evidence& evidence, const std::vector<Values>& runs) const;

  Context context_;
  mutable std::deque<Reference> references_;
  /// One per earlier run. Equal runs share a reference.
  std::vector<Reference*> runs_;
  mutable bool repeats_ = true;
};

/// Other valid inputs of the same shapes, made by turning each tensor's elements around. Short lists of integers, which
/// tend to be shapes and bounds, stay as they are.
Values reshuffled(const Values& inputs);

/// Loads a window and runs it after the evidence's earlier runs. Gives the first answer to the judged run, and every
/// other that its repeats gave.
Result<std::vector<Outputs>> execute(Executor& executor, const Evidence& evidence);

/// In memory of its own, which no later run can change.
Value copy_of(const Value& value);

}  // namespace nodediff
