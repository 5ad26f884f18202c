#pragma once

#include "engine/trial/sample_ledger.h"

namespace nodediff {

/// What becomes of nodes that are known to err, but still give values.
enum class KnownFaults {
  /// They are bypassed, so that windows are judged at full resolution.
  LeftOut,
  /// They stay, so that the fusions around them do too. A window may then err as they make it do node by node.
  Kept,
};

/// One way of putting windows to one candidate.
struct WindowSearch {
  Context context;
  const Candidate& candidate;
  KnownFaults known_faults = KnownFaults::LeftOut;

  /// By node.
  const std::vector<char>& excluded() const;
  Subgraph cut(const Members& members, Quantisers quantisers) const;
  Trial run(Subgraph subgraph, Effort effort) const;
};

}  // namespace nodediff
