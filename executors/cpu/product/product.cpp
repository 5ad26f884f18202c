#include "executors/cpu/product/product.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "engine/ir/elements.h"
#include "engine/platform/memory.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/product/gemm.h"
#include "executors/cpu/product/plain.h"

namespace nodediff::cpu {
namespace {

constexpr std::int64_t kMostWidenedWhole = 1 << 20;

/// An eighth of the terms bounds the scale from below by about a third, which passes nearly every healthy element.
Offsets some_of(const Offsets& depth) {
  const auto all = std::ssize(depth);
  const std::int64_t count = std::min(all, std::max<std::int64_t>(32, all / 8));
  Offsets some(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t begin = all * i / count;
    some[i] = depth[begin + static_cast<std::int64_t>(mix(0, i) % (all * (i + 1) / count - begin))];
  }
  return some;
}

/// A large factor of a half type is widened only in panels, unless its lines overlap, as a convolution's windows do.
bool is_widened_whole(const Factor& factor) {
  const auto read = static_cast<std::int64_t>(factor.lines.size() * factor.depth.size());
  return is_half(factor.data.dtype()) && factor.data.size() <= std::max(kMostWidenedWhole, read - 1);
}

void multiply_on_host(const Product& product, std::span<const Pass> passes) {
  if (!is_widened_whole(product.left) && !is_widened_whole(product.right)) {
    for (const Pass& pass : passes) gemm(product, pass);
    return;
  }
  Product wide = product;
  for (Factor* factor : {&wide.left, &wide.right}) {
    if (is_widened_whole(*factor)) factor->data = convert(factor->data, DType::Float32);
  }
  for (const Pass& pass : passes) gemm(wide, pass);
}

bool multiply_on_device(const Product& product, std::span<const Pass> passes, const Call& call) {
  const Multiplier* device = call.rounding().multiplier;
  if (device == nullptr || product.left.depth.empty() || !device->multiply(product, passes)) return false;
  // Each node, shadow and set of inputs has a sample of its own.
  std::uint64_t seed = mix(call.rounding().seed, call.node() != nullptr ? call.node()->name : "");
  for (const Tensor& data : {product.left.data, product.right.data})
    seed = mix(seed, std::bit_cast<std::uint64_t>(real_at(data, data.size() / 2)));
  for (const Pass& pass : passes) check_sample_of(product, pass, seed = mix(seed, 0), *device);
  return true;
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
  return bits_of(tensor.dtype()) >= 16 ? tensor : convert(tensor, DType::Float32);
}

double multiply_into(const Product& product, Pass::Kind kind, const Tensor& values, const Tensor& squares,
                     const Call& call) {
  const Offsets left = squares ? some_of(product.left.depth) : Offsets();
  const Offsets right = squares ? some_of(product.right.depth) : Offsets();
  std::vector<Pass> passes{{kind, product.left.depth, product.right.depth, values}};
  if (squares) passes.push_back({Pass::Kind::Squares, left, right, squares});
  if (values.size() > 0 && !multiply_on_device(product, passes, call)) multiply_on_host(product, passes);
  return left.empty() ? 1 : static_cast<double>(product.left.depth.size()) / static_cast<double>(left.size());
}

void multiply(Product product, Call& call) {
  const Tensor& result = call.output();
  product.small_integers = call.rounding().small_integers;
  // Rounding in float32 is one of the legal roundings that a shadow stands for, and takes half the time.
  const bool single = call.rounding().carrier == DType::Float32 && result.dtype() == DType::Float32;
  const Tensor squares = call.rounding().values_only ? Tensor() : Tensor(DType::Float32, result.shape());
  const double factor = multiply_into(product, single ? Pass::Kind::Single : Pass::Kind::Double, result, squares, call);
  if (!squares) return;
  Budget& budget = call.budget();
  budget.count = std::ssize(product.left.depth);
  budget.squares = squares;
  budget.squares_factor = factor;
  budget.terms = [shared = std::make_shared<const Product>(std::move(product))](std::int64_t index, Sum& sum) {
    terms_of(*shared, index, sum);
  };
}

}  // namespace nodediff::cpu
