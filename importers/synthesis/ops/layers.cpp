// Recurrent layers and attention.
#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

Term recurrent(Draw& d) {
  const std::int64_t gates = d.op_type() == "LSTM" ? 4 : d.op_type() == "GRU" ? 3 : 1;
  const Term x = d.operand({3, 3, false, Spread::Plain, 0, Shape{d.integer(1, 6), d.integer(1, 3), d.integer(1, 5)}});
  const char* const direction = d.pick({"forward", "forward", "reverse", "bidirectional"});
  const std::int64_t ways = direction[0] == 'b' ? 2 : 1;
  const std::int64_t hidden = d.pick({1, 2, 3, 4, 9});
  const bool batch_first = d.opset() >= 14 && d.chance(0.1);
  const std::int64_t steps = x[batch_first ? 1 : 0];
  const std::int64_t batch = x[batch_first ? 0 : 1];
  Draw::need(steps <= 9 && batch <= 9 && x[2] <= 17);
  const Shape state = batch_first ? Shape{batch, ways, hidden} : Shape{ways, batch, hidden};
  const auto optional = [&](const Shape& shape) { return d.chance(0.5) ? d.weights(x.dtype(), shape) : Term(); };
  Terms inputs{x,
               d.weights(x.dtype(), {ways, gates * hidden, x[2]}, 0.5),
               d.weights(x.dtype(), {ways, gates * hidden, hidden}, 0.3),
               optional({ways, 2 * gates * hidden}),
               d.chance(0.3) ? d.parameter(d.between(DType::Int32, {batch}, 1, static_cast<double>(steps))) : Term(),
               optional(state)};
  if (gates == 4) inputs.insert(inputs.end(), {optional(state), d.chance(0.5) ? optional({ways, 3 * hidden}) : Term()});
  Names activations;
  for (std::int64_t way = 0; way < ways; ++way) {
    if (gates > 1) activations.emplace_back("Sigmoid");
    for (std::int64_t more = gates == 4 ? 2 : 1; more > 0; --more)
      activations.emplace_back(d.pick({"Tanh", "Softsign", "Relu", "Sigmoid"}));
  }
  const auto seldom = [&](const Setting& setting) { return d.chance(0.2) ? setting : Setting(); };
  return d.node(inputs,
                {{"hidden_size", hidden},
                 direction[0] == 'f' ? Setting() : Setting("direction", direction),
                 batch_first ? Setting("layout", 1) : Setting(),
                 seldom({"clip", 1.5}),
                 d.flag("linear_before_reset"),
                 seldom({"input_forget", 1}),
                 seldom({"activations", activations})},
                d.integer(1, gates == 4 ? 3 : 2));
}

Term attention(Draw& d) {
  const std::int64_t batch = d.integer(1, 2);
  const std::int64_t key_heads = d.integer(1, 2);
  const std::int64_t heads = key_heads * d.integer(1, 2);
  const std::int64_t queries = d.integer(1, 4);
  const std::int64_t keys = d.chance(0.5) ? queries : d.integer(1, 4);
  const std::int64_t size = d.pick({4, 9});
  const std::int64_t value_size = d.pick<std::int64_t>({size, 5});
  const std::int64_t past = d.pick({0, 0, 3});
  const bool packed = d.chance(0.5);
  const auto laid_out = [&](std::int64_t count, std::int64_t steps, std::int64_t width) {
    return packed ? Shape{batch, steps, count * width} : Shape{batch, count, steps, width};
  };
  const Term q = d.operand_of(laid_out(heads, queries, size));
  const auto fresh = [&](const Shape& shape) { return d.input(d.elements(q.dtype(), shape, Spread::Plain)); };
  Terms inputs{q, fresh(laid_out(key_heads, keys, size)), fresh(laid_out(key_heads, keys, value_size)), {}};
  const Shape masked = joined(d.narrowed({batch, heads}), {queries, past + keys});
  Shape flags = d.several(element_count(masked), 0, 1);
  // A row with no key to attend to has no defined result.
  for (std::size_t row = 0; row < flags.size(); row += past + keys) flags[row] = 1;
  if (d.chance(0.6))
    inputs[3] = d.chance(0.5) ? d.fed_parameter(Tensor::of_integers(DType::Bool, masked, flags)) : fresh(masked);
  if (past > 0)
    inputs.insert(inputs.end(), {fresh({batch, key_heads, past, size}), fresh({batch, key_heads, past, value_size})});
  return d.node(
      inputs,
      {packed ? Setting("q_num_heads", heads) : Setting(), packed ? Setting("kv_num_heads", key_heads) : Setting(),
       d.flag("is_causal"), d.maybe("scale", {0.2}), inputs[3] ? Setting() : d.maybe("softcap", {0.0, 1.5})},
      past > 0 ? 3 : 1);
}

