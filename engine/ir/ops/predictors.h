#pragma once

#include "nodediff/op.h"

// Linear models and trees. Each takes rows of features, [N, F], and gives a row of scores for each.

namespace nodediff::op {

/// What becomes of the raw scores. With labels the outputs are the best label and the scores, else the scores alone.
struct Prediction {
  enum class Transform { None, Softmax, Logistic };
  /// A classifier of two classes may compute only the score s of the second. That of the first is then one of these.
  enum class FirstClass { Computed, Negated, Complement };

  /// How many raw scores a row has.
  std::int64_t targets = 1;
  Transform transform = Transform::None;
  Tensor labels;
  FirstClass first_class = FirstClass::Computed;
  /// The scores have the type of the features. Otherwise they are float32.
  bool keeps_type = false;
};

struct LinearModel {
  static constexpr std::string_view kName = "LinearModel";
  /// A row of F for each target.
  std::vector<double> coefficients;
  /// One for each target.
  std::vector<double> intercepts;
  Prediction prediction;

  OpTraits traits() const { return {.decider = static_cast<bool>(prediction.labels)}; }
};

/// Each tree leads to a leaf, whose votes are aggregated by target.
struct Forest {
  static constexpr std::string_view kName = "Forest";
  enum class Test { AtMost, Below, AtLeast, Above, Equal, Unequal, Member, Leaf };
  enum class Aggregate { Average, Sum, Min, Max };
  struct Vote {
    std::int64_t target = 0;
    double weight = 0;
  };
  struct Node {
    Test test = Test::Leaf;
    std::int64_t feature = 0;
    double threshold = 0;
    std::vector<double> members;
    /// Whether NaN passes the test.
    bool missing_passes = false;
    /// Positions among the nodes.
    std::size_t if_true = 0;
    std::size_t if_false = 0;
    std::vector<Vote> votes;
  };

  std::vector<Node> nodes;
  std::vector<std::size_t> roots;
  Aggregate aggregate = Aggregate::Sum;
  /// One for each target, added to its aggregate.
  std::vector<double> base;
  Prediction prediction;

  static OpTraits traits() { return {.decider = true}; }
};

}  // namespace nodediff::op
