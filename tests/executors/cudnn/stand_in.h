#pragma once

#include <map>
#include <vector>

#include "engine/ir/elements.h"
#include "executors/cudnn/handles.h"
#include "nodediff/error.h"

namespace nodediff::cudnn {

/// The memory that a cuDNN call is given, as its descriptor says to read it.
struct Elements {
  Shape shape;
  Shape strides;
  /// As it lies.
  Tensor memory;
  /// In row-major order.
  std::vector<double> values;

  Elements(cudnnDataType_t type, const Shape& extents, const Shape& steps, const void* data)
      : shape(extents),
        strides(steps),
        memory(Tensor::borrow(type == CUDNN_DATA_HALF       ? DType::Float16
                              : type == CUDNN_DATA_BFLOAT16 ? DType::BFloat16
                                                            : DType::Float32,
                              extents, data)),
        values(Tensor(memory.dtype(), extents, steps, 0, memory.storage()).to_reals()) {}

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
  void mixture(double alpha, const std::vector<double>& result, double beta) const {
    std::vector<double> stored(result.size());
    for (std::int64_t i = 0; i < size(); ++i) {
      std::int64_t offset = 0;
      for (std::int64_t axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[axis--])
        offset += rest % shape[axis] * strides[axis];
      stored[offset] = alpha * result[i] + (beta == 0 ? 0 : beta * values[i]);
    }
    write_reals(memory, 0, stored);
  }
};

/// What was set on a descriptor of the graph API. It outlives the descriptor, as cuDNN's own copy does.
struct Record {
  cudnnBackendDescriptorType_t type{};
  std::map<cudnnBackendAttributeName_t, Shape> numbers;
  std::map<cudnnBackendAttributeName_t, std::vector<std::shared_ptr<Record>>> parts;

  std::int64_t number(cudnnBackendAttributeName_t name) const { return numbers.at(name).at(0); }
  const Record& part(cudnnBackendAttributeName_t name) const { return *parts.at(name).at(0); }
};

/// Runs an operation graph on the memory that a variant pack names, and multiplies its convolutions by `gain`, and
/// their betas by `beta_gain`.
void execute_graph(const Record& graph, const Record& pack, double gain, double beta_gain);

}  // namespace nodediff::cudnn
