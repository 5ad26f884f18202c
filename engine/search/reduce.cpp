#include "engine/search/reduce.h"

#include <utility>

namespace nodediff {
namespace {

/// The least length above `right` that fails, given that `wrong` does.
template <class Fails>
std::ptrdiff_t halve(std::ptrdiff_t right, std::ptrdiff_t wrong, const Fails& fails) {
  while (wrong - right > 1) {
    const std::ptrdiff_t middle = (right + wrong) / 2;
    (fails(middle) ? wrong : right) = middle;
  }
  return wrong;
}

}  // namespace

Items shortest_prefix(const Items& items, const StillFails& fails) {
  const auto prefix = [&](std::ptrdiff_t length) { return Items(items.begin(), items.begin() + length); };
  return prefix(halve(0, std::ssize(items), [&](std::ptrdiff_t length) { return fails(prefix(length)); }));
}

Items shortest_suffix(const Items& items, const StillFails& fails) {
  constexpr std::ptrdiff_t kGallop = 4;
  const auto suffix = [&](std::ptrdiff_t length) { return Items(items.end() - length, items.end()); };
  std::ptrdiff_t right = 0;
  std::ptrdiff_t wrong = std::ssize(items);
  for (std::ptrdiff_t length = kGallop; length < wrong; length *= kGallop)
    (fails(suffix(length)) ? wrong : right) = length;
  return suffix(halve(right, wrong, [&](std::ptrdiff_t length) { return fails(suffix(length)); }));
}

Items without_spares(Items items, const StillFails& fails) {
  for (std::size_t before = 0; std::exchange(before, items.size()) != items.size();) {
    for (std::ptrdiff_t i = std::ssize(items); i-- > 0 && items.size() > 1;) {
      Items fewer = items;
      fewer.erase(fewer.begin() + i);
      if (fails(fewer)) items = std::move(fewer);
    }
  }
  return items;
}

}  // namespace nodediff
