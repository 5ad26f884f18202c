#pragma once

#include <optional>

#include "driver/converted/loss.h"
#include "engine/search/check.h"

namespace nodediff::converted {

/// One run of one stretch of the converted model.
struct Trial {
  Stretch stretch;
  Narrowing narrowing = Narrowing::None;
  Distance distance;
  /// The tensor has another layout or encoding, or holds a mask that was saturated: it cannot be compared.
  bool incomparable = false;
  /// An input does not fit the converted model's type, so the stretch was not run.
  bool fed_overflow = false;
  /// Why it was not judged.
  std::string unchecked;
  std::optional<Finding> finding;
};

/// Runs stretches on one executor, fed with the reference's values.
class Bench {
 public:
  /// Runs the reference. Throws Error if the inputs are invalid.
  Bench(const Graph& original, const Graph& converted, const Pairing& pairing, const Values& inputs,
        const Oracle& oracle, Executor& executor, const CheckSettings& settings);

  /// Without `judged`, it only measures the distance.
  Trial run(Stretch stretch, bool judged = true);
  /// The whole converted model, untouched, on its own results.
  Trial run_whole();
  int runs() const { return runs_; }

 private:
  void run_reference(const Values& inputs);
  DType converted_type(ValueId pair) const;
  Value observed(const Window& window, std::size_t output, const Value& value);
  void judge(Trial& trial, const Values& actual) const;

  const Graph& original_;
  const Graph& converted_;
  const Pairing& pairing_;
  const Oracle& oracle_;
  Executor& executor_;
  const CheckSettings& settings_;
  /// Per edge of the original. Only paired edges keep their values.
  Values expected_;
  /// The types that pairs turned out to have in the converted model.
  std::map<ValueId, DType> seen_types_;
  int runs_ = 0;
};

}  // namespace nodediff::converted
