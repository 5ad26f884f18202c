#pragma once

#include <map>

#include "engine/pairing/by_name.h"
#include "engine/trial/loss.h"
#include "engine/trial/source.h"

namespace nodediff {

/// A converted copy of the graph, run by a live executor. It can be asked only about stretches between paired tensors.
class Copy final : public Source {
 public:
  /// Throws Error unless the two graphs can be paired.
  Copy(Executor& executor, const Graph& original, const Graph& converted, const CheckSettings& settings);

  Subgraph cut(const Structure& wiring, const Members& members, const std::vector<char>& bypassed,
               Quantisers quantisers) const override;
  Subgraph whole(const Graph& graph) const override;
  std::shared_ptr<Question> ask(const Context& context, Subgraph subgraph) const override;
  std::unique_ptr<Source> inside(NodeId owner, const Graph& body, const CheckSettings& settings) const override;

  /// The type that the copy gives a pair: as it was seen, or else as declared.
  DType type_of_pair(ValueId pair) const;
  /// Whether an inner pair that the stretch reads is too large for its type in the copy; gives that type.
  std::optional<DType> overflowing_input(const Context& context, const Window& stretch) const;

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
struct CopyContext {
  CopyContext(const Copy& copy, const Evidence& evidence, const Context& original);

  Reference reference;
  Context context;
};

}  // namespace nodediff
