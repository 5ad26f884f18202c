#pragma once

#include <string>
#include <vector>

#include "engine/trial/copy/copy.h"

namespace nodediff {

/// Whether names pair so few of the copy's tensors that its stretches are longer than they need be.
bool names_pair_little(const Copy& copy);

/// Pairs the copy's inner tensors by value, with the pairs that it has as hints. Gives the names, in the original, of
/// the tensors that have another pair now, and of those that have none any more.
struct PairChanges {
  std::vector<std::string> paired;
  std::vector<std::string> parted;
};
PairChanges pair_copy_by_value(const Context& context, Copy& copy);

}  // namespace nodediff
