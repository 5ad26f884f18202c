#pragma once

#include <optional>

#include "engine/ir/ops/random.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {

/// Nothing for a Dropout that the model fixes to inference or to a ratio of 0.
std::optional<op::TrainingDropout> read_training_dropout(NodeReader& node);

}  // namespace nodediff::onnx_io
