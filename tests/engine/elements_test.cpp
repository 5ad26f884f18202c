#include "engine/ir/elements.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "engine/ir/packed.h"
#include "engine/ir/statistics.h"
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

TEST(Statistics, AreTheSameInEveryTypeThatHoldsTheValues) {
  std::vector<double> values{0, -0.25, 3, -0x1p15, INFINITY, NAN};
  values.resize(3 * kChunk + 7, 1.5);
  const Tensor wide = Tensor::of_reals(DType::Float64, {std::ssize(values)}, values);
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    const Tensor narrow = convert(wide, dtype);
    EXPECT_DOUBLE_EQ(rms(narrow), rms(wide));
    EXPECT_EQ(binades_of(narrow), Binades(0b1000'0000'0000'0011));
    EXPECT_TRUE(has_nonfinite(narrow));
    EXPECT_FALSE(has_nonfinite(Tensor::of_reals(dtype, {2}, {lowest_of(dtype), highest_of(dtype)})));
  }
  EXPECT_EQ(binades_of(Tensor::of_reals(DType::Float32, {2}, {0x1p127, 0x1p40})), Binades(1) << 127 | Binades(1) << 40);
}

TEST(Elements, ManyHalvesConvertAsEachDoesAlone) {
  const Tensor codes(DType::Float16, {(1 << 16) - 1});
  std::iota(codes.span<std::uint16_t>().begin(), codes.span<std::uint16_t>().end(), 0);
  std::vector<double> values{1e300, -1e300, 1e-300, -NAN};
  for (std::int64_t i = 0; const double value : codes.to_reals()) {
    const double alone = real_at(codes, i++);
    ASSERT_TRUE((value == alone || (std::isnan(value) && std::isnan(alone))) &&
                std::signbit(value) == std::signbit(alone));
    // A tie, and its neighbours, which float32 cannot tell from it.
    const double tie =
        std::isfinite(value) ? value + std::copysign(spacing_of(DType::Float16, value) / 2, value) : value;
    values.insert(values.end(), {value, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)});
  }
  const Tensor together = Tensor::of_reals(DType::Float16, {std::ssize(values)}, values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint16_t alone = 0;
    write_reals(Tensor::borrow(DType::Float16, {}, &alone), 0, {&values[i], 1});
    ASSERT_EQ(together.span<std::uint16_t>()[i], alone) << values[i];
  }
}

TEST(Statistics, BinadesLeaveOutZerosAndWhatIsNotFinite) {
  const auto binades = [](const std::vector<double>& values) {
    return binades_of(Tensor::of_reals(DType::Float64, {std::ssize(values)}, values));
  };
  EXPECT_EQ(binades({0, -0.0, INFINITY, NAN}), Binades());
  EXPECT_EQ(binades({1e-320, -7.9, 0x1p63, -0x1p64, 1.7e308}), Binades().set(0).set(2).set(63).set(64).set(1023));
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

TEST(Tensor, PackedElementsReadAlikeInACopyAViewAndInPlace) {
  const auto storage = std::make_shared<SubByteStorage>(DType::Int4, 5, "\x21\x8f\x07", nullptr);
  const Tensor all(DType::Int4, {5}, {1}, 0, storage);
  EXPECT_EQ(all.to_integers(), (Shape{1, 2, -1, -8, 7}));
  EXPECT_EQ(Tensor(DType::Int4, {3}, {1}, 1, storage).to_integers(), (Shape{2, -1, -8}));
  EXPECT_EQ(Tensor(DType::Int4, {2}, {-2}, 4, storage).to_integers(), (Shape{7, -1}));
  EXPECT_EQ(real_at(all, 3), -8);
  const auto pairs = std::make_shared<SubByteStorage>(DType::UInt2, 5, "\xe4\x02", nullptr);
  EXPECT_EQ(Tensor(DType::UInt2, {5}, {1}, 0, pairs).to_integers(), (Shape{0, 1, 2, 3, 2}));
}

TEST(Tensor, AnImpossibleSizeIsRefusedBeforeAllocation) {
  EXPECT_THROW(Tensor(DType::Float32, {1 << 30, 1 << 20}), Error);
  EXPECT_THROW(Tensor(DType::Float32, {1LL << 40, 1LL << 40}), Error);
}

}  // namespace
}  // namespace nodediff
