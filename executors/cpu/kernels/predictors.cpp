#include "engine/ir/ops/predictors.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"

namespace nodediff::cpu {
namespace {

using op::Forest;
using op::Prediction;

/// A score, and the scale of its rounding error.
struct Score {
  double value = 0;
  double scale = 0;
};

using Scores = std::vector<Score>;
/// Fills an empty Sum for each target, from one row of features.
using Scorer = std::function<void(std::span<const double> features, std::span<Sum> sums)>;

Score score_of(const Sum& sum, DType dtype) {
  long double total = sum.bias;
  for (const double term : sum.terms) total += term;
  return {static_cast<double>(total), refined_scale(sum, dtype)};
}

Scores with_first_class(Prediction::FirstClass rule, Scores scores) {
  if (rule == Prediction::FirstClass::Computed) return scores;
  const Score second = scores[0];
  const double first = (rule == Prediction::FirstClass::Complement ? 1 : 0) - second.value;
  return {{first, second.scale + std::fabs(first)}, second};
}

std::size_t best_of(const Scores& scores) {
  return std::ranges::max_element(scores, {}, &Score::value) - scores.begin();
}

void transform(Prediction::Transform kind, Scores& scores) {
  if (kind == Prediction::Transform::None) return;
  if (kind == Prediction::Transform::Logistic) {
    for (Score& score : scores) {
      const double y = 1 / (1 + std::exp(-score.value));
      score = {y, y * (1 + (1 - y) * score.scale)};
    }
    return;
  }
  const double largest = scores[best_of(scores)].value;
  double total = 0;
  double total_scale = 0;
  for (Score& score : scores) {
    // From here the scale is relative.
    score = {std::exp(score.value - largest), score.scale + std::min(largest - score.value, 200.0)};
    total += score.value;
    total_scale += score.value * score.scale;
  }
  const double shared = total_scale / total + std::sqrt(static_cast<double>(scores.size()) / 9 + 2);
  for (Score& score : scores) score = {score.value / total, score.value / total * (score.scale + shared)};
}

/// The best class, then the others that rounding could make the best.
std::vector<std::int64_t> contenders_of(const Scores& scores) {
  const std::size_t best = best_of(scores);
  std::vector<std::int64_t> contenders{static_cast<std::int64_t>(best)};
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const double reach = kSigmas * unit_of(DType::Float32) * (scores[i].scale + scores[best].scale);
    const bool beaten = scores[best].value - scores[i].value > reach;
    if (i != best && !beaten) contenders.push_back(static_cast<std::int64_t>(i));
  }
  return contenders;
}

void write_labels(const Tensor& labels, const std::vector<std::vector<std::int64_t>>& contenders, Call& call) {
  const Rounding& rounding = call.rounding();
  std::vector<std::int64_t> chosen;
  for (const auto& row : contenders)
    chosen.push_back(row[rounding.shadow ? mix(rounding.seed, chosen.size()) % row.size() : 0]);
  call.set(0, take(labels, 0, chosen));
  const auto is_tied = [](const auto& row) { return row.size() > 1; };
  if (rounding.shadow || rounding.values_only || std::ranges::none_of(contenders, is_tied)) return;
  if (labels.dtype() == DType::String)
    unsupported("two classes tie on these inputs, and a text has only one right value");
  const auto numbers = labels.span<const std::int64_t>();
  Budget& budget = call.budget(0);
  budget = {.low = take(labels, 0, chosen), .high = take(labels, 0, chosen)};
  for (std::size_t row = 0; row < contenders.size(); ++row) {
    const auto [low, high] = std::ranges::minmax(contenders[row], {}, [&](std::int64_t i) { return numbers[i]; });
    budget.low.span<std::int64_t>()[row] = numbers[low];
    budget.high.span<std::int64_t>()[row] = numbers[high];
  }
}

void predict(const Prediction& prediction, Call& call, const Scorer& scorer) {
  op::require_numeric(call, 0);
  require_rank(call, 0, 1, 2);
  const std::int64_t rows = call.rank(0) == 1 ? 1 : call.shape(0)[0];
  const std::int64_t features = call.shape(0).back();
  const std::int64_t columns = prediction.labels ? prediction.labels.size() : prediction.targets;
  const std::size_t output = prediction.labels ? 1 : 0;
  const DType dtype = prediction.keeps_type ? call.dtype(0) : DType::Float32;
  call.declare(output, {dtype, {rows, columns}});
  // Integer features are taken as float32.
  const std::vector<double> x =
      (is_real(call.dtype(0)) ? call.tensor(0) : convert(call.tensor(0), DType::Float32)).to_reals();
  const std::span<double> values = call.real_output(output);
  const std::span<double> scales = call.scales(output);
  // As for Sigmoid.
  if (prediction.transform == Prediction::Transform::Logistic) call.budget(output).floor = 1;
  std::vector<std::vector<std::int64_t>> contenders(rows);
  parallel_for(rows, 16, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      std::vector<Sum> sums(prediction.targets);
      scorer(std::span(x).subspan(row * features, features), sums);
      Scores scores;
      for (const Sum& sum : sums) scores.push_back(score_of(sum, dtype));
      scores = with_first_class(prediction.first_class, std::move(scores));
      contenders[row] = contenders_of(scores);
      transform(prediction.transform, scores);
      for (std::int64_t column = 0; column < columns; ++column) {
        values[row * columns + column] = scores[column].value;
        scales[row * columns + column] = scores[column].scale;
      }
    }
  });
  if (prediction.labels) write_labels(prediction.labels, contenders, call);
}

