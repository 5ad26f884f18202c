#pragma once

#include "nodediff/graph.h"

// Operators that run the bodies of their node.

namespace nodediff::op {

/// What a node inherits from the operators in its bodies.
inline OpTraits traits_within(const Node& node) {
  OpTraits traits;
  for (const auto& body : node.bodies) {
    for (const Node& inner : body->nodes) {
      traits.product = traits.product || inner.op.traits().product;
      traits.decider = traits.decider || inner.op.traits().decider || inner.op.traits().discretises;
      traits.random = traits.random || inner.op.traits().random;
    }
  }
  return traits;
}

/// Input: the condition.
struct If {
  static constexpr std::string_view kName = "If";
  OpTraits within;
  std::size_t then_body = 0;
  std::size_t else_body = 1;

  OpTraits traits() const { return within; }
};

/// Inputs: optional trip count, optional condition, carried values. Outputs: the carried values, then the stacked
/// results of all iterations.
struct Loop {
  static constexpr std::string_view kName = "Loop";
  /// A loop that goes on for longer is taken to be endless.
  static constexpr std::int64_t kMostIterations = 1'000'000;
  OpTraits within;
  std::size_t carried = 0;

  OpTraits traits() const { return within; }
};

/// Inputs and outputs: the states, then the scanned tensors.
struct Scan {
  static constexpr std::string_view kName = "Scan";
  struct Scanned {
    std::int64_t axis = 0;
    bool reverse = false;
  };

  OpTraits within;
  std::size_t states = 0;
  std::vector<Scanned> inputs;
  std::vector<Scanned> outputs;
  /// Every tensor has a batch axis in front, and an optional first input gives each item's length.
  bool batched = false;

  OpTraits traits() const { return within; }
};

/// Runs the body on each item of input 0. Other sequences go along with it; tensors stay the same.
struct SequenceMap {
  static constexpr std::string_view kName = "SequenceMap";
  OpTraits within;

  OpTraits traits() const { return within; }
};

/// A call of a function that the model defines. The body takes the inputs that are present.
struct FunctionCall {
  static constexpr std::string_view kName = "FunctionCall";
  OpTraits within;

  OpTraits traits() const { return within; }
};

}  // namespace nodediff::op
