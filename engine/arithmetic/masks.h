#pragma once

#include "nodediff/tensor.h"

// A mask adds a huge number to some elements. They say nothing about the size of the others, or of their errors.

namespace nodediff {

/// Masks add -1e9, or the lowest float32.
inline constexpr double kLargestSentinel = -1e8;

/// The magnitude from which elements of a dense tensor stand far apart above the rest; infinite where none do.
double mask_level(const Tensor& tensor);

/// `typical` of the elements below that level.
double typical_unmasked(const Tensor& tensor);

/// How far the unmasked elements of `right` typically moved. Behind a choice a few move by a whole step, which a median
/// would not see, so there it is the RMS. Raises the deviations of the masked ones to what is typical of their own.
double typical_movement(const Tensor& deviations, const Tensor& right, bool after_choice);

}  // namespace nodediff
