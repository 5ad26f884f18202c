#include "engine/ir/ops/attention.h"

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

std::int64_t read_heads(NodeReader& node, std::string_view name) {
  const std::int64_t heads = node.integer(name);
  require(heads > 0 && heads < (1 << 24), "{}={} is out of range", name, heads);
  return heads;
}

void refuse(bool used, std::string_view feature) {
  if (used) unsupported("the reference has no attention with {}", feature);
}

op::Attention read_attention(NodeReader& node) {
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown <= 3, "qk_matmul_output_mode={} is out of range", shown);
  return {{node.real("scale", 0), node.real("softcap", 0), node.dtype("softmax_precision", DType::Undefined),
           static_cast<op::Scoring::Stage>(shown)},
          node.integer("q_num_heads", 0),
          node.integer("kv_num_heads", 0),
          node.flag("is_causal", false),
          node.integer("left_window_size", -1),
          node.integer("right_window_size", -1)};
}

op::MultiHeadAttention read_multi_head(NodeReader& node) {
  refuse(node.has_input(8) || node.has_input(9), "a shared cache buffer");
  refuse(node.has_output(3), "its scores as an output");
  return {{node.real("scale", 0)},
          read_heads(node, "num_heads"),
          node.flag("unidirectional", false),
          node.real("mask_filter_value", -10000)};
}

op::SelfAttention read_self_attention(NodeReader& node) {
  refuse(node.flag("past_present_share_buffer", false), "a shared cache buffer");
  refuse(node.flag("do_rotary", false), "do_rotary");
  node.ignore("rotary_embedding_dim");
  const std::vector<std::int64_t> widths = node.integers("qkv_hidden_sizes");
  require(widths.empty() || widths.size() == 3, "qkv_hidden_sizes must have 3 elements");
  return {read_multi_head(node), widths};
}

op::GroupQueryAttention read_group_query(NodeReader& node) {
  refuse(node.integer("qk_output", 0) != 0, "its scores as an output");
  refuse(node.has_input(12) || node.has_input(13) || node.string("k_quant_type", "NONE") != "NONE" ||
             node.string("v_quant_type", "NONE") != "NONE" || node.flag("kv_cache_bit_width", false),
         "a quantised cache");
  refuse(node.flag("sliding_window_cache", false), "a cache that slides");
  refuse(!node.flag("causal", true), "causal=0");
  for (std::size_t input = 16; input < node.input_count(); ++input) refuse(node.has_input(input), "query_seqlens");
  require(node.has_input(14) == node.has_input(15), "q_norm_weight and k_norm_weight must be given together");
  const auto epsilon = static_cast<float>(node.real("qk_norm_epsilon", 1e-6F));
  return {{node.real("scale", 0), node.real("softcap", 0)},
          read_heads(node, "num_heads"),
          read_heads(node, "kv_num_heads"),
          node.integer("local_window_size", -1),
          node.flag("do_rotary", false),
          node.flag("rotary_interleaved", false),
          node.integer("smooth_softmax", 0) == 1,
          node.real("q_norm_epsilon", epsilon),
          node.real("k_norm_epsilon", epsilon)};
}

op::RotaryEmbedding read_rotary(NodeReader& node) {
  return {node.integer("num_heads", 0), node.integer("rotary_embedding_dim", 0), node.flag("interleaved", false)};
}

op::RotaryEmbedding read_contrib_rotary(NodeReader& node) {
  if (node.flag("is_packed_batching", false) || node.real("scale", 1) != 1)
    unsupported("the reference has no packed or scaled RotaryEmbedding");
  op::RotaryEmbedding op = read_rotary(node);
  require(op.width <= 0 || op.heads > 0, "rotary_embedding_dim needs num_heads");
  op.positions_first = true;
  return op;
}

op::LinearAttention read_linear_attention(NodeReader& node) {
  enum class Update { GatedDelta, Linear, Gated, Delta };
  const auto rule = node.choice<Update>("update_rule", {"gated_delta", "linear", "gated", "delta"});
  node.ignore("chunk_size");
  return {read_heads(node, "q_num_heads"),
          read_heads(node, "kv_num_heads"),
          node.real("scale", 0),
          rule == Update::Gated || rule == Update::GatedDelta,
          rule == Update::Delta || rule == Update::GatedDelta,
          node.integer("v_num_heads", 0) == 0 ? 0 : read_heads(node, "v_num_heads")};
}

op::CausalConv read_causal_conv(NodeReader& node) {
  const std::int64_t dilation = node.integer("dilation", 1);
  require(dilation > 0 && dilation < (1 << 24), "dilation={} is out of range", dilation);
  return {node.choice<int>("activation", {"none", "silu", "swish"}) != 0, dilation};
}

op::TensorScatter read_tensor_scatter(NodeReader& node) {
  return {node.integer("axis", -2), node.choice<int>("mode", {"linear", "circular"}) != 0};
}

const Rules kRules{
    {"Attention", read_attention},
    {"RotaryEmbedding", read_rotary},
    {"LinearAttention", read_linear_attention},
    {"CausalConvWithState", read_causal_conv},
    {"TensorScatter", read_tensor_scatter},
    {"com.microsoft::Attention", read_self_attention},
    {"com.microsoft::MultiHeadAttention", read_multi_head},
    {"com.microsoft::GroupQueryAttention", read_group_query},
    {"com.microsoft::RotaryEmbedding", read_contrib_rotary},
};

}  // namespace
}  // namespace nodediff::onnx_io
