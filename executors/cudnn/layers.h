#pragma once

#include "executors/cuda/call.h"
#include "executors/cudnn/handles.h"

namespace nodediff::cudnn {

/// Runs pooling, normalisation, softmax, an activation or a reduction with cuDNN. False, with nothing done, for any
/// other node, and for attributes, types or sizes that cuDNN's routine cannot express.
bool run_layer(cudnnHandle_t handle, const Op& op, cuda::Call& call);

}  // namespace nodediff::cudnn
