#include "engine/attribution/apportion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/diagnose/agreement.h"

namespace nodediff {
namespace {

constexpr double kLostNoise = 1e6;

struct Group {
  std::int32_t begin = 0;
  std::int32_t end = 0;
  double noise = 0;
};

}  // namespace

double noise_of(std::optional<double> decibels) {
  return decibels ? std::min(std::pow(10, -*decibels / 10), kLostNoise) : 0;
}

std::optional<double> decibels_of_noise(double noise) {
  if (noise >= kLostNoise) return kNoAgreement;
  return noise > 0 ? std::optional(-10 * std::log10(noise)) : std::nullopt;
}

std::vector<double> apportion(std::span<const double> guesses, const NoiseOf& measure, int measurements) {
  const auto count = static_cast<std::int32_t>(guesses.size());
  // Cuts go half by number and half by the guesses, so that a likely culprit soon stands alone.
  const double total = std::accumulate(guesses.begin(), guesses.end(), 0.0);
  std::vector<double> before{0};
  for (const double guess : guesses) before.push_back(before.back() + 1 + (total > 0 ? count * guess / total : 0));

  std::vector<Group> groups;
  const auto divide = [&](Group whole, int parts) {
    for (std::int32_t end = 0; parts > 0; --parts, whole.begin = end) {
      const double wanted = before[whole.begin] + (before[whole.end] - before[whole.begin]) / parts;
      const auto reached = static_cast<std::int32_t>(std::ranges::lower_bound(before, wanted) - before.begin());
      end = parts == 1 ? whole.end : std::clamp(reached, whole.begin + 1, whole.end - parts + 1);
      Items members(end - whole.begin);
      std::iota(members.begin(), members.end(), whole.begin);
      groups.push_back({whole.begin, end, measure(members)});
      --measurements;
    }
  };
  divide({0, count}, count <= measurements ? count : std::max(measurements / 2, 1));
  while (measurements >= 2 && !groups.empty()) {
    const auto noisiest = std::ranges::max_element(
        groups, {}, [](const Group& group) { return group.end - group.begin > 1 ? group.noise : 0; });
    const Group whole = *noisiest;
    if (whole.end - whole.begin == 1 || whole.noise == 0) break;
    groups.erase(noisiest);
    divide(whole, 2);
    // Noise that needs both halves, such as an underflow before a division, belongs to both.
    const std::span<Group> halves = std::span(groups).last(2);
    const double missing = whole.noise - halves[0].noise - halves[1].noise;
    for (Group& half : halves) half.noise += missing > whole.noise / 2 ? missing / 2 : 0;
  }

  std::vector<double> shares(count);
  for (const Group& group : groups) {
    const double sum = std::accumulate(guesses.begin() + group.begin, guesses.begin() + group.end, 0.0);
    for (std::int32_t i = group.begin; i < group.end; ++i)
      shares[i] = group.noise * (sum > 0 ? guesses[i] / sum : 1.0 / (group.end - group.begin));
  }
  return shares;
}

}  // namespace nodediff
