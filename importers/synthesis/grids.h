#pragma once

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {

/// The scale and zero point of a quantised tensor.
struct Grid {
  Term scale;
  Term zero;
};

/// Random codes of an integer type. Those of 8 bits stay within 7, since processors without VNNI saturate the sum of
/// two products.
Tensor codes(Dice& dice, DType dtype, const Shape& shape);
/// Near this scale, or at times a power of two, which puts values on ties.
Tensor scales(Dice& dice, DType dtype, const Shape& shape, double scale);
Grid grid_of(Draw& d, DType dtype, double scale, const Shape& shape = {});

}  // namespace nodediff::synthesis
