#include "engine/ir/ops/algebra.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/ir/elements.h"
#include "engine/ir/ops/normalization.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/parts.h"

namespace nodediff::cpu {
namespace {

/// A letter, or minus the distance from the end of an ellipsis.
using Labels = std::vector<std::int64_t>;
using Extents = std::map<std::int64_t, std::int64_t>;

struct Labelled {
  Tensor tensor;
  Labels labels;
};

bool holds(const Labels& labels, std::int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

Labels operator+(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Labels spelled_out(const std::string& term, std::int64_t ellipsis) {
  Labels labels;
  for (const char letter : term) {
    if (letter != '.') labels.push_back(letter);
    for (std::int64_t i = ellipsis; letter == '.' && i > 0; --i) labels.push_back(-i);
  }
  return labels;
}

Shape shape_of(const Labels& labels, const Extents& extents) {
  Shape shape;
  for (const std::int64_t label : labels) shape.push_back(extents.at(label));
  return shape;
}

/// One axis per label, at its full extent. A label that the operand repeats takes the diagonal.
Tensor arranged(const Labelled& operand, const Labels& labels, const Extents& extents) {
  const Tensor& tensor = operand.tensor;
  const Shape shape = shape_of(labels, extents);
  if (element_count(shape) == 0) return zeros_like(tensor, shape);
  Shape strides(labels.size());
  for (std::int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] != 1)
      strides[std::ranges::find(labels, operand.labels[axis]) - labels.begin()] += tensor.strides()[axis];
  }
  return Tensor(tensor.dtype(), shape, strides, tensor.offset(), tensor.storage())
      .dense()
      .declared_as(tensor.declared());
}

/// Sums over the labels that are not `needed`.
Labelled reduced(const Parts& parts, const Labelled& operand, const Labels& needed, const Extents& extents) {
  Labels kept;
  Labels summed;
  for (const std::int64_t label : operand.labels) {
    if (!holds(kept + summed, label)) (holds(needed, label) ? kept : summed).push_back(label);
  }
  const Tensor tensor = arranged(operand, kept + summed, extents);
  if (summed.empty()) return {tensor, kept};
  Shape shape = shape_of(kept, extents);
  shape.push_back(element_count(shape_of(summed, extents)));
  return {parts.sum(tensor.reshaped(shape), {-1}), kept};
}

Labelled contracted(const Parts& parts, Labelled a, Labelled b, const Labels& needed, const Extents& extents) {
  a = reduced(parts, a, needed + b.labels, extents);
  b = reduced(parts, b, needed + a.labels, extents);
  Labels batch;
  Labels rows;
  Labels depth;
  Labels columns;
  for (const std::int64_t label : a.labels)
    (!holds(b.labels, label) ? rows : holds(needed, label) ? batch : depth).push_back(label);
  for (const std::int64_t label : b.labels) {
    if (!holds(a.labels, label)) columns.push_back(label);
  }
  const auto matrices = [&](const Labelled& operand, const Labels& down, const Labels& across) {
    const auto count = [&](const Labels& labels) { return element_count(shape_of(labels, extents)); };
    return arranged(operand, batch + down + across, extents).reshaped({count(batch), count(down), count(across)});
  };
  const Labels labels = batch + rows + columns;
  return {parts.matmul(matrices(a, rows, depth), matrices(b, depth, columns)).reshaped(shape_of(labels, extents)),
          labels};
}

void einsum(const op::Einsum& op, Call& call) {
  require_same_type(call, 0, call.size());
  std::vector<Labelled> operands;
  Extents extents;
  std::int64_t widest = 0;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const std::int64_t ellipsis = call.rank(i) - std::ssize(spelled_out(op.inputs[i], 0));
    const Labels labels = spelled_out(op.inputs[i], ellipsis);
    require(std::ssize(labels) == call.rank(i), "the equation does not fit input {}, of rank {}", i, call.rank(i));
    widest = std::max(widest, ellipsis);
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      std::int64_t& extent = extents.try_emplace(labels[axis], 1).first->second;
      extent = broadcast({extent}, {call.shape(i)[axis]})[0];
    }
    operands.push_back({call.tensor(i), labels});
  }
  const Labels output = spelled_out(op.output, widest);
  for (const std::int64_t label : output) {
    require(extents.contains(label) && std::ranges::count(output, label) == 1,
            "output label '{}' is unknown or repeated", static_cast<char>(label));
  }
  const Parts parts(call);
  Labelled result = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) {
    Labels needed = output;
    for (std::size_t later = i + 1; later < operands.size(); ++later) needed = needed + operands[later].labels;
    result = contracted(parts, result, operands[i], needed, extents);
  }
  call.set(0, arranged(reduced(parts, result, output, extents), output, extents));
}

