#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "nodediff/builder.h"
#include "nodediff/executor.h"
#include "nodediff/result.h"

// These throw Error for bad usage or input. A wrong answer is never an exception.

namespace nodediff {

std::shared_ptr<const Graph> load_model(const std::string& path);
/// One of the program's executors, as in "ort:opt=none". Throws Unsupported if it cannot run on this machine.
std::unique_ptr<Executor> open_executor(std::string_view spec);

struct CheckOptions {
  /// Gives the right outputs from the inputs, in place of the float64 reference. Only the graph's outputs are then
  /// judged, as `compare` judges them.
  std::function<Values(const Values& inputs)> reference = {};
  /// With either of these, an element may be off by atol + rtol |expected|, in place of the derived budget.
  std::optional<double> atol = {};
  std::optional<double> rtol = {};
  /// Accepted on top of what the executor declares.
  Arithmetic allow = {};
  /// Each node alone only, which does not test fusions.
  bool quick = false;
  bool allow_unchecked = false;
  std::uint64_t seed = 0;
  /// As --thorough, --steps and --min-sqnr.
  bool thorough = false;
  int steps = 0;
  std::optional<double> min_sqnr = {};
  /// As --reference-device: "auto", "cpu", "cuda" or "cuda-host". Throws Unsupported if that cannot run here.
  std::string reference_device = "auto";
};

/// What `nodediff check` does, on one value per input of the graph. The result has one candidate.
CheckResult check(const Graph& graph, const Values& inputs, Executor& candidate, const CheckOptions& options = {});
/// The same on generated inputs, and so also in other shapes and ranges.
CheckResult check(const Graph& graph, Executor& candidate, const CheckOptions& options = {});
/// The same for outputs that the caller has computed, one per output of the graph.
CheckResult check(const Graph& graph, const Values& inputs, const Values& outputs, const CheckOptions& options = {});

/// The terminal report.
std::string to_string(const CheckResult& result);

struct NodeCheck {
  Verdict verdict = Verdict::Unchecked;
  /// The reference's outputs, which a runtime may carry on with in place of its own. None if the node is unchecked.
  Values expected;
  /// Set if it diverged.
  std::optional<Finding> finding;
  /// Set if it is unchecked.
  std::string reason;
};

/// Judges what a live runtime got from one operator. `Value()` stands for an input or output that is left out. Any
/// number of threads may call it at once.
NodeCheck check_node(const Operator& op, const Values& inputs, const Values& actual, int opset = kDefaultOpset,
                     const CheckOptions& options = {});

}  // namespace nodediff
