#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/executor.h"

namespace nodediff::faulty {

struct Fault {
  enum class Kind {
    Scale,
    Offset,
    Element,
    Tail,
    Border,
    Transpose,
    Nan,
    Zeros,
    Tf32,
    F16Accumulate,
    Flaky,
    Crash,
    Hang,
    Fused
  };
  std::string node;
  Kind kind = Kind::Scale;
  std::optional<double> argument;

  /// From NODE:KIND[=ARG]. Throws Error.
  static Fault parse(std::string_view text);
  /// Throws Error unless the graph or one of its bodies has the node, and the fault can be planted there.
  void require_plantable(const Graph& graph) const;
};

/// An executor that is `inner` but for these faults. They find their nodes by name, in whatever graph it is given.
std::unique_ptr<Executor> wrap(std::unique_ptr<Executor> inner, std::vector<Fault> faults);

}  // namespace nodediff::faulty
