// The reference's products on the host build, and on a GPU where there is one.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "driver/candidates/gpu_executors.h"
#include "engine/ir/elements.h"
#include "engine/support/errors.h"
#include "executors/cpu/product/gemm.h"
#include "executors/cpu/product/plain.h"
#include "executors/cpu/product/product.h"

namespace nodediff::cpu {
namespace {

/// Of row-major [rows, depth] and [depth, columns].
Product matrix_product(const Tensor& left, const Tensor& right) {
  const std::int64_t depth = left.shape()[1];
  const std::int64_t columns = right.shape()[1];
  return {.left = {left, {0}, steps(left.shape()[0], depth), steps(depth, 1)},
          .right = {right, {0}, steps(columns, 1), steps(depth, columns)},
          .run = columns};
}

Pass pass_of(const Product& product, Pass::Kind kind, DType dtype) {
  const auto count = product.left.batch.size() * product.left.lines.size() * product.right.lines.size();
  return {kind, product.left.depth, product.right.depth, Tensor(dtype, {static_cast<std::int64_t>(count)})};
}

/// Whole numbers from -5 to 5, whose sums are exact in any order.
Tensor small_numbers(DType dtype, const Shape& shape) {
  std::vector<double> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * i % 1009 % 11) - 5;
  return Tensor::of_reals(dtype, shape, values);
}

class Multiplying : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      device = make_multiplier(GetParam());
    } catch (const Unsupported& reason) {
      GTEST_SKIP() << reason.what();
    }
  }

  Pass run(const Product& product, DType dtype, Pass::Kind kind = Pass::Kind::Double) const {
    Pass pass = pass_of(product, kind, dtype);
    EXPECT_TRUE(device->multiply(product, {&pass, 1}));
    return pass;
  }

  std::unique_ptr<Multiplier> device;
};

TEST_P(Multiplying, WidensAndRoundsEveryHalfAsTheHostDoes) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    const Tensor codes(dtype, {1, 1 << 16});
    std::iota(codes.span<std::uint16_t>().begin(), codes.span<std::uint16_t>().end(), 0);
    // Ties, a hair beside them, which rounding twice would lose, and results that overflow or are subnormal.
    const std::vector<double> factors{1, 1.5, 1.5 + 0x1p-40, 1.5 - 0x1p-40, 1 + 0x1p-11, 1 + 0x1p-8, -0x1p-9, 1e300};
    const Tensor result =
        run(matrix_product(Tensor::of_reals(DType::Float64, {std::ssize(factors), 1}, factors), codes), dtype).result;
    for (std::int64_t i = 0; i < result.size(); ++i) {
      const double wanted = round_to(dtype, factors[i / codes.size()] * real_at(codes, i % codes.size()));
      const double given = real_at(result, i);
      ASSERT_TRUE(given == wanted || (std::isnan(given) && std::isnan(wanted))) << name_of(dtype) << " " << i;
    }
  }
}

TEST_P(Multiplying, AgreesWithThePlainLoopOnOverlappingWindowsInGroups) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    // Three images of two groups of four channels, under five filters of three taps with a stride of two.
    const Product product{.left = {small_numbers(dtype, {2, 5, 12}), steps(2, 60), steps(5, 12), steps(12, 1)},
                          .right = {small_numbers(dtype, {3, 8, 21}), steps(2, 84), nest(steps(3, 168), steps(10, 2)),
                                    nest(steps(4, 21), steps(3, 1))},
                          .run = 10,
                          .alpha = -0.5,
                          .bias = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10},
                          .bias_batch = 5,
                          .bias_row = 1};
    for (const Pass::Kind kind : {Pass::Kind::Double, Pass::Kind::Single, Pass::Kind::Squares}) {
      const Pass on_device = run(product, DType::Float32, kind);
      const Pass on_host = pass_of(product, kind, DType::Float32);
      gemm(product, on_host);
      std::vector<double> wanted;
      for (std::int64_t i = 0; i < on_host.result.size(); ++i) {
        Sum sum;
        terms_of(product, i, sum);
        wanted.push_back(kind == Pass::Kind::Squares
                             ? std::inner_product(sum.terms.begin(), sum.terms.end(), sum.terms.begin(), 0.0)
                             : std::accumulate(sum.terms.begin(), sum.terms.end(), sum.bias));
      }
      EXPECT_EQ(on_device.result.to_reals(), wanted);
      EXPECT_EQ(on_host.result.to_reals(), wanted);
    }
  }
}

TEST_P(Multiplying, UploadsAFactorOnceForAsLongAsItLives) {
  std::vector<float> memory{2, 3};
  const Tensor ones = Tensor::of_reals(DType::Float32, {1, 2}, {1, 1});
  const auto total_of = [&](const Tensor& weights) {
    return real_at(run(matrix_product(ones, weights), DType::Float32).result, 0);
  };
  Tensor weights = Tensor::borrow(DType::Float32, {2, 1}, memory.data());
  EXPECT_EQ(total_of(weights), 5);
  memory[0] = 7;
  EXPECT_EQ(total_of(weights), 5);
  weights = Tensor::borrow(DType::Float32, {2, 1}, memory.data());
  EXPECT_EQ(total_of(weights), 10);
}

TEST_P(Multiplying, IsHeldToASampleThatTheSeedChooses) {
  const Product product =
      matrix_product(small_numbers(DType::Float32, {40, 70}), small_numbers(DType::Float32, {70, 50}));
  const auto is_caught = [&](std::uint64_t seed, const std::function<void(std::span<float>)>& damage) {
    const Pass pass = run(product, DType::Float32);
    damage(pass.result.span<float>());
    try {
      check_sample_of(product, pass, seed, *device);
      return false;
    } catch (const MachineTrouble&) {
      return true;
    }
  };
  const auto one_row = [](std::span<float> values) { std::ranges::fill(values.subspan(150, 50), NAN); };
  int caught = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    EXPECT_FALSE(is_caught(seed, [](std::span<float>) {}));
    EXPECT_TRUE(is_caught(seed, [](std::span<float> values) { values.back() += 1e-4F; }));
    EXPECT_EQ(is_caught(seed, one_row), is_caught(seed, one_row));
    caught += is_caught(seed, one_row) ? 1 : 0;
  }
  // Fifteen draws from forty rows meet a given one in a third of the samples.
  EXPECT_GT(caught, 4);
  EXPECT_LT(caught, 24);
}

INSTANTIATE_TEST_SUITE_P(Host, Multiplying, testing::Values("cuda-host"));
INSTANTIATE_TEST_SUITE_P(Gpu, Multiplying, testing::Values("cuda"));

}  // namespace
}  // namespace nodediff::cpu
