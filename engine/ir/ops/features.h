#pragma once

#include "nodediff/op.h"

// What a pipeline does to features before a predictor. They lie along the last axis, and a list of parameters has
// one for each feature or one for all.

namespace nodediff::op {

/// (x - offset) scale, as float32.
struct Scaler {
  static constexpr std::string_view kName = "Scaler";
  std::vector<double> offsets;
  std::vector<double> scales;

  static TensorTypes infer(const Operands& in) { return {{DType::Float32, in.shape(0)}}; }
};

/// Divides each row by its largest element or its norm, unless that is 0. The result is float32.
struct Normalizer {
  static constexpr std::string_view kName = "Normalizer";
  enum class Norm { Max, L1, L2 };
  Norm norm = Norm::Max;

  static TensorTypes infer(const Operands& in) { return {{DType::Float32, in.shape(0)}}; }
};

/// x > threshold ? 1 : 0
struct Binarizer {
  static constexpr std::string_view kName = "Binarizer";
  double threshold = 0;

  static OpTraits traits() { return {.elementwise = true, .decider = true}; }
  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

/// Puts a substitute in the place of each element that equals `missing`, which may be NaN.
struct Imputer {
  static constexpr std::string_view kName = "Imputer";
  Tensor missing;
  Tensor substitutes;

  static OpTraits traits() { return {.decider = true}; }
  static TensorTypes infer(const Operands& in) { return {in.type(0)}; }
};

/// Replaces each element by the value of its key. NaN equals NaN, and the last of equal keys counts.
struct Lookup {
  static constexpr std::string_view kName = "Lookup";
  struct Table {
    Tensor keys;
    Tensor values;
    Tensor fallback;
  };
  /// The first whose keys have the input's type applies.
  std::vector<Table> tables;

  static OpTraits traits() { return {.elementwise = true, .decider = true}; }
};

/// Adds an axis that holds 1 at the element's category and 0 elsewhere. Reals are truncated first.
struct OneHotEncoder {
  static constexpr std::string_view kName = "OneHotEncoder";
  Tensor categories;
  bool allows_unknown = true;

  static OpTraits traits() { return {.decider = true}; }
};

/// Inputs: X, the positions of the features to keep. A vector counts as one row.
struct SelectFeatures {
  static constexpr std::string_view kName = "SelectFeatures";
  static OpTraits traits() { return {.moves = true}; }
};

/// Joins the rows of its inputs as float32, each cut or padded with zeros to its width.
struct JoinFeatures {
  static constexpr std::string_view kName = "JoinFeatures";
  std::vector<std::int64_t> widths;
};

}  // namespace nodediff::op
