#include "executors/cpu/product/product.h"

#include <memory>

#include "engine/ir/elements.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"

namespace nodediff::cpu {
namespace {

template <class Left, class Right>
void append_terms(const Product& product, const Left* left, const Right* right, std::vector<double>& terms) {
  const Offsets& left_depth = product.left.depth;
  const Offsets& right_depth = product.right.depth;
  terms.resize(left_depth.size());
  for (std::size_t k = 0; k < terms.size(); ++k) terms[k] = product.alpha * left[left_depth[k]] * right[right_depth[k]];
}

template <class Use>
void with_line(const Factor& factor, std::int64_t batch, std::int64_t line, const Use& use) {
  const std::int64_t offset = factor.batch[batch] + factor.lines[line];
  if (factor.data.dtype() == DType::Float32) {
    use(factor.data.span<const float>().data() + offset);
  } else {
    use(factor.data.span<const double>().data() + offset);
  }
}

/// One element by a plain loop, which the tuned code is tested against.
void terms_of(const Product& product, std::int64_t index, Sum& sum) {
  const auto rows = std::ssize(product.left.lines);
  const auto batches = std::ssize(product.left.batch);
  const std::int64_t row = index / product.run % rows;
  const std::int64_t batch = index / product.run / rows % batches;
  const std::int64_t column = index / product.run / rows / batches * product.run + index % product.run;
  if (!product.bias.empty())
    sum.bias = product.bias[batch * product.bias_batch + row * product.bias_row + column * product.bias_column];
  sum.taps = product.taps;
  if (product.left.depth.empty()) return;
  with_line(product.left, batch, row, [&](const auto* left) {
    with_line(product.right, batch, column, [&](const auto* right) { append_terms(product, left, right, sum.terms); });
  });
}

}  // namespace

Offsets steps(std::int64_t count, std::int64_t stride) {
  require_memory(count * sizeof(std::int64_t));
  Offsets offsets(count);
  for (std::int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

Offsets nest(const Offsets& outer, const Offsets& inner) {
  require_memory(outer.size() * inner.size() * sizeof(std::int64_t));
  Offsets offsets;
  offsets.reserve(outer.size() * inner.size());
  for (const std::int64_t first : outer) {
    for (const std::int64_t second : inner) offsets.push_back(first + second);
  }
  return offsets;
}

Tensor factor_data(const Tensor& tensor) {
  require(is_real(tensor.dtype()), "expected real numbers, not {}", name_of(tensor.dtype()));
  return tensor.dtype() == DType::Float64 ? tensor : convert(tensor, DType::Float32);
}

void multiply(Product product, Call& call) {
  const Tensor& result = call.output();
  // Rounding in float32 is one of the legal roundings that a shadow stands for, and takes half the time.
  multiply_values(product, result, call.rounding().carrier == DType::Float32 && result.dtype() == DType::Float32);
  if (call.rounding().values_only) return;
  Budget& budget = call.budget();
  budget.count = std::ssize(product.left.depth);
  budget.squares = Tensor(DType::Float32, result.shape());
  budget.squares_factor = multiply_squares(product, budget.squares);
  budget.terms = [shared = std::make_shared<const Product>(std::move(product))](std::int64_t index, Sum& sum) {
    terms_of(*shared, index, sum);
  };
}

}  // namespace nodediff::cpu
