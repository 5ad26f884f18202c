#pragma once

#include <deque>

#include "driver/mix/mixture.h"
#include "driver/mix/sample_store.h"

namespace nodediff::mix_precision {

/// A model's outputs on the reference, which rounds each result to its declared type. Throws InvalidInputs.
Values run_reference(const Graph& model, const Values& inputs);

/// How a model of the mixture, which gave `actual`, agrees with the original.
std::vector<Agreement> agreements_of(const Graph& original, const Mixture& mixture, const Known& known,
                                     const Values& actual);
/// The same on the reference. Where a loss leads to an invalid index or shape, nothing agrees.
std::vector<Agreement> measure(const Graph& original, const Mixture& mixture, const Known& known, const Graph& model);
/// In decibels, which are infinite if all are exact.
double worst_of(const std::vector<Agreement>& agreements);
std::optional<double> unless_exact(double decibels);

/// Looks for the cheapest parts to keep precise.
class Search {
 public:
  /// `count` is called before each pass. All must outlive the search.
  Search(const Graph& original, Mixture& mixture, std::span<const Known> samples, std::function<void()> count);

  /// Those that must be kept.
  Items forced() const;
  /// On the worst sample. It stops at the first below `target`, which is then the first that the next attempt takes.
  Attempt attempt(const Items& precise, double target = kNoAgreement + 1);
  /// How far the samples lay apart in the last full attempt, in decibels.
  double spread() const { return spread_; }
  /// The parts must be ranked. Nothing if the target is missed even with all of them. It makes about so many passes
  /// beyond those of a bisection.
  std::optional<Items> cheapest(double target, int passes);

  /// Those that were made on every sample, or failed on one.
  std::vector<Attempt> attempts;

 private:
  const Graph& original_;
  Mixture& mixture_;
  std::deque<const Known*> samples_;
  std::function<void()> count_;
  double spread_ = 0;
  int passes_ = 0;
};

}  // namespace nodediff::mix_precision
