#pragma once

#include <map>
#include <vector>

#include "engine/generate/variants.h"
#include "nodediff/result.h"

namespace nodediff::inputs {

/// One value per input of a graph, and where each came from. An absent value is still to be generated.
struct InputSet {
  Values values;
  std::vector<InputSummary> summaries;
};

/// Makes seeded inputs that a model accepts and that exercise it.
class Generator {
 public:
  Generator(const Graph& graph, Settings settings, std::uint64_t seed, Evaluate evaluate);

  const Settings& settings() const { return settings_; }
  /// The shapes that `complete` would give.
  std::vector<Shape> shapes(const InputSet& given, const Sizes& sizes) const;
  /// Fills in the absent values.
  InputSet complete(InputSet given, const Sizes& sizes, int sample) const;
  /// The same inputs in another style, but for those with a range of the user's. Nothing if that changes none.
  std::optional<InputSet> restyle(InputSet inputs, Style style) const;
  /// The same inputs at and beside the values that the graph compares them with, but for those with a range of the
  /// user's. Nothing once the rounds before have tried them all.
  std::optional<InputSet> at_thresholds(InputSet inputs, int round) const;

 private:
  /// Replaces each tensor for which `change(position, tensor, domain)` gives one. Nothing if that is none.
  template <class Change>
  std::optional<InputSet> changed(InputSet inputs, std::string_view words, const Change& change) const;
  Domain domain_for(std::size_t input, const std::vector<Shape>& shapes, PartialEvaluator& known,
                    const Sizes& sizes) const;

  const Graph& graph_;
  Settings settings_;
  std::uint64_t seed_;
  std::vector<std::vector<Use>> uses_;
  /// By input, its last normal values and their seed. They are slow to draw, and many variants ask for the same ones.
  mutable std::map<std::size_t, std::pair<std::uint64_t, Tensor>> last_normal_;
};

}  // namespace nodediff::inputs
