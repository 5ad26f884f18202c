#pragma once

#include <string>

#include "nodediff/dtype.h"

namespace nodediff::onnx_io {

/// A serialised model with no input, whose output "empty" is an empty sequence of this type.
std::string empty_sequence_model(DType dtype);

}  // namespace nodediff::onnx_io
