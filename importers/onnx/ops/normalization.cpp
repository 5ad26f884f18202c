#include "engine/ir/ops/normalization.h"

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

double read_epsilon(NodeReader& node) { return node.real("epsilon", 1e-5F); }

DType read_stash(NodeReader& node) {
  const DType stash = node.dtype("stash_type", DType::Float32);
  require(is_real(stash), "stash_type must be a floating-point type, not {}", name_of(stash));
  return stash;
}

Op read_softmax(NodeReader& node) {
  const bool flatten = node.opset() < 13;
  return op::Softmax{node.integer("axis", flatten ? 1 : -1), flatten, node.op_type() == "LogSoftmax"};
}

Op read_batch_normalization(NodeReader& node) {
  if (!node.flag("spatial", true)) unsupported("the reference has no BatchNormalization with spatial=0");
  if (node.has_output(3) || node.has_output(4))
    unsupported("the specification does not define BatchNormalization's saved mean and variance");
  const bool training = node.opset() >= 14  ? node.flag("training_mode", false)
                        : node.opset() >= 7 ? node.has_output(1) || node.has_output(2)
                                            : !node.flag("is_test", false);
  return op::BatchNormalization{read_epsilon(node), node.real("momentum", 0.9F), training};
}

Op read_layer_normalization(NodeReader& node) {
  return op::LayerNormalization{node.integer("axis", -1), read_epsilon(node), read_stash(node)};
}

Op read_rms_normalization(NodeReader& node) {
  return op::RmsNormalization{node.integer("axis", -1), read_epsilon(node), read_stash(node)};
}

Op read_group_normalization(NodeReader& node) {
  const std::int64_t groups = node.integer("num_groups");
  require(groups > 0, "num_groups must be positive, not {}", groups);
  const bool old = node.opset() < 21;
  return op::GroupNormalization{groups, read_epsilon(node), old, old ? DType::Undefined : read_stash(node)};
}

Op read_lp_normalization(NodeReader& node) {
  return op::LpNormalization{node.integer("axis", -1), node.integer("p", 2)};
}

Op read_mean_variance_normalization(NodeReader& node) {
  return op::MeanVarianceNormalization{node.has("axes") ? node.integers("axes") : Shape{0, 2, 3},
                                       node.real("epsilon", 1e-9F), node.opset() < 29};
}

Op read_lrn(NodeReader& node) {
  return op::Lrn{node.integer("size"), node.real("alpha", 1e-4F), node.real("beta", 0.75F), node.real("bias", 1)};
}

const Rules kRules{
    {"Softmax", read_softmax},
    {"LogSoftmax", read_softmax},
    {"BatchNormalization", read_batch_normalization},
    {"LayerNormalization", read_layer_normalization},
    {"RMSNormalization", read_rms_normalization},
    {"GroupNormalization", read_group_normalization},
    {"InstanceNormalization", [](NodeReader& node) { return op::GroupNormalization{.epsilon = read_epsilon(node)}; }},
    {"LpNormalization", read_lp_normalization},
    {"MeanVarianceNormalization", read_mean_variance_normalization},
    {"LRN", read_lrn},
};

}  // namespace
}  // namespace nodediff::onnx_io
