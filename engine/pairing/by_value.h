#pragma once

#include <map>

#include "engine/analysis/structure.h"
#include "engine/evaluate/oracle.h"
#include "engine/pairing/similarity.h"

// Pairing by value: which tensor of a graph each observation stands for. It serves converted copies, dumps and PyTorch
// alike, and judges nothing. docs/dumps.md has the method.

namespace nodediff {

/// What is known of the observations but for their values.
struct PairingPriors {
  /// By edge, what its name or position suggests. It stands unless values contradict it.
  std::map<ValueId, int> hints;
  /// Those that are the graph's inputs, by edge.
  std::map<ValueId, int> inputs;
  /// If there are any, an output of the graph that has a hint is one of these, whatever it holds.
  std::vector<int> results;
  /// An observation that follows from the right ones may have another shape than its tensor.
  bool shapes_may_differ = false;
  /// The separation that rounding may cause within a few nodes.
  double tolerance = 0;
  /// A node that only moves data has an observation of its own, if it has any.
  bool each_saved_apart = false;
  /// Once this is true, the search ends with the pairs that it has.
  std::function<bool()> stopped;

  bool is_stopped() const { return stopped && stopped(); }
};

/// That tolerance, for arithmetic of so many significant bits.
double rounding_tolerance(int precision);
/// The same for the narrowest real type that the graph or the arithmetic uses.
double rounding_tolerance_in(const Graph& graph, const Arithmetic& arithmetic);

struct Matches {
  /// By edge. An observation may stand for several.
  std::map<ValueId, Similarity> pairs;
  /// By paired edge: the type of its value, unless the reference gave it none.
  std::map<ValueId, DType> types;
  /// By observation: it is paired, or is equal to one that is.
  std::vector<char> placed;
};

Matches pair_by_value(const Structure& structure, const Values& inputs, const Oracle& oracle,
                      const Observations& observed, const PairingPriors& priors);

/// How well what the first nodes make of these inputs fits the observations, but for those `ignored`. More is better.
double fit_of_inputs(const Structure& structure, const Values& inputs, const Oracle& oracle,
                     const Observations& observed, const std::vector<int>& ignored);

}  // namespace nodediff
