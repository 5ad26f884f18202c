#include "engine/search/reduce.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace nodediff {
namespace {

Items counting(int count) {
  Items items(count);
  std::iota(items.begin(), items.end(), 0);
  return items;
}

StillFails needs(const Items& all, int& asked) {
  return [all, &asked](const Items& items) {
    ++asked;
    EXPECT_FALSE(items.empty());
    return std::ranges::includes(items, all);
  };
}

TEST(Reducer, FindsBothEndsInLogarithmicallyFewQuestions) {
  int asked = 0;
  const StillFails fails = needs({700, 702}, asked);
  EXPECT_EQ(shortest_suffix(shortest_prefix(counting(1024), fails), fails), (Items{700, 701, 702}));
  EXPECT_LE(asked, 10 + 3);
}

TEST(Reducer, AnnouncesTheQuestionsOfThreeHalvingsAtOnce) {
  int asked = 0;
  int rounds = 0;
  std::vector<Items> announced;
  const LookAhead look_ahead = [&](const std::vector<Items>& lists) {
    if (std::ranges::count(announced, lists.front()) > 0) return;
    announced = lists;
    ++rounds;
  };
  const StillFails fails = [&](const Items& items) {
    EXPECT_EQ(std::ranges::count(announced, items), 1);
    return needs({300}, asked)(items);
  };
  EXPECT_EQ(shortest_prefix(counting(512), fails, look_ahead), counting(301));
  EXPECT_EQ(asked, 9);
  EXPECT_EQ(rounds, 3);
}

TEST(Reducer, DropsWhatLiesBetweenFarItemsInRuns) {
  int asked = 0;
  EXPECT_EQ(without_spares(counting(1000), needs({0, 400, 999}, asked)), (Items{0, 400, 999}));
  EXPECT_LE(asked, 64);
}

TEST(Reducer, KeepsAListOfWhichEveryItemIsNeeded) {
  int asked = 0;
  const StillFails fails = needs(counting(5), asked);
  EXPECT_EQ(without_spares(shortest_suffix(shortest_prefix(counting(5), fails), fails), fails), counting(5));
}

TEST(Reducer, DropsAnItemThatWasNeededOnlyWhileAnotherWasThere) {
  // 0 must be there, and 1 masks it unless 2 is there too.
  const auto fails = [](const Items& items) {
    const auto has = [&](int item) { return std::ranges::count(items, item) > 0; };
    return has(0) && (!has(1) || has(2));
  };
  EXPECT_EQ(without_spares(counting(3), fails), Items{0});
}

}  // namespace
}  // namespace nodediff
