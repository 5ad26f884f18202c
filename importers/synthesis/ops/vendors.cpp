// The operators of com.microsoft and ai.onnx.ml. Those of com.microsoft have no schema here, so nothing checks their
// types.
#include "engine/support/text.h"
#include "importers/synthesis/grids.h"

namespace nodediff::synthesis {
namespace {

using Reals = std::vector<double>;

Reals some_reals(Dice& dice, std::int64_t count) {
  return dice.elements(DType::Float32, {count}, Spread::Plain).to_reals();
}

Term float_operand(Draw& d, std::int64_t least, std::int64_t most) {
  const Term x = d.operand({least, most, false, Spread::Plain});
  Draw::need(x.dtype() == DType::Float32 || x.dtype() == DType::Float16);
  return x;
}

Term activation(Draw& d) {
  const Term x = float_operand(d, 1, 4);
  const bool has_bias = d.op_type().ends_with("BiasGelu") || (d.op_type().ends_with("FastGelu") && d.chance(0.5));
  return d.node({x, has_bias ? d.weights(x.dtype(), {x[-1]}) : Term()},
                {d.op_type().ends_with("QuickGelu") ? d.maybe("alpha", {1.0, 0.4}) : Setting()});
}

Term fused_conv(Draw& d) {
  const Term x = feature_map(d);
  Draw::need(x.dtype() == DType::Float32);
  const std::int64_t size = d.pick({1, 3});
  const std::int64_t filters = d.pick<std::int64_t>({x[1], 3, 8, 16});
  const Term weights = d.weights(x.dtype(), joined({filters, x[1]}, Shape(x.rank() - 2, size)), 0.3);
  const Term bias = d.chance(0.7) ? d.weights(x.dtype(), {filters}) : Term();
  const Term summed = d.chance(0.4) ? d.partner(x.dtype(), resized(x.shape(), 1, filters)) : Term();
  const std::string name = d.pick({"Relu", "Tanh", "Sigmoid", "Clip", "HardSigmoid", "LeakyRelu"});
  const Reals parameters = name == "Clip" ? Reals{-1, 2} : name == "HardSigmoid" ? Reals{0.1, 0.4} : Reals{0.2};
  return d.node({x, weights, bias, summed}, {{"pads", Shape(2 * (x.rank() - 2), size / 2)},
                                             {"activation", name.c_str()},
                                             name == "Clip" || name == "HardSigmoid" || name == "LeakyRelu"
                                                 ? Setting("activation_params", parameters)
                                                 : Setting()});
}

Term fused_product(Draw& d) {
  const bool is_gemm = d.op_type().ends_with("Gemm");
  const Term x = float_operand(d, 2, is_gemm ? 2 : 4);
  const std::int64_t turn_a = d.integer(0, 1);
  const std::int64_t turn_b = d.integer(0, 1);
  const std::int64_t width = d.pick({1, 3, 8});
  const Term b = d.weights(x.dtype(), turn_b != 0 ? Shape{width, x[-1 - turn_a]} : Shape{x[-1 - turn_a], width}, 0.5);
  return d.node({x, b, is_gemm ? d.weights(x.dtype(), {width}) : Term()},
                {{"transA", turn_a},
                 {"transB", turn_b},
                 d.maybe("alpha", {0.3}),
                 is_gemm ? Setting("activation", d.pick({"Relu", "Tanh", "Sigmoid"})) : Setting()});
}

Term skip_normalization(Draw& d) {
  const Term x = float_operand(d, 3, 3);
  Terms inputs{x, d.partner(x.dtype(), x.shape(), Spread::Plain), d.weights(x.dtype(), {x[-1]})};
  for (std::int64_t more = d.integer(0, d.op_type().find("Simplified") == std::string::npos ? 2 : 1); more > 0; --more)
    inputs.push_back(d.weights(x.dtype(), {x[-1]}));
  return d.node(inputs, {{"epsilon", d.pick({1e-5, 0.1})}});
}

Term attention(Draw& d) {
  const std::int64_t heads = d.integer(1, 3);
  const Term x = d.operand_of({d.integer(1, 2), d.integer(1, 4), heads * d.pick({2, 4, 8})});
  const Term lengths =
      d.chance(0.4) ? d.fed_parameter(d.between(DType::Int32, {x[0]}, 1, static_cast<double>(x[1]))) : Term();
  const Term added = d.chance(0.3) ? d.partner(x.dtype(), {x[0], heads, x[1], x[1]}, Spread::Plain) : Term();
  const Term bias = d.weights(x.dtype(), {3 * x[2]});
  const Settings settings{{"num_heads", heads}, d.maybe("scale", {0.3}), d.flag("unidirectional")};
  if (d.op_type().ends_with("::Attention"))
    return d.node({x, d.weights(x.dtype(), {x[2], 3 * x[2]}, 0.3), bias, lengths, {}, added}, settings);
  return d.node({x, d.partner(x.dtype(), x.shape(), Spread::Plain), d.partner(x.dtype(), x.shape(), Spread::Plain),
                 d.chance(0.5) ? bias : Term(), lengths, added},
                settings);
}

Term matmul_nbits(Draw& d) {
  const std::int64_t block = d.pick({16, 32});
  const std::int64_t bits = d.pick({4, 4, 8});
  const std::int64_t width = d.pick({1, 5, 8});
  const Term x = d.operand_of(joined(d.several(d.integer(1, 2), 1, 3), {d.integer(1, 80)}));
  const std::int64_t blocks = (x[-1] + block - 1) / block;
  const Term packed = d.constant(d.between(DType::UInt8, {width, blocks, block * bits / 8}, 0, 255));
  const Term zeros =
      d.chance(0.5) ? d.constant(d.between(DType::UInt8, {width, (blocks * bits + 7) / 8}, 0, 255)) : Term();
  return d.node({x,
                 packed,
                 d.weights(x.dtype(), {width, blocks}, 0.05),
                 zeros,
                 {},
                 d.chance(0.4) ? d.weights(x.dtype(), {width}) : Term()},
                {{"K", x[-1]}, {"N", width}, {"bits", bits}, {"block_size", block}});
}

Term gather_block_quantized(Draw& d) {
  const std::int64_t block = d.pick({16, 32});
  const std::int64_t bits = d.pick({2, 4, 4, 8});
  const std::int64_t rows = d.integer(1, 6);
  const std::int64_t bytes = d.integer(1, 24);
  const std::int64_t blocks = (bytes * 8 / bits + block - 1) / block;
  const auto last = static_cast<double>(rows - 1);
  return d.node({d.constant(d.between(DType::UInt8, {rows, bytes}, 0, 255)),
                 d.fed_parameter(d.between(d.pick({DType::Int32, DType::Int64}), d.shape(0, 2), -last - 1, last)),
                 d.constant(d.between(d.pick({DType::Float32, DType::Float16}), {rows, blocks}, -0.1, 0.1)),
                 d.chance(0.5) ? d.constant(d.between(DType::UInt8, {rows, (blocks * bits + 7) / 8}, 0, 255)) : Term()},
                {{"bits", bits}, {"block_size", block}});
}

Term experts(Draw& d) {
  const std::int64_t count = d.integer(1, 5);
  const std::int64_t inner = d.pick({32, 64});
  const std::int64_t tokens = d.integer(1, 6);
  const Term x =
      d.input(d.elements(d.pick({DType::Float32, DType::Float16}), {tokens, d.pick({32, 64})}, Spread::Plain));
  const std::string activation = d.pick({"relu", "gelu", "silu", "identity", "swiglu", "swiglu", "swiglu"});
  const bool gated = activation == "swiglu";
  Settings settings{{"k", d.integer(1, count)},
                    {"activation_type", activation.c_str()},
                    d.flag("normalize_routing_weights"),
                    gated ? Setting("swiglu_fusion", 1) : Setting()};
  for (const Setting& setting : Settings{{"activation_alpha", 1.702}, {"activation_beta", 1.0}, {"swiglu_limit", 0.7}})
    settings.push_back(gated ? d.maybe(setting) : Setting());
  const std::int64_t bits = d.op_type().ends_with("QMoE") ? d.pick({4, 8}) : 0;
  const std::int64_t block = bits > 0 ? d.pick({0, 16, 32}) : 0;
  if (bits > 0) settings.emplace_back("expert_weight_bits", bits);
  if (block > 0) settings.emplace_back("block_size", block);
  Terms inputs{x, d.partner(x.dtype(), {tokens, count}, Spread::Plain)};
  for (const auto& [columns, depth] : {std::pair(gated ? 2 * inner : inner, x[1]), std::pair(x[1], inner)}) {
    if (bits == 0) {
      inputs.push_back(d.weights(x.dtype(), {count, columns, depth}, 0.2));
    } else {
      const Shape blocks = block > 0 ? Shape{count, columns, depth / block} : Shape{count, columns};
      inputs.push_back(d.constant(d.between(DType::UInt8, {count, columns, depth * bits / 8}, 0, 255)));
      inputs.push_back(d.constant(d.between(x.dtype(), blocks, 0.001, bits == 4 ? 0.05 : 0.003)));
    }
    inputs.push_back(d.chance(0.5) ? d.weights(x.dtype(), {count, columns}) : Term());
  }
  return d.node(inputs, settings);
}

Term quantised(Draw& d) {
  const DType dtype = d.pick({DType::UInt8, DType::Int8});
  const Term x = d.input(codes(d, dtype, d.shape(3, 4)));
  const Grid in = grid_of(d, dtype, 0.05);
  const Grid out = grid_of(d, dtype, 0.05);
  const std::string& op_type = d.op_type();
  if (op_type.ends_with("Add") || op_type.ends_with("Mul")) {
    const Grid other = grid_of(d, dtype, 0.05);
    return d.node({x, in.scale, in.zero, d.input(codes(d, dtype, d.narrowed(x.shape()))), other.scale, other.zero,
                   out.scale, out.zero});
  }
  if (op_type.ends_with("Concat")) {
    const Grid other = grid_of(d, dtype, 0.05);
    return d.node(
        {out.scale, out.zero, x, in.scale, in.zero, d.input(codes(d, dtype, x.shape())), other.scale, other.zero},
        {{"axis", d.axis(x.rank())}});
  }
  Settings settings;
  if (op_type.ends_with("LeakyRelu")) settings.emplace_back("alpha", 0.25);
  if (op_type.ends_with("GlobalAveragePool")) settings.emplace_back("channels_last", d.integer(0, 1));
  return d.node({x, in.scale, in.zero, out.scale, out.zero}, settings);
}

Term features(Draw& d) {
  const Term x = d.operand({2, 2, false, Spread::Mild});
  const std::int64_t targets = d.integer(1, 3);
  if (d.op_type().ends_with("Extractor")) return d.node({x, d.list(d.several(targets, 0, x[1] - 1))});
  const std::int64_t each = d.pick<std::int64_t>({1, x[1]});
  return d.node({x}, {{"offset", some_reals(d, each)},
                      {"scale", some_reals(d, each)},
                      d.maybe("threshold", {0.5, -1.0}),
                      {"norm", d.pick({"L1", "L2"})},
                      {"targets", targets},
                      {"coefficients", some_reals(d, targets * x[1])},
                      {"intercepts", some_reals(d, targets)}});
}

/// Stumps, whose thresholds are values that occur.
Term trees(Draw& d) {
  const Term x = d.operand({2, 2, false, Spread::Mild});
  const Reals seen = x.value().tensor().to_reals();
  Shape tree_ids;
  Shape node_ids;
  Shape feature_ids;
  Shape if_true;
  Shape if_false;
  Shape leaf_trees;
  Shape leaves;
  Names modes;
  Reals thresholds;
  for (std::int64_t tree = d.integer(1, 3), id = 0; id < tree; ++id) {
    tree_ids.insert(tree_ids.end(), 3, id);
    leaf_trees.insert(leaf_trees.end(), 2, id);
    node_ids = joined(node_ids, {0, 1, 2});
    feature_ids = joined(feature_ids, {d.integer(0, x[1] - 1), 0, 0});
    if_true = joined(if_true, {1, 0, 0});
    if_false = joined(if_false, {2, 0, 0});
    leaves = joined(leaves, {1, 2});
    modes.insert(modes.end(), {text("BRANCH_{}", d.pick({"LEQ", "LT", "GTE", "GT", "EQ", "NEQ"})), "LEAF", "LEAF"});
    thresholds.insert(thresholds.end(), {d.pick(seen), 0, 0});
  }
  return d.node({x}, {{"n_targets", 1},
                      {"nodes_treeids", tree_ids},
                      {"nodes_nodeids", node_ids},
                      {"nodes_featureids", feature_ids},
                      {"nodes_truenodeids", if_true},
                      {"nodes_falsenodeids", if_false},
                      {"nodes_modes", modes},
                      {"nodes_values", thresholds},
                      {"target_treeids", leaf_trees},
                      {"target_nodeids", leaves},
                      {"target_ids", Shape(leaves.size(), 0)},
                      {"target_weights", some_reals(d, std::ssize(leaves))},
                      d.maybe("aggregate_function", {"AVERAGE", "MIN", "MAX"})});
}

const Operators kRecipes{
    {"com.microsoft::Gelu com.microsoft::BiasGelu com.microsoft::FastGelu com.microsoft::QuickGelu", activation, 0},
    {"com.microsoft::FusedConv", fused_conv},
    {"com.microsoft::FusedGemm com.microsoft::FusedMatMul", fused_product},
    {"com.microsoft::SkipLayerNormalization com.microsoft::SkipSimplifiedLayerNormalization", skip_normalization, 0},
    {"com.microsoft::Attention com.microsoft::MultiHeadAttention", attention, 0},
    {"com.microsoft::MatMulNBits", matmul_nbits, 0},
    {"com.microsoft::GatherBlockQuantized", gather_block_quantized, kOnRequest},
    {"com.microsoft::MoE com.microsoft::QMoE", experts, kOnRequest},
    {"com.microsoft::QLinearAdd com.microsoft::QLinearMul com.microsoft::QLinearConcat com.microsoft::QLinearSigmoid "
     "com.microsoft::QLinearLeakyRelu com.microsoft::QLinearGlobalAveragePool",
     quantised, 0},
    {"ai.onnx.ml::ArrayFeatureExtractor ai.onnx.ml::Binarizer ai.onnx.ml::LinearRegressor ai.onnx.ml::Normalizer "
     "ai.onnx.ml::Scaler",
     features, 0},
    {"ai.onnx.ml::TreeEnsembleRegressor", trees, 0},
};

}  // namespace
}  // namespace nodediff::synthesis
