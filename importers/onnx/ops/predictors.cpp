#include "engine/ir/ops/predictors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "engine/support/text.h"
#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

using op::Forest;
using op::Prediction;
using Integers = std::vector<std::int64_t>;

/// With `labels`, the attribute that may hold them as integers, there is a target for each.
Prediction read_prediction(NodeReader& node, std::string_view labels) {
  Prediction prediction{.transform =
                            node.choice<Prediction::Transform>("post_transform", {"NONE", "SOFTMAX", "LOGISTIC"})};
  if (labels.empty()) return prediction;
  prediction.labels = integers_or_strings(node, labels, "classlabels_strings");
  prediction.targets = prediction.labels.size();
  if (prediction.targets < 2) unsupported("the specification does not say what a classifier of one class gives");
  return prediction;
}

void set_regression_targets(Prediction& prediction, std::int64_t targets) {
  require(targets >= 1 && targets < (1 << 24), "{} targets are out of range", targets);
  if (targets == 1 && prediction.transform != Prediction::Transform::None)
    unsupported("runtimes do not agree on whether post_transform applies to a single target");
  prediction.targets = targets;
}

/// One for each target. No values stand for zeros.
std::vector<double> per_target(std::vector<double> values, const Prediction& prediction, std::string_view name) {
  if (values.empty()) values.resize(prediction.targets);
  if (std::ssize(values) != prediction.targets)
    unsupported("the specification does not say what {} {} mean for {}", values.size(), name,
                counted(prediction.targets, "score"));
  return values;
}

op::LinearModel read_linear_model(NodeReader& node) {
  const bool classifies = node.op_type() == "LinearClassifier";
  Prediction prediction = read_prediction(node, classifies ? "classlabels_ints" : "");
  if (!classifies) set_regression_targets(prediction, node.integer("targets", 1));
  node.ignore("multi_class");
  return {node.reals("coefficients"), per_target(node.reals("intercepts"), prediction, "intercepts"), prediction};
}

/// Floats, or a tensor of either precision.
std::vector<double> read_reals(NodeReader& node, const std::string& name) {
  const std::vector<double> floats = node.reals(name);
  return node.has(name + "_as_tensor") ? node.tensor(name + "_as_tensor").to_reals() : floats;
}

/// A list with an entry for each of `count` nodes or votes.
template <class T>
std::vector<T> column(std::vector<T> values, std::size_t count, std::string_view name) {
  require(values.size() == count, "{} must have {} entries, not {}", name, count, values.size());
  return values;
}

Integers integer_column(NodeReader& node, const std::string& name, std::size_t count) {
  return column(node.integers(name), count, name);
}

/// The nodes, with what all versions of the operators describe alike.
std::vector<Forest::Node> read_splits(NodeReader& node, const std::vector<double>& thresholds) {
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  std::vector<Forest::Node> nodes(thresholds.size());
  const Integers features = integer_column(node, "nodes_featureids", nodes.size());
  Integers missing = node.integers("nodes_missing_value_tracks_true");
  missing.resize(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i)
    nodes[i] = {.feature = features[i], .threshold = thresholds[i], .missing_passes = missing[i] != 0};
  return nodes;
}

Forest::Test test_named(const std::string& name) {
  static const std::vector<std::string> kNames{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                               "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (name == "LEAF") return Forest::Test::Leaf;
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) unsupported("the reference does not know the node mode '{}'", name);
  return static_cast<Forest::Test>(found - kNames.begin());
}

Forest::Vote vote_for(std::int64_t target, double weight, const Prediction& prediction) {
  require(target >= 0 && target < prediction.targets, "target {} is out of range", target);
  return {target, weight};
}

