#include "engine/ir/elements.h"

#include <gtest/gtest.h>

#include <cmath>

#include "nodediff/error.h"

namespace nodediff {
namespace {

TEST(Elements, HalfRoundsToNearestWithTiesToEven) {
  EXPECT_EQ(round_to(DType::Float16, 2049), 2048);
  EXPECT_EQ(round_to(DType::Float16, 2051), 2052);
  EXPECT_EQ(round_to(DType::Float16, 2049.0000001), 2050);
  EXPECT_EQ(round_to(DType::Float16, 65519), 65504);
  EXPECT_TRUE(std::isinf(round_to(DType::Float16, 65520)));
  EXPECT_EQ(round_to(DType::Float16, 0x1p-25), 0);
  EXPECT_EQ(round_to(DType::Float16, -0x1.8p-24), -0x1p-23);
  EXPECT_EQ(round_to(DType::BFloat16, 257), 256);
}

TEST(Elements, EveryFiniteCodeSurvivesARoundTrip) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float8E4M3FN, DType::Float8E4M3FNUZ,
                            DType::Float8E5M2, DType::Float8E5M2FNUZ, DType::Float4E2M1, DType::Float8E8M0}) {
    for (std::uint32_t code = 0; code < (1U << bits_of(dtype)); ++code) {
      const double value = real_at(Tensor::borrow(dtype, {}, &code), 0);
      if (!std::isfinite(value)) continue;
      ASSERT_LE(std::fabs(value), highest_of(dtype));
      std::uint32_t again = 0;
      write_reals(Tensor::borrow(dtype, {}, &again), 0, {&value, 1});
      ASSERT_EQ(again, code) << name_of(dtype);
    }
  }
}

TEST(Elements, NarrowIntegersKeepTheirLowBits) {
  EXPECT_EQ(Tensor::of_integers(DType::Int4, {3}, {7, 8, -9}).to_integers(), (Shape{7, -8, 7}));
  EXPECT_EQ(Tensor::of_integers(DType::UInt2, {2}, {5, -1}).to_integers(), (Shape{1, 3}));
}

TEST(Tensor, AStridedViewIsReadInRowMajorOrder) {
  const Tensor base = Tensor::of_integers(DType::Int32, {2, 3}, {0, 1, 2, 3, 4, 5});
  EXPECT_EQ(Tensor(DType::Int32, {3, 2}, {-1, 3}, 2, base.storage()).to_integers(), (Shape{2, 5, 1, 4, 0, 3}));
  EXPECT_THROW(Tensor(DType::Int32, {3, 2}, {1, 3}, 1, base.storage()), Error);
}

TEST(Tensor, AnImpossibleSizeIsRefusedBeforeAllocation) {
  EXPECT_THROW(Tensor(DType::Float32, {1 << 30, 1 << 20}), Error);
  EXPECT_THROW(Tensor(DType::Float32, {1LL << 40, 1LL << 40}), Error);
}

}  // namespace
}  // namespace nodediff
