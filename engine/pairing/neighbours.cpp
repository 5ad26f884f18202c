#include "engine/pairing/neighbours.h"

#include <algorithm>
#include <bit>

#include "engine/support/parallel.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

constexpr std::size_t kLength = Neighbours::kMostElements;
/// On each side of a coordinate.
constexpr int kAdjacent = 4;

using Rotated = std::array<double, kLength>;
using Signs = std::array<std::uint64_t, kLength / 64>;

/// Random signs, then the Walsh-Hadamard transform.
Rotated rotated(std::span<const double> elements) {
  Rotated values{};
  for (std::size_t i = 0; i < elements.size(); ++i) values[i] = mix(1, i) % 2 == 0 ? elements[i] : -elements[i];
  for (std::size_t half = 1; half < kLength; half *= 2) {
    for (std::size_t begin = 0; begin < kLength; begin += 2 * half) {
      for (std::size_t i = begin; i < begin + half; ++i) {
        const double other = values[i + half];
        values[i + half] = values[i] - other;
        values[i] += other;
      }
    }
  }
  return values;
}

Signs signs_of(const Rotated& values) {
  Signs signs{};
  for (std::size_t i = 0; i < kLength; ++i) signs[i / 64] |= static_cast<std::uint64_t>(values[i] > 0) << (i % 64);
  return signs;
}

/// The bits in which each differs from `from`, or from its opposite.
NODEDIFF_VECTORISED void measure(std::span<const Signs> all, const Signs& from, std::span<std::uint8_t> distances) {
  for (std::size_t i = 0; i < all.size(); ++i) {
    std::size_t bits = 0;
    for (std::size_t word = 0; word < from.size(); ++word) bits += std::popcount(all[i][word] ^ from[word]);
    distances[i] = static_cast<std::uint8_t>(std::min(bits, kLength - bits));
  }
}

}  // namespace

void Neighbours::add(int id, std::span<const double> elements) {
  const Rotated values = rotated(elements);
  ids_.push_back(id);
  signs_.push_back(signs_of(values));
  along_.emplace(values[0], id);
}

std::vector<int> Neighbours::near(std::span<const double> elements, std::size_t count) const {
  const Rotated values = rotated(elements);
  std::vector<std::uint8_t> distances(ids_.size());
  measure(signs_, signs_of(values), distances);
  std::array<std::size_t, kLength / 2 + 1> wanted{};
  for (const std::uint8_t distance : distances) ++wanted[distance];
  for (std::size_t& each : wanted) {
    each = std::min(each, count);
    count -= each;
  }
  std::vector<int> found;
  for (std::size_t i = 0; i < ids_.size(); ++i) {
    if (wanted[distances[i]] == 0) continue;
    --wanted[distances[i]];
    found.push_back(ids_[i]);
  }
  auto above = along_.lower_bound(values[0]);
  auto below = above;
  for (int step = 0; step < kAdjacent; ++step) {
    if (above != along_.end()) found.push_back(above++->second);
    if (below != along_.begin()) found.push_back((--below)->second);
  }
  return found;
}

}  // namespace nodediff
