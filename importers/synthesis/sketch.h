#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nodediff/builder.h"

// A generated model as plain data, with the right value of every tensor, so that it can be grown and shrunk.

namespace nodediff {
class Oracle;
}

namespace nodediff::synthesis {

using Names = std::vector<std::string>;

/// A graph input or an initializer.
struct Source {
  std::string name;
  bool constant = false;
  /// Its elements have a meaning, as indices, sizes and scales do, so others would not be valid.
  bool parameter = false;
  /// A bit for each axis that the model declares by a symbol.
  unsigned open_axes = 0;
};

struct Body;

/// A node.
struct Step {
  std::string name;
  /// "Conv", or "com.microsoft::Gelu" outside the default domain.
  std::string op_type;
  /// "" is one that is left out.
  Names inputs;
  Names outputs;
  std::vector<Attribute> attributes;
  std::vector<Body> bodies;
  /// The outer tensors that the bodies read.
  Names captures;
};

struct Body {
  std::string attribute;
  std::vector<std::pair<std::string, Type>> inputs;
  std::vector<Step> steps;
  std::vector<std::pair<std::string, Type>> outputs;
};

struct Sketch {
  int opset = kDefaultOpset;
  std::vector<Source> sources;
  std::vector<Step> steps;
  Names outputs;
  std::map<std::string, Value> values;
  /// It is to be judged on a second run of one load.
  bool warm = false;

  bool is_read(const std::string& tensor) const;
  bool is_symbolic() const;
  /// The type by which a step is listed in a table of operators.
  DType dtype_of(const Step& step) const;
  /// Drops all that no output depends on.
  void prune();
};

std::shared_ptr<const Graph> graph_of(const Sketch& sketch);

/// Adds the values of a step's outputs. False if the step is invalid, or the specification leaves a result open.
bool evaluate(const Step& step, Sketch& sketch, const Oracle& oracle);
/// The same for all steps, after a change.
bool evaluate(Sketch& sketch, const Oracle& oracle);

/// The model and its inputs, a line for each tensor.
Names listing_of(const Sketch& sketch);

}  // namespace nodediff::synthesis