Term rotary_embedding(Draw& d) {
  const Shape n = d.several(3, 1, 3);
  const Term x = d.operand_of(d.chance(0.5) ? Shape{n[0], n[2], n[1] * 8} : Shape{n[0], n[1], n[2], 8});
  const std::int64_t width = d.pick({8, 8, 4});
  const Term positions = d.chance(0.5) ? d.fed_parameter(d.between(DType::Int64, {n[0], n[2]}, 0, 6)) : Term();
  const Shape table = positions ? Shape{7, width / 2} : Shape{n[0], n[2], width / 2};
  return d.node(
      {x, d.weights(x.dtype(), table), d.weights(x.dtype(), table), positions},
      {{"num_heads", n[1]}, width < 8 ? Setting("rotary_embedding_dim", width) : Setting(), d.flag("interleaved")});
}

/// Only their shapes and types can be checked.
Term random(Draw& d) {
  const Setting dtype = d.maybe("dtype", {DType::Float32, DType::Float64});
  if (!d.op_type().ends_with("Like")) return d.node({}, {{"shape", d.shape(1, 3)}, dtype});
  const Term x = d.operand({.spread = Spread::Plain});
  Draw::need(is_real(x.dtype()));
  return d.node({x}, {dtype});
}

Term linear_attention(Draw& d) {
  const std::int64_t batch = d.integer(1, 2);
  const std::int64_t steps = d.integer(1, 5);
  const std::int64_t key_heads = d.integer(1, 2);
  const std::int64_t heads = key_heads * d.integer(1, 2);
  const std::int64_t size = d.pick({2, 4});
  const std::int64_t value_size = d.pick<std::int64_t>({size, 3});
  const bool gated = d.chance(0.5);
  const bool delta = d.chance(0.5);
  const Term q = d.operand_of({batch, steps, heads * size});
  const auto between = [&](std::int64_t width, double low, double high) {
    return d.fed_parameter(d.between(q.dtype(), {batch, steps, width}, low, high));
  };
  return d.node({q, between(key_heads * size, -0.5, 0.5), between(key_heads * value_size, -2, 2),
                 d.chance(0.5) ? d.weights(q.dtype(), {batch, key_heads, size, value_size}) : Term(),
                 gated ? between(key_heads * d.pick<std::int64_t>({1, size}), -2, 0) : Term(),
                 delta ? between(d.pick<std::int64_t>({1, key_heads}), 0, 1) : Term()},
                {{"q_num_heads", heads},
                 {"kv_num_heads", key_heads},
                 d.maybe("scale", {0.25}),
                 {"update_rule", gated ? (delta ? "gated_delta" : "gated") : (delta ? "delta" : "linear")}},
                2);
}

Term causal_convolution(Draw& d) {
  const Term x = d.operand({3, 3, false, Spread::Plain});
  const std::int64_t taps = d.integer(1, 4);
  const auto optional = [&](const Shape& shape) { return d.chance(0.5) ? d.weights(x.dtype(), shape) : Term(); };
  return d.node({x, d.weights(x.dtype(), {x[1], 1, taps}), optional({x[1]}), optional({x[0], x[1], taps - 1})},
                {d.maybe("activation", {"silu", "none"})}, 2);
}

Term drawn_by_chances(Draw& d) {
  const Term chances = d.fed_parameter(d.between(d.dtype(), d.shape(2, 2), 0.1, 0.9));
  return d.node({chances}, {d.maybe("sample_size", {3}), d.maybe("dtype", {DType::Int64, DType::Int32})});
}

const Operators kRecipes{
    {"RNN GRU LSTM", recurrent},
    {"Attention", attention, 0},
    {"LinearAttention", linear_attention, 0},
    {"CausalConvWithState", causal_convolution, 0},
    {"RotaryEmbedding", rotary_embedding, 0},
    {"RandomNormal RandomNormalLike RandomUniform RandomUniformLike", random, 0},
    {"Bernoulli Multinomial", drawn_by_chances, 0},
};

}  // namespace
}  // namespace nodediff::synthesis
