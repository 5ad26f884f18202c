#include "engine/ir/ops/linear.h"

#include <algorithm>
#include <limits>
#include <map>

#include "engine/ir/ops/algebra.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/arguments.h"

namespace nodediff::cuda {
namespace {

/// The most elements that a convolution unfolds at a time, unless one window is larger.
constexpr Index kMostUnfolded = Index{1} << 22;

/// A batch of row-major matrices.
struct Matrices {
  Ref first;
  /// Between rows as they are stored.
  Index row_stride = 0;
  Index batch_stride = 0;
  bool transposed = false;
};

struct Extents {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  Index batch = 1;
};

int blas_int(Index value) {
  if (value > std::numeric_limits<int>::max()) unsupported("an extent of {} is too large for cuBLAS", value);
  return static_cast<int>(value);
}

BlasGemm::Matrix blas_matrix(const Matrices& m) {
  return {m.first.data, m.first.dtype, m.transposed, blas_int(m.row_stride), m.batch_stride};
}

/// C = A B. To a column-major BLAS each matrix looks transposed, so it is asked for C' = B' A'. Integer matrices
/// are not transposed.
void multiply(Call& call, const Extents& extents, const Matrices& a, const Matrices& b, const Matrices& c) {
  const Index count = extents.batch * extents.rows * extents.columns;
  // A BLAS need not write sums of no terms. No caller splits those, so C is dense.
  if (extents.depth == 0 || count == 0) return call.backend().fill(c.first.data, 0, count * c.first.width);
  if (!c.first.is_float()) {
    const Walk walk = make_walk({extents.batch, extents.rows, extents.columns}, {a.batch_stride, a.row_stride, 0},
                                {b.batch_stride, 0, 1}, {c.batch_stride, c.row_stride, 1});
    return call.launch(count, IntegerProduct{.a = a.first,
                                             .b = b.first,
                                             .y = c.first,
                                             .walk = walk,
                                             .depth = extents.depth,
                                             .a_step = 1,
                                             .b_step = b.row_stride,
                                             .strided = true});
  }
  call.note(call.backend().blas_name());
  call.backend().gemm({.m = blas_int(extents.columns),
                       .n = blas_int(extents.rows),
                       .k = blas_int(extents.depth),
                       .a = blas_matrix(b),
                       .b = blas_matrix(a),
                       .c = blas_matrix(c),
                       .batch = blas_int(extents.batch),
                       .tensor_cores = call.tensor_cores()});
}

void matmul(const op::MatMul& /*op*/, Call& call) {
  Shape a_shape = call.shape(0);
  Shape b_shape = call.shape(1);
  if (a_shape.size() == 1) a_shape.insert(a_shape.begin(), 1);
  if (b_shape.size() == 1) b_shape.push_back(1);
  const Index rows = a_shape[a_shape.size() - 2];
  const Index depth = a_shape.back();
  const Index columns = b_shape.back();
  const Ref a = number_input(call, 0);
  const Ref b = number_input(call, 1);
  const Ref y = call.output();

  Shape batch = broadcast({a_shape.begin(), a_shape.end() - 2}, {b_shape.begin(), b_shape.end() - 2});
  Shape full = batch;
  full.insert(full.end(), {rows, columns});
  const Shape a_strides = broadcast_strides(a_shape, full);
  const Shape b_strides = broadcast_strides(b_shape, full);
  const Index count = element_count(batch);
  if (call.tensor(1).size() == depth * columns) {
    return multiply(call, {count * rows, columns, depth}, {a, depth}, {b, columns}, {y, columns});
  }
  // The innermost run of evenly spaced matrices is one call.
  const Walk walk = make_walk(batch, a_strides, b_strides);
  const Index run = walk.extents[walk.rank - 1];
  const Walk::Offsets step = walk.strides[walk.rank - 1];
  for (Index first = 0; first < count; first += run) {
    const Walk::Offsets at = walk(first);
    multiply(call, {rows, columns, depth, run}, {a + at.a, depth, step.a}, {b + at.b, columns, step.b},
             {y + first * rows * columns, columns, rows * columns});
  }
}

void gemm(const op::Gemm& op, Call& call) {
  if (call.rank(0) != 2) unsupported("there is no device kernel for a Gemm whose A is not a matrix");
  const Shape& shape = call.output_shape();
  const Index a_row = call.shape(0)[1];
  const Index b_row = call.shape(1)[1];
  const Index depth = call.shape(0)[op.transpose_a ? 0 : 1];
  const bool has_bias = call.has(2) && op.beta != 0;
  const Ref bias = has_bias ? call.input(2) : Ref{};
  const Shape bias_strides = has_bias ? broadcast_strides(call.shape(2), shape) : Shape{};
  if (!number_input(call, 0).is_float()) {
    if (op.alpha != 1 || (has_bias && op.beta != 1))
      unsupported("there is no device kernel that scales integer products");
    const Walk walk = make_walk(shape, {op.transpose_a ? 1 : a_row, 0}, {0, op.transpose_b ? b_row : 1}, bias_strides);
    return call.launch(IntegerProduct{call.input(0), call.input(1), bias, call.output(), walk, depth,
                                      op.transpose_a ? a_row : 1, op.transpose_b ? 1 : b_row});
  }
  const bool bare = !has_bias && op.alpha == 1;
  const Ref sums = bare ? call.output() : call.scratch(DType::Float32, shape);
  multiply(call, {shape[0], shape[1], depth}, {call.input(0), a_row, 0, op.transpose_a},
           {call.input(1), b_row, 0, op.transpose_b}, {sums, shape[1]});
  if (bare) return;
  call.launch(AddBias{sums, bias, call.output(), make_walk(shape, bias_strides), static_cast<float>(op.alpha),
                      static_cast<float>(op.beta)});
}

bool is_pointwise(const op::SlidingAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
}

void conv(const op::Conv& op, Call& call) {
  const std::vector<op::SlidingAxis> axes = op.sliding.resolve(call.shape(0), call.shape(1));
  const Volume volume = volume_of(axes);
  const Index images = call.shape(0)[0];
  const Index channels = call.shape(0)[1];
  const Index filters = call.shape(1)[0] / op.group;
  const Index depth = channels / op.group * volume.taps();
  const Index positions = volume.outputs();
  const Ref x = call.has(2) ? float_input(call, 0) : number_input(call, 0);
  const Ref sums = call.has(2) ? call.scratch(DType::Float32, call.output_shape()) : call.output();
  const bool unfolds = depth > 0 && !std::ranges::all_of(axes, is_pointwise);
  const Index most = unfolds ? std::clamp<Index>(kMostUnfolded / (op.group * depth), 1, positions) : positions;
  const Ref columns = unfolds ? call.scratch(x.dtype, {op.group * depth, most}) : Ref{};
  for (Index image = 0; image < images; ++image) {
    const Ref pixels = x + image * channels * volume.inputs();
    for (Index first = 0; first < positions; first += most) {
      const Index count = std::min(most, positions - first);
      if (unfolds) call.launch(op.group * depth * count, Unfold{pixels, columns, volume, first, count});
      multiply(call, {filters, count, depth, op.group}, {call.input(1), depth, filters * depth},
               {unfolds ? columns : pixels, count, depth * count},
               {sums + (image * op.group * filters * positions + first), positions, filters * positions});
    }
  }
  if (call.has(2)) call.launch(AddBias{sums, call.input(2), call.output(), channel_walk(call)});
}

void conv_transpose(const op::ConvTranspose& op, Call& call) {
  const Volume volume = volume_of(op.resolve(call.shape(0), call.shape(1)));
  const Index images = call.shape(0)[0];
  const Index depth = call.shape(0)[1] / op.group;
  const Index rows = call.shape(1)[1] * volume.taps();
  const Index positions = volume.inputs();
  const Index image_size = call.output_size() / images;
  const Ref x = float_input(call, 0);
  const Ref columns = call.scratch(DType::Float32, {op.group, rows, positions});
  for (Index image = 0; image < images; ++image) {
    multiply(call, {rows, positions, depth, op.group}, {call.input(1), rows, depth * rows, true},
             {x + image * op.group * depth * positions, positions, depth * positions},
             {columns, positions, rows * positions});
    call.launch(image_size, Fold{columns, call.input(2), call.output() + image * image_size, volume});
  }
}

/// A label per axis. Those of an ellipsis are numbers below any letter, counted from its end.
std::string labels_of(std::string term, Index ellipsis) {
  std::string numbered;
  for (Index k = ellipsis; k > 0; --k) numbered += static_cast<char>(k);
  const std::size_t dot = term.find('.');
  return dot == std::string::npos ? term : term.replace(dot, 1, numbered);
}

/// An operand of Einsum, or the product of the first few.
struct Factor {
  Tensor tensor;
  std::string labels;

