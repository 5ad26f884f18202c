#pragma once

#include <algorithm>

#include "executors/cuda/ops/steps.h"

namespace nodediff::cudnn {

/// How tensors lie in memory for cuDNN. Between nodes they are always row-major, as in the model.
struct Layout {
  bool channels_last = false;

  Shape strides(Shape shape) const {
    if (!channels_last) return dense_strides(shape);
    std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    Shape strides = dense_strides(shape);
    std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
    return strides;
  }

  /// The elements of a device tensor in this layout, until the node ends.
  void* arranged(cuda::Call& call, const Tensor& x) const {
    return (channels_last ? cuda::Steps(call).channels_last(x) : x).bytes();
  }
  void* input(cuda::Call& call, std::size_t index) const { return arranged(call, call.on_device(index)); }

  /// Memory for a result, which `give` then makes output 0.
  Tensor temporary(cuda::Call& call, TensorType type) const {
    if (channels_last) std::rotate(type.shape.begin() + 1, type.shape.begin() + 2, type.shape.end());
    return call.temporary(type.dtype, type.shape);
  }
  Tensor output(cuda::Call& call) const {
    if (channels_last) return temporary(call, {call.output_dtype(), call.output_shape()});
    call.output();
    return call.outputs()[0];
  }
  void give(cuda::Call& call, const Tensor& y) const {
    call.give(0, channels_last ? cuda::Steps(call).channels_first(y) : y);
  }

  /// From each element of such an output to its channel, and to itself.
  cuda::Walk channel_walk(const cuda::Call& call) const {
    const cuda::Index channels = call.output_shape()[1];
    return channels_last ? cuda::make_walk({call.output_size() / channels, channels}, {0, 1}, {channels, 1})
                         : cuda::channel_walk(call);
  }
};

}  // namespace nodediff::cudnn
