#pragma once

#include <gtest/gtest.h>

#include "nodediff/check.h"
#include "nodediff/compare.h"

// For EXPECT_TRUE(passes(...)), which prints the report if it fails. What went unchecked does not pass.

namespace nodediff {

inline ::testing::AssertionResult passes(const CheckResult& result) {
  if (result.status == Status::Pass) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '\n' << to_string(result);
}

inline ::testing::AssertionResult passes(const std::optional<Finding>& finding) {
  if (!finding) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '\n' << to_string(*finding);
}

inline ::testing::AssertionResult passes(const NodeCheck& result) {
  if (result.verdict == Verdict::Unchecked) return ::testing::AssertionFailure() << "unchecked: " << result.reason;
  return passes(result.finding);
}

}  // namespace nodediff
