#pragma once

#include <cstdint>
#include <vector>

#include "nodediff/op.h"

// What many shape rules need. Each throws Error for invalid input.

namespace nodediff {

/// An axis in [-rank, rank), counted from the front.
std::int64_t resolve_axis(std::int64_t axis, std::int64_t rank);
/// The same for several axes, which must differ. Their order is kept.
std::vector<std::int64_t> resolve_axes(std::vector<std::int64_t> axes, std::int64_t rank);

/// The shape that both broadcast to, by numpy's rules.
Shape broadcast(const Shape& a, const Shape& b);
void require_broadcasts_to(const Shape& from, const Shape& to);

/// The product of the extents of axes [begin, end).
std::int64_t extent_of(const Shape& shape, std::int64_t begin, std::int64_t end);

/// Inputs [begin, end) that are present have one element type.
void require_same_type(const Operands& in, std::size_t begin, std::size_t end);
void require_rank(const Operands& in, std::size_t input, std::int64_t least, std::int64_t most = kMaxRank);

}  // namespace nodediff
