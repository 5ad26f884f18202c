#pragma once

#include "engine/evaluate/oracle.h"

namespace nodediff::cpu {

/// The type that values of a declared type are stored in.
DType storage_of(DType declared, const Rounding& rounding);
/// The value, dense and stored as `storage_of` says.
Value carry(const Value& value, const Rounding& rounding);

/// These throw Error for invalid inputs and Unsupported for what the reference lacks. `node` is null for a part of
/// a composite.
Expected evaluate(const Op& op, std::span<const Value> inputs, std::size_t output_count, const Rounding& rounding,
                  const Node* node);
/// Takes the window's inputs, and its constants unless they are the graph's. Gives its outputs. An error names its
/// node.
Values evaluate(const Window& window, std::span<const Value> inputs, std::span<const Value> constants,
                const Rounding& rounding, bool as_parts = false);

bool has_kernel(std::string_view op_name);

}  // namespace nodediff::cpu
