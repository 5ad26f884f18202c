#pragma once

#include <map>

#include "engine/pairing/by_name.h"
#include "engine/trial/copy/loss.h"
#include "engine/trial/trial.h"

namespace nodediff {

/// A converted copy of the graph, run by a live executor. It can be asked only about stretches between paired tensors.
class Copy final : public LiveSource {
 public:
  /// Throws Error unless the two graphs can be paired.
  Copy(Executor& executor, const Graph& original, const Graph& converted, const CheckSettings& settings);

  Subgraph cut(const Structure& wiring, const Members& members, const std::vector<char>& bypassed,
               Quantisers quantisers) const override;
  Subgraph whole(const Graph& graph) const override;
  std::shared_ptr<Question> ask(const Context& context, Subgraph subgraph) const override;
  Values as_outputs(const Evidence& evidence, const Values& answer) const override {
    return read(evidence, answer).values;
  }
  std::unique_ptr<Source> inside(NodeId owner, const Graph& body, const CheckSettings& settings) const override;
  bool shows_each_node() const override { return false; }
  /// Pairs that turn out to mean something else are dropped.
  std::size_t plan_stretches(const Context& context, SampleLedger& ledger) override;
  Stretch run_stretch(const Context& context, std::size_t number) override;

  /// The type that the copy gives a pair: as it was seen, or else as declared.
  DType type_of_pair(ValueId pair) const;
  /// Whether an inner pair that the stretch reads is too large for its type in the copy; gives that type.
  std::optional<DType> overflowing_input(const Context& context, const Window& stretch) const;

  /// How an answer compares with the reference, as a whole.
  struct ComparedAnswer {
    /// One per output of the original's window, in the original's types.
    Values values;
    Distance distance;
    /// An inner tensor has another layout or encoding, or holds a mask that was saturated.
    bool incomparable = false;
  };
  ComparedAnswer read(const Evidence& evidence, const Values& actual) const;

  const Graph& original;
  const Graph& converted;
  /// The converted graph's.
  Structure structure;
  Pairing pairing;
  /// Whether a quantised stretch fails for a loss that is explained but large. The inputs that nodediff adds are unlike
  /// any that it was made for.
  bool limits_loss = true;

 private:
  class PairCheck;
  /// The settled trial of one stretch.
  struct TriedStretch {
    Subgraph subgraph;
    Trial trial;
    Distance distance;
    bool incomparable = false;

    bool is_suspect() const { return trial.finding() || distance.relative > kSuspiciousLoss; }
  };

  /// Makes a finding of a stretch that is invalid, or that the executor takes only in the original, and says where an
  /// output changed its shape or a size was folded wrongly.
  void blame_conversion(const Context& context, const Subgraph& subgraph, Stretch& stretch);
  bool is_refused_for_its_conversion(const Context& context, const Subgraph& subgraph);

  std::map<ValueId, DType> seen_types_;
  std::vector<TriedStretch> stretches_;
  std::optional<bool> file_refused_;
};

/// The copy's side of some evidence, with what the reference makes of it.
struct CopyContext {
  CopyContext(const Copy& copy, const Evidence& evidence, const Context& original);

  Reference reference;
  Context context;
};

}  // namespace nodediff
