#pragma once

#include "executors/cuda/executor.h"
#include "executors/cudnn/layout.h"
#include "executors/cudnn/planner.h"

// Each routine runs some operators with cuDNN. It returns false, with nothing done, for any other, and for attributes,
// types or sizes that cuDNN cannot express. It throws Unsupported if cuDNN refuses.

namespace nodediff::cudnn {

/// Conv and ConvTranspose.
bool convolve(Planner& planner, const Layout& layout, const Op& op, cuda::Call& call);
/// A Conv with its residual and Relu, as one graph.
bool convolve_fused(Planner& planner, const Layout& layout, const Op& op, cuda::Call& call);
/// The core of the attention operators, as the graph that cuDNN has its flash attention for.
bool attend(Planner& planner, const Op& op, cuda::Call& call);
/// Pooling, normalisation, softmax, activations and reductions.
bool run_layer(cudnnHandle_t handle, const Layout& layout, const Op& op, cuda::Call& call);

/// Joins each Conv with an Add and a Relu that alone read its result.
void fuse_convolutions(const Window& window, std::vector<cuda::Unit>& units);

}  // namespace nodediff::cudnn
