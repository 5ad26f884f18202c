#include "engine/ir/ops/recurrent.h"

#include <algorithm>
#include <cctype>

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

using op::Recurrent;
using Kind = op::Unary::Kind;

/// A list of parameters, from which each activation that has one takes the next.
struct Parameters {
  std::vector<double> values;
  std::size_t used = 0;

  double next(float fallback) { return used < values.size() ? values[used++] : fallback; }
};

Recurrent::Activation activation_of(std::string name, Parameters& alphas, Parameters& betas) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (name == "sigmoid") return {op::Unary{Kind::Sigmoid}};
  if (name == "tanh") return {op::Unary{Kind::Tanh}};
  if (name == "relu") return {op::Unary{Kind::Relu}};
  if (name == "softsign") return {op::Unary{Kind::Softsign}};
  if (name == "softplus") return {op::Unary{Kind::Softplus}};
  if (name == "leakyrelu") return {op::Unary{Kind::LeakyRelu, alphas.next(0.01F)}};
  if (name == "thresholdedrelu") return {op::Unary{Kind::ThresholdedRelu, alphas.next(1)}};
  if (name == "elu") return {op::Unary{Kind::Elu, alphas.next(1)}};
  if (name == "hardsigmoid") return {op::Unary{Kind::HardSigmoid, alphas.next(0.2F), betas.next(0.5F)}};
  if (name == "scaledtanh") return {op::Unary{Kind::Tanh}, betas.next(1), alphas.next(1)};
  if (name == "affine") return {std::nullopt, 1, alphas.next(1), betas.next(0)};
  unsupported("the reference does not know the activation '{}'", name);
}

Recurrent read_recurrent(NodeReader& node, Recurrent::Cell cell, const std::vector<std::string>& defaults) {
  node.ignore("output_sequence");
  Recurrent op{.cell = cell,
               .direction = node.choice<Recurrent::Direction>("direction", {"forward", "reverse", "bidirectional"}),
               .hidden_size = node.integer("hidden_size", 0),
               .batch_first = node.flag("layout", false),
               .linear_before_reset = cell == Recurrent::Cell::Gru && node.flag("linear_before_reset", false),
               .coupled = cell == Recurrent::Cell::Lstm && node.flag("input_forget", false)};
  if (node.has("clip")) op.clip = node.real("clip");
  const std::vector<std::string> names = node.strings("activations");
  const std::size_t count = defaults.size() * op.directions();
  require(names.empty() || names.size() >= count, "it needs {} activations, but has {}", count, names.size());
  Parameters alphas{node.reals("activation_alpha")};
  Parameters betas{node.reals("activation_beta")};
  for (std::size_t i = 0; i < count; ++i)
    op.activations.push_back(activation_of(names.empty() ? defaults[i % defaults.size()] : names[i], alphas, betas));
  return op;
}

Recurrent read_lstm(NodeReader& node) {
  Recurrent op = read_recurrent(node, Recurrent::Cell::Lstm, {"Sigmoid", "Tanh", "Tanh"});
  op.quantized = node.op_type() == "DynamicQuantizeLSTM";
  return op;
}

const Rules kRules{
    {"RNN", [](NodeReader& node) { return read_recurrent(node, Recurrent::Cell::Simple, {"Tanh"}); }},
    {"GRU", [](NodeReader& node) { return read_recurrent(node, Recurrent::Cell::Gru, {"Sigmoid", "Tanh"}); }},
    {"LSTM", read_lstm},
    {"com.microsoft::DynamicQuantizeLSTM", read_lstm},
};

}  // namespace
}  // namespace nodediff::onnx_io
