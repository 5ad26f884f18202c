#pragma once

#include "engine/trial/copy/copy.h"

namespace nodediff {

/// Measures on the reference what each of a copy's losses does to the outputs, and why. Sorts them, worst first, and
/// gives the advice. It makes so many passes from a stretch to the outputs, or else what about a second affords.
std::vector<Remark> rank_losses(const Context& context, const Copy& copy, std::vector<StretchLoss>& losses,
                                std::optional<int> passes = {});

/// Sorts losses that have their effects, worst first, and adds those up for each one's `restored`.
void sort_by_effect(std::vector<StretchLoss>& losses);

}  // namespace nodediff
