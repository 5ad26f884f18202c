#include "engine/attribution/size_changes.h"

#include <algorithm>
#include <cmath>

namespace nodediff {

SizeChanges size_changes(const ProgramTrace::Run& before, const ProgramTrace::Run& now) {
  SizeChanges changes;
  const auto add = [&](std::int64_t from, std::int64_t to) {
    if (from != to) changes.emplace(static_cast<double>(from), static_cast<double>(to));
  };
  for (std::size_t i = 0; i < std::min(before.arguments.size(), now.arguments.size()); ++i) {
    const Shape from = before.tensors[before.arguments[i].call].load().tensor().shape();
    const Shape to = now.tensors[now.arguments[i].call].load().tensor().shape();
    for (std::size_t axis = 0; axis < std::min(from.size(), to.size()); ++axis) add(from[axis], to[axis]);
    add(element_count(from), element_count(to));
  }
  return changes;
}

std::vector<double> resized(double number, const SizeChanges& changes, double tolerance) {
  std::vector<double> numbers;
  for (const auto& [from, to] : changes) {
    for (const double offset : {0.0, -1.0, 1.0}) {
      for (const double power : {1.0, -1.0, 0.5, -0.5}) {
        if (std::fabs(std::pow(from + offset, power) - number) <= tolerance * std::fabs(number))
          numbers.push_back(std::pow(to + offset, power));
      }
    }
  }
  return numbers;
}

}  // namespace nodediff
