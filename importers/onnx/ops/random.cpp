#include "engine/ir/ops/random.h"

#include <bit>

#include "engine/ir/ops/elementwise.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

using Distribution = op::Random::Distribution;

std::uint64_t read_seed(NodeReader& node) {
  return node.has("seed") ? std::bit_cast<std::uint64_t>(node.real("seed")) : mix(0, node.node().name);
}

op::Random read_random(NodeReader& node, Distribution distribution, bool like) {
  op::Random op{distribution, node.dtype("dtype", like ? DType::Undefined : DType::Float32), read_seed(node)};
  if (!like) op.shape = node.integers("shape");
  if (distribution == Distribution::Normal) {
    op.offset = node.real("mean", 0);
    op.spread = node.real("scale", 1);
  } else if (distribution == Distribution::Uniform) {
    op.offset = node.real("low", 0);
    op.spread = node.real("high", 1) - op.offset;
  }
  return op;
}

op::Multinomial read_multinomial(NodeReader& node) {
  return {node.integer("sample_size", 1), node.dtype("dtype", DType::Int32), read_seed(node)};
}

/// It is random unless the model fixes it to inference or to a ratio of 0.
Op read_dropout(NodeReader& node) {
  const auto is_zero = [&](std::size_t input) {
    const Value value = node.constant(input);
    return value && value.tensor().to_reals() == std::vector<double>{0};
  };
  if (node.has_input(2) && !is_zero(1) && !is_zero(2))
    return op::TrainingDropout{mix(node.integer("seed", 0), node.node().name)};
  if (node.opset() < 7 && !node.flag("is_test", false)) unsupported("Dropout is random in training");
  node.ignore(node.opset() < 12 ? "ratio" : "seed");
  return op::Dropout{node.opset() >= 10, node.opset() >= 12};
}

const Rules kRules{
    {"RandomNormal", [](NodeReader& node) { return read_random(node, Distribution::Normal, false); }},
    {"RandomNormalLike", [](NodeReader& node) { return read_random(node, Distribution::Normal, true); }},
    {"RandomUniform", [](NodeReader& node) { return read_random(node, Distribution::Uniform, false); }},
    {"RandomUniformLike", [](NodeReader& node) { return read_random(node, Distribution::Uniform, true); }},
    {"Bernoulli", [](NodeReader& node) { return read_random(node, Distribution::Bernoulli, true); }},
    {"Multinomial", read_multinomial},
    {"Dropout", read_dropout},
};

}  // namespace
}  // namespace nodediff::onnx_io
