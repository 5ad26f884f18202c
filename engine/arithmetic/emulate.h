#pragma once

#include "engine/arithmetic/formulas.h"

// One node, evaluated under an arithmetic.

namespace nodediff {

bool is_real_tensor(const Value& value);
/// A fresh copy that is at least float32.
Tensor wide_copy(const Tensor& tensor);
/// The same with other values.
Tensor wide_like(const Tensor& like, const Shape& shape, const std::vector<double>& values);
/// It is fixed, and so small that it may be a size, a scale or an exponent, whose noise would change the graph's
/// meaning.
bool is_parameter(const Context& context, ValueId edge, const Tensor& value);
bool reads_parameter(const Site& site, std::size_t input);

/// Whether the site's arithmetic rounds this operand to its format.
bool rounds_operand(const Site& site, std::size_t input, const Value& operand);

/// Evaluates the node, with all of its arithmetic but the rounding of its operands and of its result to a format.
Result<Expected> emulate(const Site& site, Values inputs, Rounding rounding);

/// With those roundings too, on the reference's inputs. `given` is the candidate's first result, if there is one.
Result<Expected> emulate_alone(const Site& site, const Tensor& given);

/// `actual`, with the right value wherever the arithmetic may put another in its place: float16's lowest for a mask,
/// and zero for a result that is flushed.
Tensor without_substitutes(const Tensor& right, const Tensor& actual, const Arithmetic& permitted,
                           const NodeArithmetic& arithmetic);

}  // namespace nodediff
