#include "engine/ir/ops/experts.h"

#include "engine/ir/ops/blocks.h"
#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

using Experts = op::MixtureOfExperts;
using Activation = Experts::Activation;

void refuse(bool used, std::string_view feature) {
  if (used) unsupported("the reference has no experts with {}", feature);
}

Experts read_routing(NodeReader& node, std::size_t up_weights) {
  refuse(node.flag("use_sparse_mixer", false), "use_sparse_mixer");
  Experts op{.chosen = node.integer("k", 1),
             .normalises = node.flag("normalize_routing_weights", false),
             .activation = node.choice<Activation>("activation_type",
                                                   {"relu", "gelu", "silu", "identity", "swiglu", "relu2", "geglu"}),
             .alpha = node.real("activation_alpha", 1),
             .beta = node.real("activation_beta", 0),
             .limit = node.real("swiglu_limit", INFINITY),
             .limits_result = node.flag("swiglu_limit_after_activation", false)};
  const std::int64_t fusion = node.integer("swiglu_fusion", 0);
  require(fusion >= 0 && fusion <= 2, "swiglu_fusion={} is out of range", fusion);
  if (op.activation != Activation::SwiGlu && op.activation != Activation::GeGlu) return op;
  refuse(fusion == 0 && !node.has_input(up_weights), "a gate but neither swiglu_fusion nor fc3");
  require(fusion == 0 || !node.has_input(up_weights), "with swiglu_fusion={} there must be no fc3", fusion);
  op.fusion = static_cast<Experts::Fusion>(fusion);
  return op;
}

Experts read_moe(NodeReader& node) {
  Experts op = read_routing(node, 6);
  op.gate = {.weights = 2, .bias = 3};
  op.down = {.weights = 4, .bias = 5};
  op.up = {.weights = 6, .bias = 7};
  return op;
}

Experts read_qmoe(NodeReader& node) {
  refuse(node.string("quant_type", "int") != "int", "float4 or float8 weights");
  refuse(node.integer("weights_prepacked", -1) == 1, "weights in a provider's own layout");
  for (std::size_t input = 15; input < node.input_count(); ++input)
    refuse(node.has_input(input), "global or activation scales");
  const std::int64_t usual = node.integer("expert_weight_bits", 4);
  const auto projection = [&](std::size_t i) -> Experts::Projection {
    const std::int64_t bits = node.integer(text("fc{}_expert_weight_bits", i + 1), usual);
    refuse(bits != 2 && bits != 4 && bits != 8, text("{} bits", bits));
    return {.weights = 2 + 3 * i, .bias = 4 + 3 * i, .scales = 3 + 3 * i, .zeros = 11 + i, .bits = bits};
  };
  Experts op = read_routing(node, 8);
  op.gate = projection(0);
  op.down = projection(1);
  op.up = projection(2);
  op.block_size = node.integer("block_size", 0);
  require(op.block_size == 0 || op::is_block_size(op.block_size), "block_size={} is no power of two from 16 on",
          op.block_size);
  // By the schema, blocks of 8 bits take int8 at every level.
  op.int8_activations = (node.integer("accuracy_level", 0) == 4 || op.gate.bits == 8) && op.block_size > 0;
  op.mixing_weights = 14;
  return op;
}

const Rules kRules{{"com.microsoft::MoE", read_moe}, {"com.microsoft::QMoE", read_qmoe}};

}  // namespace
}  // namespace nodediff::onnx_io
