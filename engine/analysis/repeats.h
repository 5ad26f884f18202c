#pragma once

#include "engine/analysis/windows.h"

namespace nodediff {

/// Equal for edges that an optimiser cannot tell apart.
using Fingerprint = std::function<std::uint64_t(ValueId edge)>;

/// By band: whether every pattern that it is there for, with its attributes and operands, lies in an earlier band too.
std::vector<bool> repeating_bands(const Structure& structure, const std::vector<Members>& bands,
                                  const Fingerprint& fingerprint);

/// The other places where nodes with the same operators and attributes are wired as these are, in graph order. Where
/// these do not hang together, each place of their largest part gets the nearest places of the others, on the same side
/// of it, that hold no `excluded` node.
std::vector<Members> sites_like(const Structure& structure, const Members& pattern, const std::vector<char>& excluded);

}  // namespace nodediff
