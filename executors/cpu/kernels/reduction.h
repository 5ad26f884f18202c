#pragma once

#include "engine/ir/ops/reduction.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {

/// Fills output 0 with one value per row of input 0, which is real.
void reduce_rows(op::Reduce::Kind kind, const Rows& rows, Call& call);

/// Fills output 0 with the p-norms of the elements that `elements` lists as terms, at most `count` each.
void norms(Call& call, double p, std::int64_t count, Terms elements);

/// The elements of each row of a tensor as terms.
Terms row_terms(const Rows& rows, const Tensor& tensor);

}  // namespace nodediff::cpu
