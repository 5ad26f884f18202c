// Usage: nodediff-library-check MODEL EXECUTOR
// Checks through the installed headers alone. Prints the kind, scope and nodes of each finding on a line, and exits as
// the program does.

#include <array>
#include <cstdio>

#include "nodediff/check.h"
#include "nodediff/data.h"

namespace {

/// In the order of the enumerations, to which a release may only append.
constexpr std::array kKinds{"values",           "precision", "nonfinite",     "shape", "type",
                            "nondeterministic", "unwritten", "out-of-bounds", "crash"};
constexpr std::array kScopes{"node", "fused", "stretch"};
constexpr std::array kExitStatuses{0, 1, 3, 2};

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  const auto graph = nodediff::load_model(words[1]);
  const auto executor = nodediff::open_executor(words[2]);
  const nodediff::CheckResult result = nodediff::check(*graph, nodediff::random_inputs(*graph), *executor);
  for (const nodediff::Finding& finding : result.candidates.front().findings) {
    std::printf("%s %s", kKinds.at(static_cast<std::size_t>(finding.kind)),
                kScopes.at(static_cast<std::size_t>(finding.scope)));
    for (const std::string& node : finding.nodes) std::printf(" %s", node.c_str());
    std::puts("");
  }
  return kExitStatuses.at(static_cast<std::size_t>(result.status));
}