void linear_model(const op::LinearModel& op, Call& call) {
  require_rank(call, 0, 1, 2);
  const std::int64_t features = call.shape(0).back();
  if (op.prediction.labels && std::ssize(op.coefficients) == features)
    unsupported("the specification does not say what a classifier with one row of coefficients gives");
  require(std::ssize(op.coefficients) == op.prediction.targets * features, "{} coefficients do not fit {} of {}",
          op.coefficients.size(), counted(op.prediction.targets, "score"), counted(features, "feature"));
  predict(op.prediction, call, [&](std::span<const double> x, std::span<Sum> sums) {
    for (std::size_t target = 0; target < sums.size(); ++target) {
      for (std::size_t k = 0; k < x.size(); ++k)
        sums[target].terms.push_back(op.coefficients[target * x.size() + k] * x[k]);
      sums[target].bias = op.intercepts[target];
    }
  });
}

bool passes(const Forest::Node& node, double x) {
  if (std::isnan(x)) return node.missing_passes;
  switch (node.test) {
    using enum Forest::Test;
    case AtMost:
      return x <= node.threshold;
    case Below:
      return x < node.threshold;
    case AtLeast:
      return x >= node.threshold;
    case Above:
      return x > node.threshold;
    case Equal:
      return x == node.threshold;
    case Unequal:
      return x != node.threshold;
    default:
      return std::ranges::count(node.members, x) > 0;
  }
}

const Forest::Node& leaf_of(const Forest& forest, std::size_t root, std::span<const double> x) {
  const Forest::Node* node = &forest.nodes[root];
  for (std::size_t depth = 0; node->test != Forest::Test::Leaf; ++depth) {
    require(depth < forest.nodes.size(), "a tree has a cycle");
    require(node->feature >= 0 && node->feature < std::ssize(x), "a tree reads feature {}, but there are {}",
            node->feature, x.size());
    node = &forest.nodes[passes(*node, x[node->feature]) ? node->if_true : node->if_false];
  }
  return *node;
}

void forest(const Forest& op, Call& call) {
  predict(op.prediction, call, [&](std::span<const double> x, std::span<Sum> sums) {
    using enum Forest::Aggregate;
    const double divisor = op.aggregate == Average ? static_cast<double>(op.roots.size()) : 1;
    for (const std::size_t root : op.roots) {
      for (const Forest::Vote& vote : leaf_of(op, root, x).votes)
        sums[vote.target].terms.push_back(vote.weight / divisor);
    }
    for (std::size_t target = 0; target < sums.size(); ++target) {
      std::vector<double>& terms = sums[target].terms;
      if (op.aggregate == Min && !terms.empty()) terms = {std::ranges::min(terms)};
      if (op.aggregate == Max && !terms.empty()) terms = {std::ranges::max(terms)};
      sums[target].bias = op.base[target];
    }
  });
}

const Kernels kKernels{kernel(linear_model), kernel(forest)};

}  // namespace
}  // namespace nodediff::cpu