/// Trees whose nodes go by the number of their tree and their own. The votes' attributes start with `prefix`.
void read_numbered_trees(NodeReader& node, const std::string& prefix, Forest& op) {
  op.nodes = read_splits(node, read_reals(node, "nodes_values"));
  const std::size_t count = op.nodes.size();
  const Integers trees = integer_column(node, "nodes_treeids", count);
  const Integers ids = integer_column(node, "nodes_nodeids", count);
  const Integers if_true = integer_column(node, "nodes_truenodeids", count);
  const Integers if_false = integer_column(node, "nodes_falsenodeids", count);
  const std::vector<std::string> modes = column(node.strings("nodes_modes"), count, "nodes_modes");
  std::map<std::pair<std::int64_t, std::int64_t>, std::size_t> positions;
  for (std::size_t i = 0; i < count; ++i)
    require(positions.emplace(std::pair(trees[i], ids[i]), i).second, "tree {} has node {} twice", trees[i], ids[i]);
  const auto position_of = [&](std::int64_t tree, std::int64_t id) {
    const auto found = positions.find({tree, id});
    require(found != positions.end(), "tree {} has no node {}", tree, id);
    return found->second;
  };
  std::set<std::int64_t> rooted;
  for (std::size_t i = 0; i < count; ++i) {
    if (rooted.insert(trees[i]).second) op.roots.push_back(i);
    op.nodes[i].test = test_named(modes[i]);
    if (op.nodes[i].test == Forest::Test::Leaf) continue;
    op.nodes[i].if_true = position_of(trees[i], if_true[i]);
    op.nodes[i].if_false = position_of(trees[i], if_false[i]);
  }
  const std::vector<double> weights = read_reals(node, prefix + "_weights");
  const Integers voting_trees = integer_column(node, prefix + "_treeids", weights.size());
  const Integers leaves = integer_column(node, prefix + "_nodeids", weights.size());
  const Integers targets = integer_column(node, prefix + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    op.nodes[position_of(voting_trees[i], leaves[i])].votes.push_back(vote_for(targets[i], weights[i], op.prediction));
  op.base = per_target(read_reals(node, "base_values"), op.prediction, "base values");
}

Forest read_tree_regressor(NodeReader& node) {
  using enum Forest::Aggregate;
  Forest op{.prediction = read_prediction(node, "")};
  op.aggregate =
      std::array{Sum, Average, Min, Max}[node.choice<int>("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  set_regression_targets(op.prediction, node.integer("n_targets", 1));
  read_numbered_trees(node, "target", op);
  return op;
}

Forest read_tree_classifier(NodeReader& node) {
  Forest op{.prediction = read_prediction(node, "classlabels_int64s")};
  Prediction& prediction = op.prediction;
  // For two classes, converters put all votes in column 0 and mean the second class: its probability or its margin.
  const Integers classes = node.integers("class_ids");
  if (prediction.targets == 2 && std::ranges::count(classes, 1) == 0) {
    if (prediction.transform == Prediction::Transform::Softmax)
      unsupported("the specification does not say what the softmax of a single score is");
    const bool is_probability = prediction.transform == Prediction::Transform::None &&
                                std::ranges::none_of(read_reals(node, "class_weights"), [](double w) { return w < 0; });
    prediction.first_class = is_probability ? Prediction::FirstClass::Complement : Prediction::FirstClass::Negated;
    prediction.targets = 1;
  }
  read_numbered_trees(node, "class", op);
  return op;
}

/// An enumeration that is given by its number, of which the reference knows those up to `last`.
template <class Enum>
Enum numbered(std::int64_t number, Enum last, std::string_view name) {
  if (number < 0 || number > static_cast<std::int64_t>(last))
    unsupported("the reference does not know {}={}", name, number);
  return static_cast<Enum>(number);
}

/// The leaves are listed apart from the splits. Here they follow them.
Forest read_tree_ensemble(NodeReader& node) {
  Forest op{.nodes = read_splits(node, node.tensor("nodes_splits").to_reals()),
            .aggregate = numbered(node.integer("aggregate_function", 1), Forest::Aggregate::Max, "aggregate_function")};
  op.prediction.transform =
      numbered(node.integer("post_transform", 0), Prediction::Transform::Logistic, "post_transform");
  op.prediction.keeps_type = true;
  set_regression_targets(op.prediction, node.integer("n_targets", 1));
  op.base.resize(op.prediction.targets);
  const std::size_t splits = op.nodes.size();
  const std::vector<double> weights = node.tensor("leaf_weights").to_reals();
  const Integers targets = integer_column(node, "leaf_targetids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i)
    op.nodes.push_back({.votes = {vote_for(targets[i], weights[i], op.prediction)}});
  const auto position_of = [&](std::int64_t id, std::int64_t is_leaf) {
    require(id >= 0 && id < (is_leaf != 0 ? weights.size() : splits), "there is no {} {}",
            is_leaf != 0 ? "leaf" : "node", id);
    return id + (is_leaf != 0 ? splits : 0);
  };
  const Integers modes = column(node.tensor("nodes_modes").to_integers(), splits, "nodes_modes");
  const Integers if_true = integer_column(node, "nodes_truenodeids", splits);
  const Integers if_false = integer_column(node, "nodes_falsenodeids", splits);
  const Integers true_leaves = integer_column(node, "nodes_trueleafs", splits);
  const Integers false_leaves = integer_column(node, "nodes_falseleafs", splits);
  // The sets lie end to end, with NaN after each.
  const auto members =
      node.has("membership_values") ? node.tensor("membership_values").to_reals() : std::vector<double>();
  std::size_t next = 0;
  for (std::size_t i = 0; i < splits; ++i) {
    Forest::Node& split = op.nodes[i];
    split.test = numbered(modes[i], Forest::Test::Member, "nodes_modes");
    split.if_true = position_of(if_true[i], true_leaves[i]);
    split.if_false = position_of(if_false[i], false_leaves[i]);
    if (split.test != Forest::Test::Member) continue;
    for (; next < members.size() && !std::isnan(members[next]); ++next) split.members.push_back(members[next]);
    ++next;
  }
  for (const std::int64_t root : node.integers("tree_roots")) op.roots.push_back(position_of(root, 0));
  return op;
}

const Rules kRules{
    {"ai.onnx.ml::LinearClassifier", read_linear_model},
    {"ai.onnx.ml::LinearRegressor", read_linear_model},
    {"ai.onnx.ml::TreeEnsemble", read_tree_ensemble},
    {"ai.onnx.ml::TreeEnsembleClassifier", read_tree_classifier},
    {"ai.onnx.ml::TreeEnsembleRegressor", read_tree_regressor},
};

}  // namespace
}  // namespace nodediff::onnx_io
