#include "engine/search/reduce.h"

#include <deque>
#include <utility>

namespace nodediff {
namespace {

/// All that three halvings can ask about.
constexpr std::size_t kListsAhead = 7;
constexpr std::ptrdiff_t kGallop = 4;
/// Leaving out shorter runs, or any of a shorter list, spares fewer questions than it asks.
constexpr std::ptrdiff_t kLongList = 32;
constexpr std::ptrdiff_t kShortestRun = 4;

using Lengths = std::vector<std::ptrdiff_t>;

/// Looks for the least length above `right` that fails, given that `wrong` does.
struct Range {
  std::ptrdiff_t right = 0;
  std::ptrdiff_t wrong = 0;
  /// The next length of a gallop, which is over once that is not below `wrong`.
  std::ptrdiff_t stride = 0;

  bool is_open() const { return wrong - right > 1; }
  std::ptrdiff_t next() const { return stride < wrong ? stride : (right + wrong) / 2; }
  Range if_it_fails() const { return {right, next(), wrong}; }
  Range if_it_passes() const { return {next(), wrong, stride < wrong ? stride * kGallop : wrong}; }
};

/// The soonest first.
Lengths lengths_ahead(const Range& range) {
  Lengths lengths;
  for (std::deque pending{range}; !pending.empty() && lengths.size() < kListsAhead; pending.pop_front()) {
    const Range step = pending.front();
    if (!step.is_open()) continue;
    lengths.push_back(step.next());
    pending.insert(pending.end(), {step.if_it_fails(), step.if_it_passes()});
  }
  return lengths;
}

Items shortest(Range range, const std::function<Items(std::ptrdiff_t)>& of_length, const StillFails& fails,
               const LookAhead& look_ahead) {
  while (range.is_open()) {
    if (look_ahead) {
      std::vector<Items> lists;
      for (const std::ptrdiff_t length : lengths_ahead(range)) lists.push_back(of_length(length));
      look_ahead(lists);
    }
    range = fails(of_length(range.next())) ? range.if_it_fails() : range.if_it_passes();
  }
  return of_length(range.wrong);
}

Items without(Items items, std::ptrdiff_t position, std::ptrdiff_t count = 1) {
  items.erase(items.begin() + position, items.begin() + position + count);
  return items;
}

/// A long list is mostly what lies between the few items that matter.
Items without_spare_runs(Items items, const StillFails& fails) {
  for (std::ptrdiff_t run = std::ssize(items) / 2; std::ssize(items) > kLongList && run >= kShortestRun; run /= 2) {
    // The first and the last are needed, if the list is a shortest suffix of a shortest prefix.
    for (std::ptrdiff_t first = std::ssize(items) - 1 - run; first > 0; first -= run) {
      if (Items fewer = without(items, first, run); fails(fewer)) items = std::move(fewer);
    }
  }
  return items;
}

}  // namespace

Items shortest_prefix(const Items& items, const StillFails& fails, const LookAhead& look_ahead) {
  const auto prefix = [&](std::ptrdiff_t length) { return Items(items.begin(), items.begin() + length); };
  return shortest({0, std::ssize(items), std::ssize(items)}, prefix, fails, look_ahead);
}

Items shortest_suffix(const Items& items, const StillFails& fails, const LookAhead& look_ahead) {
  const auto suffix = [&](std::ptrdiff_t length) { return Items(items.end() - length, items.end()); };
  return shortest({0, std::ssize(items), kGallop}, suffix, fails, look_ahead);
}

Items without_spares(Items items, const StillFails& fails, const LookAhead& look_ahead) {
  items = without_spare_runs(std::move(items), fails);
  for (std::size_t before = 0; std::exchange(before, items.size()) != items.size();) {
    for (std::ptrdiff_t i = std::ssize(items); i-- > 0 && items.size() > 1;) {
      if (look_ahead) {
        std::vector<Items> lists;
        for (std::ptrdiff_t k = i; k >= 0 && lists.size() < kListsAhead; --k) lists.push_back(without(items, k));
        look_ahead(lists);
      }
      if (Items fewer = without(items, i); fails(fewer)) items = std::move(fewer);
    }
  }
  return items;
}

}  // namespace nodediff
