#pragma once

#include <map>

#include "engine/analysis/pairing.h"
#include "engine/trial/loss.h"
#include "engine/trial/subject.h"

namespace nodediff {

/// A converted copy of the graph, run by a live executor. It can be asked only about stretches between paired tensors.
class Copy final : public Subject {
 public:
  /// Throws Error unless the two graphs can be paired.
  Copy(Executor& executor, const Graph& original, const Graph& converted, const CheckSettings& settings);

  Excerpt cut(const Structure& wiring, const Members& members, const std::vector<char>& healed,
              Quantisers quantisers) const override;
  Excerpt whole(const Graph& graph) const override;
  std::shared_ptr<Question> ask(const Scene& scene, Excerpt excerpt) const override;
  std::unique_ptr<Subject> inside(NodeId owner, const Graph& body, const CheckSettings& settings) const override;

  /// The type that the copy gives a pair: as it was seen, or else as declared.
  DType type_of_pair(ValueId pair) const;
  /// Whether an inner pair that the stretch reads is too large for its type in the copy; gives that type.
  std::optional<DType> overflowing_input(const Scene& scene, const Window& stretch) const;

  /// How an answer compares with the reference, as a whole.
  struct Reading {
    /// One per output of the original's window, in the original's types.
    Values values;
    Distance distance;
    /// An inner tensor has another layout or encoding, or holds a mask that was saturated.
    bool incomparable = false;
  };
  Reading read(const Evidence& evidence, const Values& actual) const;

  const Graph& original;
  const Graph& converted;
  /// The converted graph's.
  Structure structure;
  Pairing pairing;
  std::map<ValueId, DType> seen_types;
};

/// The copy's side of some evidence, with what the reference makes of it.
struct CopyScene {
  CopyScene(const Copy& copy, const Evidence& evidence, const Scene& original);

  Reference reference;
  Scene scene;
};

}  // namespace nodediff
