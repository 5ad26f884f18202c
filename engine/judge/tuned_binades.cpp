#include <array>
#include <bit>
#include <cmath>

#include "engine/evaluate/chunks.h"
#include "engine/judge/binades.h"

namespace nodediff {
namespace {

constexpr std::size_t kBinades = 2048;
/// A mean of fewer deviations, or of less than this share of a binade's, is not typical of it.
constexpr std::int64_t kFewest = 32;
constexpr std::int64_t kOneIn = 4;
/// Of a large tensor, the chunks that make the means hold at most so many elements.
constexpr std::int64_t kMostRead = std::int64_t{1} << 20U;

std::size_t binade_of(double value) { return std::bit_cast<std::uint64_t>(value) >> 52U & (kBinades - 1); }

struct Binade {
  std::int64_t count = 0;
  std::int64_t moved = 0;
  /// The upper half of a double's bits is its logarithm, to within 6%.
  std::uint64_t logarithms = 0;
};

}  // namespace

void raise_to_like_values(const Tensor& deviations, const Tensor& right) {
  if (right.size() < kFewest) return;
  std::vector<Binade> binades(kBinades);
  std::array<double, kChunk> sizes;
  std::array<double, kChunk> moves;
  for (std::int64_t begin = 0; begin < right.size(); begin += (right.size() / kMostRead | 1) * kChunk) {
    const auto count = static_cast<std::size_t>(std::min(kChunk, right.size() - begin));
    read_reals(right, begin, {sizes.data(), count});
    read_reals(deviations, begin, {moves.data(), count});
    for (std::size_t i = 0; i < count; ++i) {
      Binade& binade = binades[binade_of(sizes[i])];
      const bool moved = moves[i] > 0 && moves[i] < HUGE_VAL;
      ++binade.count;
      binade.moved += moved ? 1 : 0;
      binade.logarithms += moved ? std::bit_cast<std::uint64_t>(moves[i]) >> 32U : 0;
    }
  }
  // Zeros and what is not finite have no size to share.
  std::vector<double> levels(kBinades);
  for (std::size_t i = 1; i + 1 < kBinades; ++i) {
    const auto [count, moved, logarithms] = binades[i];
    if (moved >= kFewest && moved * kOneIn >= count) levels[i] = std::bit_cast<double>(logarithms / moved << 32U);
  }
  map_chunks(deviations, deviations, [&](std::int64_t begin, std::span<double> chunk) {
    std::array<double, kChunk> values;
    read_reals(right, begin, {values.data(), chunk.size()});
    for (std::size_t i = 0; i < chunk.size(); ++i) chunk[i] = std::max(chunk[i], levels[binade_of(values[i])]);
  });
}

}  // namespace nodediff
