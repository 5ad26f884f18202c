#include "engine/trial/ledger.h"

#include <gtest/gtest.h>

namespace nodediff {
namespace {

Ledger of_node(NodeResult node) {
  node.name = "a";
  Ledger ledger({.nodes = {node}});
  if (node.verdict == Verdict::Diverged) ledger.add({.nodes = {"a"}, .ops = {"Relu"}});
  return ledger;
}

TEST(Ledger, KeepsOneFindingForAFaultThatSeveralSamplesShow) {
  Ledger ledger = of_node({.verdict = Verdict::Match});
  ledger.add_sample(of_node({.verdict = Verdict::Diverged}), 1);
  ledger.add_sample(of_node({.verdict = Verdict::Diverged}), 2);
  ledger.add_sample(of_node({.verdict = Verdict::Match}), 3);
  ASSERT_EQ(ledger.findings().size(), 1U);
  EXPECT_EQ(ledger.findings()[0].sample, 1);
  EXPECT_EQ(ledger.result().nodes.at(0).verdict, Verdict::Diverged);
}

TEST(Ledger, LetsASampleButNoVariantLeaveANodeUnchecked) {
  Ledger ledger = of_node({.verdict = Verdict::Match});
  ledger.add_variant(of_node({.verdict = Verdict::Unchecked}), 0);
  EXPECT_EQ(ledger.status(false), Status::Pass);
  ledger.add_sample(of_node({.verdict = Verdict::Unchecked}), 1);
  EXPECT_EQ(ledger.status(false), Status::Inconclusive);
}

TEST(Ledger, LetsAVariantVouchOnlyForANodeThatWasBlind) {
  for (const bool blind : {true, false}) {
    Ledger ledger = of_node({.verdict = Verdict::Unchecked, .blind = blind});
    ledger.add_variant(of_node({.verdict = Verdict::Match}), 0);
    EXPECT_EQ(ledger.status(false), blind ? Status::Pass : Status::Inconclusive);
  }
}

TEST(Ledger, GivesBackTheFindingsThatAreAccepted) {
  Ledger ledger = of_node({.verdict = Verdict::Diverged});
  ledger.add({.kind = FindingKind::Precision});
  const auto accepted = ledger.accept([](const Finding& finding) { return finding.kind == FindingKind::Values; });
  ASSERT_EQ(accepted.size(), 1U);
  EXPECT_EQ(accepted[0].nodes, std::vector<std::string>{"a"});
  EXPECT_EQ(ledger.status(false), Status::Diverged);
  ledger.accept([](const Finding&) { return true; });
  EXPECT_EQ(ledger.status(false), Status::Pass);
}

}  // namespace
}  // namespace nodediff
