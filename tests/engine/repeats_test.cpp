#include "engine/analysis/repeats.h"

#include <gtest/gtest.h>

#include "nodediff/builder.h"

namespace nodediff {
namespace {

/// Four layers of Sin, Cos, Neg and Abs: the nodes 0 to 3, 4 to 7, and so on.
std::vector<Members> sites_in_layers(const Members& pattern, const Members& excluded = {}) {
  GraphBuilder builder;
  std::string last = builder.input("x", DType::Float32, {1});
  for (int layer = 0; layer < 4; ++layer) {
    for (const char* op : {"Sin", "Cos", "Neg", "Abs"}) last = builder.node({op}, {last});
  }
  const auto graph = builder.build();
  std::vector<char> is_excluded(graph->nodes.size());
  for (const NodeId node : excluded) is_excluded[node] = 1;
  return sites_like(Structure(*graph), pattern, is_excluded);
}

TEST(LikeSites, AreTheOtherPlacesOfAPattern) {
  EXPECT_EQ(sites_in_layers({4, 5}), (std::vector<Members>{{0, 1}, {8, 9}, {12, 13}}));
}

TEST(LikeSites, TakeTheNearestPlaceOfASeparatePartOnTheSameSide) {
  EXPECT_EQ(sites_in_layers({4, 5, 8}), (std::vector<Members>{{0, 1, 4}, {8, 9, 12}}));
  EXPECT_EQ(sites_in_layers({2, 4, 5}), (std::vector<Members>{{6, 8, 9}, {10, 12, 13}}));
}

TEST(LikeSites, PassOverExcludedNodes) {
  EXPECT_EQ(sites_in_layers({4, 5, 8}, {4}), (std::vector<Members>{{0, 1, 8}, {8, 9, 12}}));
}

}  // namespace
}  // namespace nodediff
