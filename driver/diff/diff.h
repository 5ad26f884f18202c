#pragma once

#include <optional>
#include <string>

#include "nodediff/result.h"

namespace nodediff {

/// Everything that `nodediff diff` can be told, but for where its reports go.
struct DiffRequest {
  /// Tensor files or folders.
  std::string expected;
  std::string actual;
  std::optional<double> atol;
  std::optional<double> rtol;
  /// A tensor that only one side has does not make the result inconclusive.
  bool allow_unchecked = false;
};

/// Compares tensors of the same name. Each stands in the result as a node of its one candidate. Throws Error for a
/// file that cannot be read, and where no name is on both sides.
CheckResult run_diff(const DiffRequest& request);

/// The terminal report of such a result.
std::string diff_text(const CheckResult& result);

}  // namespace nodediff
