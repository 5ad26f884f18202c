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

/// The node that a Fused fault needs beside this one: it makes the first input that is computed. kAbsent if none does.
NodeId producer_of(const Graph& graph, const Node& node);

/// A node's first output with the fault done to it. Throws Unsupported where the fault cannot apply to such a value.
Value damage(const Fault& fault, const Value& output);

/// What the node gives if its sums are kept in float16. Throws Unsupported if it has none.
Tensor accumulate_in_half(const Node& node, const Values& inputs);

/// An executor that is `inner` but for these faults. They find their nodes by name, in whatever graph it is given.
std::unique_ptr<Executor> wrap(std::unique_ptr<Executor> inner, std::vector<Fault> faults);

}  // namespace nodediff::faulty
