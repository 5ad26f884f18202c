#pragma once

#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

// The specification does not say how NaN ranks. So where an operator chooses among elements by their size, each result
// that a NaN competed for is left open.

namespace nodediff::cpu {

/// For a finished output that is NaN just where a NaN competed. The same elements of `others` are left open too.
void leave_nan_open(Call& call, std::initializer_list<std::size_t> others = {});

/// For finished outputs whose rows, `results`, are each chosen from one of the `rows` of input 0.
void leave_rows_with_nan_open(Call& call, const Rows& rows, const Rows& results,
                              std::initializer_list<std::size_t> outputs);

/// For an operator whose shapes would be open too. Throws Unsupported if a budget is wanted and any input holds a NaN.
void refuse_to_rank_nan(const Call& call);

}  // namespace nodediff::cpu
