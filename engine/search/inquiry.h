#pragma once

#include "engine/trial/ledger.h"

namespace nodediff {

/// What becomes of nodes that are known to err, but still give values.
enum class Erring {
  /// They are healed, so that windows are judged at full resolution.
  LeftOut,
  /// They stay, so that the fusions around them do too. A window may then err as they make it do node by node.
  Kept,
};

/// One way of putting windows to one candidate.
struct Inquiry {
  Scene scene;
  const Candidate& candidate;
  Erring erring = Erring::LeftOut;

  /// By node.
  const std::vector<char>& excluded() const;
  Excerpt cut(const Members& members, Quantisers quantisers) const;
  Trial run(Excerpt excerpt, Effort effort) const;
};

}  // namespace nodediff
