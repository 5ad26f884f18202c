#pragma once

#include <vector>

#include "engine/ir/elements.h"
#include "executors/cudnn/handles.h"
#include "nodediff/error.h"

namespace nodediff::cudnn {

/// The memory that a cuDNN call is given, as its descriptor says to read it.
struct Elements {
  Shape shape;
  Tensor memory;
  std::vector<double> values;

  Elements(cudnnDataType_t type, const Shape& extents, const Shape& strides, const void* data)
      : shape(extents),
        memory(Tensor::borrow(type == CUDNN_DATA_FLOAT  ? DType::Float32
                              : type == CUDNN_DATA_HALF ? DType::Float16
                                                        : DType::BFloat16,
                              extents, data)),
        values(memory.to_reals()) {
    if (strides != dense_strides(extents)) throw Error("the stand-in takes dense tensors only");
  }

  std::int64_t size() const { return memory.size(); }

  /// -1 outside the tensor.
  std::int64_t index_of(const Shape& position) const {
    std::int64_t index = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (position[axis] < 0 || position[axis] >= shape[axis]) return -1;
      index = index * shape[axis] + position[axis];
    }
    return index;
  }

  /// alpha result + beta before, where a beta of 0 reads nothing.
  void blend(double alpha, std::vector<double> result, double beta) const {
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = alpha * result[i] + (beta == 0 ? 0 : beta * values[i]);
    write_reals(memory, 0, result);
  }
};

}  // namespace nodediff::cudnn
