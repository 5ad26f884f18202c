#pragma once

#include "engine/trial/copy/copy.h"
#include "engine/trial/ledger.h"

namespace nodediff {

/// The `cause` of a loss that is a finding's error, and so none that rounding made.
inline constexpr std::string_view kFaultCause = "fault";

/// Measures on the reference what each of a copy's losses does to the outputs, and why. Sorts them, worst first, and
/// gives the advice. It makes so many passes from a stretch to the outputs, or else what about a second affords.
std::vector<Remark> rank_losses(const Context& context, const Copy& copy, Ledger& ledger,
                                std::optional<int> passes = {});

/// Sorts losses that have their effects, worst first, and adds those up for each one's `restored`.
void sort_by_effect(std::vector<StretchLoss>& losses);

}  // namespace nodediff
