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
  /// What a window is cut from: its nodes, without the constant-only ones that come along with them.
  Members members_of(const Window& window) const;
  bool holds_excluded(const Window& window) const;
  Trial run(Subgraph subgraph, Effort effort) const;

  /// How many windows may run side by side; 1 if none do.
  std::size_t pack_width() const;
  Pack pack(std::span<const Subgraph> subgraphs) const;
  /// Runs any number in packs, and visits the trials that those give, in order. The others are left to be run alone.
  void run_packed(std::span<const Subgraph> subgraphs, Effort effort,
                  const std::function<void(std::size_t position, Trial)>& visit) const;
};

}  // namespace nodediff