/// Overwrites a matrix with L below the diagonal and U elsewhere, pivoting by rows, and gives its determinant.
double factorise(std::vector<double>& a, std::int64_t n) {
  double determinant = 1;
  for (std::int64_t k = 0; k < n; ++k) {
    std::int64_t pivot = k;
    for (std::int64_t i = k + 1; i < n; ++i) pivot = std::fabs(a[i * n + k]) > std::fabs(a[pivot * n + k]) ? i : pivot;
    if (pivot != k) std::swap_ranges(&a[k * n], &a[k * n] + n, &a[pivot * n]);
    determinant *= pivot != k ? -a[k * n + k] : a[k * n + k];
    for (std::int64_t i = k + 1; i < n && a[k * n + k] != 0; ++i) {
      a[i * n + k] /= a[k * n + k];
      for (std::int64_t j = k + 1; j < n; ++j) a[i * n + j] -= a[i * n + k] * a[k * n + j];
    }
  }
  return determinant;
}

/// Elimination solves a matrix that is off by about sqrt(n) u |L| |U|, and each element counts by its cofactor.
double determinant_scale(std::vector<double> lu, std::int64_t n, double unit) {
  const auto magnitude = [&](std::int64_t i, std::int64_t j) {
    double total = i <= j ? std::fabs(lu[i * n + j]) : 0;
    for (std::int64_t k = 0; k < std::min(i, j + 1); ++k) total += std::fabs(lu[i * n + k] * lu[k * n + j]);
    return total;
  };
  double determinant = 1;
  for (std::int64_t k = 0; k < n; ++k) {
    // A pivot that cancels to nothing here is left with its rounding error elsewhere.
    double& pivot = lu[k * n + k];
    pivot = std::copysign(std::max({std::fabs(pivot), unit * magnitude(k, k), 1e-100}), pivot);
    determinant *= std::fabs(pivot);
  }
  double squares = 1;
  for (std::int64_t row = 0; row < n; ++row) {
    std::vector<double> inverse(n);
    inverse[row] = 1;
    for (std::int64_t i = 0; i < n; ++i) {
      for (std::int64_t k = 0; k < i; ++k) inverse[i] -= lu[i * n + k] * inverse[k];
    }
    for (std::int64_t i = n; i-- > 0;) {
      for (std::int64_t k = i + 1; k < n; ++k) inverse[i] -= lu[i * n + k] * inverse[k];
      inverse[i] /= lu[i * n + i];
      squares += std::pow(inverse[i] * magnitude(row, i), 2);
    }
  }
  return std::fmax(determinant * std::sqrt(static_cast<double>(n) * squares), 0);
}

void determinant(const op::Determinant& /*op*/, Call& call) {
  require_rank(call, 0, 2);
  const Shape& shape = call.shape(0);
  const std::int64_t n = shape.back();
  require(shape[shape.size() - 2] == n, "the matrices of {} are not square", to_string(shape));
  call.declare(0, {call.dtype(0), {shape.begin(), shape.end() - 2}});
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  for (std::size_t i = 0; i < y.size(); ++i) {
    const auto matrix = call.reals(0).subspan(i * n * n, n * n);
    std::vector<double> lu(matrix.begin(), matrix.end());
    y[i] = factorise(lu, n);
    scales[i] = determinant_scale(std::move(lu), n, unit_of(call.dtype(0)));
  }
}

void loss(const op::Loss& op, Call& call) {
  require_rank(call, 0, 2);
  Shape shape = call.shape(0);
  const std::int64_t classes = shape[1];
  shape.erase(shape.begin() + 1);
  require(call.shape(1) == shape, "the targets must have shape {}", to_string(shape));
  require(!call.has(2) || call.tensor(2).size() == classes, "there must be one weight per class");
  const Tensor logs =
      op.from_scores ? call.apply(op::Softmax{.axis = 1, .log = true}, {call.value(0)}) : call.tensor(0);
  const Tensor surprises = wide_zeros(logs, shape);
  const Tensor weights = wide_zeros(logs, shape);
  const std::int64_t inner = extent_of(shape, 1, std::ssize(shape));
  for (std::int64_t i = 0; i < weights.size(); ++i) {
    const std::int64_t target = call.integers(1)[i];
    if (target == op.ignored) continue;
    require(target >= 0 && target < classes, "target {} is not one of {} classes", target, classes);
    surprises.span<double>()[i] = -real_at(logs, (i / inner * classes + target) * inner + i % inner);
    weights.span<double>()[i] = call.has(2) ? call.reals(2)[target] : 1;
  }
  const Parts parts(call);
  Tensor result = parts.multiply(surprises, weights);
  if (op.reduction != op::Loss::Reduction::None) result = parts.sum(result);
  if (op.reduction == op::Loss::Reduction::Mean) result = parts.divide(result, parts.sum(weights));
  call.set(0, result);
  if (op.from_scores) call.set(1, logs);
}

const Kernels kKernels{kernel(einsum), kernel(determinant), kernel(loss)};

}  // namespace
}  // namespace nodediff::cpu
