// The stand-in for cuDNN's graph API: each operation in turn, as cuDNN's reference describes it.

#include <algorithm>
#include <cmath>

#include "tests/executors/cudnn/stand_in.h"

namespace nodediff::cudnn {
namespace {

using Attribute = cudnnBackendAttributeName_t;

/// The tensors of one execution. The virtual ones are its own.
class Memory {
 public:
  explicit Memory(const Record& pack) : pack_(pack) {}

  Elements read(const Record& tensor) {
    const Shape& shape = tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS);
    return {static_cast<cudnnDataType_t>(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)), shape,
            tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES), address_of(tensor, element_count(shape))};
  }

 private:
  void* address_of(const Record& tensor, std::int64_t size) {
    const std::int64_t id = tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    if (tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) return virtual_.try_emplace(id, size).first->second.data();
    const Shape& ids = pack_.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const std::int64_t address =
        pack_.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(std::ranges::find(ids, id) - ids.begin());
    if (address % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0) throw Error("a tensor is misaligned");
    return reinterpret_cast<void*>(address);
  }

  const Record& pack_;
  std::map<std::int64_t, std::vector<float>> virtual_;
};

/// The element of `x` that serves this position of a tensor in which each of its extents may be repeated.
std::int64_t serving(const Elements& x, const Shape& position, const Shape& shape) {
  std::int64_t index = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    index = index * x.shape[axis] + position[axis] * x.shape[axis] / shape[axis];
  return index;
}

void convolve(const Record& operation, Memory& memory, double gain, double beta_gain) {
  const bool forward = operation.parts.contains(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
  const auto part = [&](Attribute a, Attribute b) -> const Record& { return operation.part(forward ? a : b); };
  const auto number = [&](Attribute a, Attribute b) { return operation.numbers.at(forward ? a : b)[0]; };
  Elements x =
      memory.read(part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX));
  Elements w =
      memory.read(part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W));
  Elements y =
      memory.read(part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY));
  const auto& geometry =
      part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC)
          .numbers;
  if (geometry.at(CUDNN_ATTR_CONVOLUTION_CONV_MODE)[0] != CUDNN_CROSS_CORRELATION)
    throw Error("the kernel would be flipped");
  const Shape& strides = geometry.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Shape& dilations = geometry.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const Shape& pads = geometry.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);

  const std::int64_t filters_per_group = y.shape[1] / (x.shape[1] / w.shape[1]);
  const std::int64_t filter_size = w.size() / w.shape[0];
  std::vector<Shape> taps;
  for (std::int64_t k = 0; k < filter_size; ++k) taps.push_back(unravel(k, w.shape));
  std::vector<double> sums(forward ? y.size() : x.size());
  for (std::int64_t j = 0; j < y.size(); ++j) {
    const Shape out = unravel(j, y.shape);
    Shape in = out;
    for (std::int64_t k = 0; k < filter_size; ++k) {
      in[1] = out[1] / filters_per_group * w.shape[1] + taps[k][1];
      for (std::size_t a = 2; a < in.size(); ++a)
        in[a] = out[a] * strides[a - 2] + taps[k][a] * dilations[a - 2] - pads[a - 2];
      const std::int64_t i = x.index_of(in);
      if (i >= 0) sums[forward ? j : i] += w.values[out[1] * filter_size + k] * (forward ? x.values[i] : y.values[j]);
    }
  }
  (forward ? y : x)
      .mixture(gain * number(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA),
               sums,
               beta_gain * number(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA));
}

double evaluate(std::int64_t mode, double x, double b, double t) {
  // clang-format off
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_RELU_FWD: return x < 0 ? 0 : x;
    case CUDNN_POINTWISE_SIGMOID_FWD: return 1 / (1 + std::exp(-x));
    case CUDNN_POINTWISE_TANH_FWD: return std::tanh(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: throw Error("the stand-in lacks a pointwise mode");
  }
  // clang-format on
}

void map(const Record& operation, Memory& memory) {
  const Record& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const std::int64_t mode = function.number(CUDNN_ATTR_POINTWISE_MODE);
  const auto operand = [&](Attribute name) {
    return memory.read(operation.part(operation.parts.contains(name) ? name : CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
  };
  const Elements x = operand(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  const Elements b = operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  const Elements t = operand(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
  const Elements y = operand(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  std::vector<double> result(y.size());
  for (std::int64_t i = 0; i < y.size(); ++i) {
    const Shape at = unravel(i, y.shape);
    result[i] = mode == CUDNN_POINTWISE_GEN_INDEX
                    ? static_cast<double>(at[function.number(CUDNN_ATTR_POINTWISE_AXIS)])
                    : evaluate(mode, x.values[i], b.values[serving(b, at, y.shape)], t.values[i]);
  }
  y.mixture(1, result, 0);
}

void reduce(const Record& operation, Memory& memory) {
  const bool adds = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).number(CUDNN_ATTR_REDUCTION_OPERATOR) ==
                    CUDNN_REDUCE_TENSOR_ADD;
  const Elements x = memory.read(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
  const Elements y = memory.read(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC));
  std::vector<double> result(y.size(), adds ? 0 : -HUGE_VAL);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    double& total = result[serving(y, unravel(i, x.shape), x.shape)];
    total = adds ? total + x.values[i] : std::max(total, x.values[i]);
  }
  y.mixture(1, result, 0);
}

/// Of rank 4. A head of B may serve several neighbours in A.
void multiply(const Record& operation, Memory& memory) {
  const Elements a = memory.read(operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
  const Elements b = memory.read(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
  const Elements c = memory.read(operation.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
  const std::int64_t depth = a.shape[3];
  std::vector<double> result(c.size());
  for (std::int64_t i = 0; i < c.size(); ++i) {
    const Shape at = unravel(i, c.shape);
    const std::int64_t column = b.index_of({at[0], at[1] * b.shape[1] / c.shape[1], 0, at[3]});
    for (std::int64_t k = 0; k < depth; ++k)
      result[i] += a.values[i / c.shape[3] * depth + k] * b.values[column + k * b.shape[3]];
  }
  c.mixture(1, result, 0);
}

}  // namespace

void execute_graph(const Record& graph, const Record& pack, double gain, double beta_gain) {
  Memory memory(pack);
  for (const auto& operation : graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    if (operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      map(*operation, memory);
    } else if (operation->type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
      reduce(*operation, memory);
    } else if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
      multiply(*operation, memory);
    } else {
      convolve(*operation, memory, gain, beta_gain);
    }
  }
}

}  // namespace nodediff::cudnn
