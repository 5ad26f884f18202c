#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace nodediff {

/// Finds, among many short vectors, the few that may be near a given one, without comparing their elements.
class Neighbours {
 public:
  static constexpr std::size_t kMostElements = 256;

  /// Elements that are not numbers, or are huge, must have been replaced.
  void add(int id, std::span<const double> elements);
  /// Of the vectors that point most nearly along it or against it, `count`; and some more that are nearly equal to it.
  std::vector<int> near(std::span<const double> elements, std::size_t count) const;

 private:
  /// The signs of a random rotation. Two differ in a share of their bits that is the angle between them over pi.
  using Signs = std::array<std::uint64_t, kMostElements / 64>;

  std::vector<int> ids_;
  std::vector<Signs> signs_;
  /// By one coordinate of that rotation.
  std::multimap<double, int> along_;
};

}  // namespace nodediff
