#pragma once

#include <string>

#include "nodediff/op.h"

namespace nodediff::op {

struct Einsum {
  static constexpr std::string_view kName = "Einsum";
  /// The labels of each input: a letter per axis, and at most one '.' for all other axes.
  std::vector<std::string> inputs;
  std::string output;

  static OpTraits traits() { return {.product = true}; }
};

struct Determinant {
  static constexpr std::string_view kName = "Determinant";
};

/// The negative log-likelihood. Inputs: log-probabilities shaped [N, C, ...], targets, optional class weights.
struct Loss {
  static constexpr std::string_view kName = "Loss";
  enum class Reduction { Mean, Sum, None };
  Reduction reduction = Reduction::Mean;
  std::optional<std::int64_t> ignored;
  /// Input 0 holds scores, and output 1 their log-softmax.
  bool from_scores = false;
};

}  // namespace nodediff::op
