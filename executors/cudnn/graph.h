#pragma once

#include <vector>

#include "executors/cudnn/handles.h"
#include "nodediff/tensor.h"

namespace nodediff::cudnn {

/// Of a convolution with two or three spatial axes. The shapes of its tensors imply the number of groups.
struct Geometry {
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;

  auto operator<=>(const Geometry&) const = default;
};

/// An operation graph as plain values, so that plans can be looked up by it.
struct OperationGraph {
  using Id = std::int64_t;

  struct Port {
    /// A run is given device memory, or the address of a float on the host. A virtual tensor has neither.
    enum class Place { Device, Host, Virtual };
    Place place = Place::Virtual;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    Shape shape;
    Shape strides;

    auto operator<=>(const Port&) const = default;
  };

  struct Operation {
    /// The convolutions take their data, then their weights. A data gradient is a transposed convolution.
    enum class Kind { Convolution, DataGradient, Pointwise, Reduction, MatMul };
    Kind kind = Kind::Pointwise;
    std::vector<Id> inputs;
    Id output = 0;
    cudnnPointwiseMode_t function = CUDNN_POINTWISE_IDENTITY;
    /// Of CUDNN_POINTWISE_GEN_INDEX.
    std::int64_t axis = 0;
    cudnnReduceTensorOp_t reduction = CUDNN_REDUCE_TENSOR_ADD;
    Geometry geometry;
    /// A convolution adds to what its output already holds.
    bool accumulates = false;

    auto operator<=>(const Operation&) const = default;
  };

  std::vector<Port> ports;
  std::vector<Operation> operations;

  Id add(Port port) {
    ports.push_back(std::move(port));
    return std::ssize(ports) - 1;
  }

  /// Gives the operation a new virtual output, of float32.
  Id add(Operation operation, const Shape& shape, const Shape& strides) {
    operation.output = add({.shape = shape, .strides = strides});
    return operations.emplace_back(std::move(operation)).output;
  }

  /// The output is shaped as the first input.
  Id map(cudnnPointwiseMode_t function, const std::vector<Id>& inputs) {
    const Port first = ports[inputs[0]];
    return add({.inputs = inputs, .function = function}, first.shape, first.strides);
  }

  /// Makes the latest output the result of the graph.
  void finish(DType dtype) {
    ports.back().place = Port::Place::Device;
    ports.back().type = data_type(dtype);
  }

  auto operator<=>(const OperationGraph&) const = default;
};

}  // namespace nodediff::cudnn
