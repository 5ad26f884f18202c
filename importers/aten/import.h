#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/support/json.h"
#include "nodediff/graph.h"

namespace nodediff::aten {

/// A trace of PyTorch's calls, as a graph. A call becomes any number of nodes.
struct Program {
  /// Null if no output can be computed.
  std::shared_ptr<const Graph> graph;
  /// One per input of the graph.
  Values inputs;
  /// One per output of the trace; absent for one that lies behind a call without a meaning.
  std::vector<ValueId> outputs;
  /// By node: the call that it is a part of.
  std::vector<std::size_t> calls;
  /// By call: why it has no meaning here.
  std::map<std::size_t, std::string> unknown;
};

/// The operators that have a rule, each as NAME or NAME.OVERLOAD. The tracer decomposes all others.
std::vector<std::string> operator_names();

/// Takes the `inputs`, `steps` and `outputs` that python/nodediff/torch/program.py writes, and a tensor per input.
/// Throws Error if the trace is malformed.
Program import_program(const JsonValue& trace, const std::vector<Tensor>& inputs);

/// Of an object with a `dtype` and a `shape`.
TensorType read_type(const JsonValue& tensor);
Shape read_integers(const JsonValue& list);

}  // namespace nodediff::aten
