#include "engine/ir/ops/algebra.h"

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"

namespace nodediff::onnx_io {
namespace {

std::string labels_of(std::string term) {
  const std::size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos) term.erase(ellipsis, 2);
  for (std::size_t i = 0; i < term.size(); ++i) {
    const bool letter = (term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z');
    require(letter || i == ellipsis, "the equation holds a stray {:?}", term[i]);
  }
  return term;
}

op::Einsum read_einsum(NodeReader& node) {
  std::string equation = node.string("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  op::Einsum op;
  for (const std::string& term : split(equation.substr(0, arrow), ',')) op.inputs.push_back(labels_of(term));
  if (op.inputs.empty()) op.inputs.emplace_back();
  require(op.inputs.size() == node.input_count(), "the equation has {} operands, but the node {}", op.inputs.size(),
          node.input_count());
  if (arrow != std::string::npos) {
    op.output = labels_of(equation.substr(arrow + 2));
    return op;
  }
  op.output = ".";
  const std::string all = join(op.inputs, "");
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) op.output += label;
  }
  return op;
}

op::Loss read_loss(NodeReader& node) {
  op::Loss op{.reduction = node.choice<op::Loss::Reduction>("reduction", {"mean", "sum", "none"}),
              .from_scores = node.op_type() == "SoftmaxCrossEntropyLoss"};
  if (node.has("ignore_index")) op.ignored = node.integer("ignore_index");
  return op;
}

const Rules kRules{
    {"Einsum", read_einsum},
    {"Det", [](NodeReader&) { return op::Determinant{}; }},
    {"NegativeLogLikelihoodLoss", read_loss},
    {"SoftmaxCrossEntropyLoss", read_loss},
};

}  // namespace
}  // namespace nodediff::onnx_io