  /// How far its elements lie apart along each of these labels.
  Shape strides_along(const std::string& wanted) const {
    Shape strides(wanted.size());
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      const std::size_t place = wanted.find(labels[axis]);
      if (place != std::string::npos && tensor.shape()[axis] != 1) strides[place] += tensor.strides()[axis];
    }
    return strides;
  }
};

void einsum(const op::Einsum& op, Call& call) {
  require_same_type(call, 0, call.size());
  std::vector<Factor> factors;
  std::map<char, Index> extents;
  Index ellipsis = 0;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const Index own = call.rank(i) - std::ssize(labels_of(op.inputs[i], 0));
    number_input(call, i);
    const Factor& factor = factors.emplace_back(call.on_device(i), labels_of(op.inputs[i], own));
    require(std::ssize(factor.labels) == call.rank(i), "the equation does not fit {}", describe(factor.tensor));
    ellipsis = std::max(ellipsis, own);
    for (Index axis = 0; axis < call.rank(i); ++axis) {
      Index& extent = extents.emplace(factor.labels[axis], 1).first->second;
      extent = broadcast({extent}, {call.shape(i)[axis]})[0];
    }
  }
  const auto shape_of = [&](const std::string& labels) {
    Shape shape;
    for (const char label : labels) {
      require(extents.contains(label), "no input has the label '{}'", label);
      shape.push_back(extents[label]);
    }
    return shape;
  };
  if (factors.size() == 1) factors.emplace_back();
  Factor a = factors.at(0);
  for (std::size_t i = 1; i < factors.size(); ++i) {
    const Factor& b = factors[i];
    const bool last = i + 1 == factors.size();
    std::string needed = labels_of(op.output, ellipsis);
    for (std::size_t later = i + 1; later < factors.size(); ++later) needed += factors[later].labels;
    std::string kept = last ? needed : "";
    std::string summed;
    for (const char label : a.labels + b.labels) {
      if ((kept + summed).find(label) == std::string::npos)
        (needed.find(label) == std::string::npos ? summed : kept) += label;
    }
    const Tensor y = call.temporary(last || !is_float(call.dtype(0)) ? call.dtype(0) : DType::Float32, shape_of(kept));
    const auto walk = [&](const std::string& labels) {
      return make_walk(shape_of(labels), a.strides_along(labels), b.strides_along(labels));
    };
    const Index count = element_count(shape_of(summed));
    call.launch_blocks(y.size(), count,
                       Contract{ref_of(a.tensor), ref_of(b.tensor), ref_of(y), walk(kept), walk(summed), count});
    a = {y, kept};
  }
  call.give(0, a.tensor);
}

const Operators kOperators{implement(einsum), implement(matmul), implement(gemm), implement(conv),
                           implement(conv_transpose)};

}  // namespace
}  // namespace nodediff::cuda
