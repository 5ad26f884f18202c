#include "engine/ir/ops/pooling.h"

#include "engine/support/text.h"
#include "importers/onnx/node_reader.h"
#include "importers/onnx/ops/linear.h"

namespace nodediff::onnx_io {
namespace {

using Global = op::GlobalPool::Kind;

double read_p(NodeReader& node) {
  const double p = node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  require(p > 0, "p must be positive, not {}", p);
  return p;
}

Op read_max_pool(NodeReader& node) {
  return op::MaxPool{read_sliding(node), node.flag("storage_order", false), node.has_output(1)};
}

Op read_average_pool(NodeReader& node) {
  return op::AveragePool{read_sliding(node), node.flag("count_include_pad", false)};
}

const Rules kRules{
    {"MaxPool", read_max_pool},
    {"AveragePool", read_average_pool},
    {"LpPool", [](NodeReader& node) { return op::LpPool{read_sliding(node), read_p(node)}; }},
    {"GlobalAveragePool", [](NodeReader&) { return op::GlobalPool{Global::Average}; }},
    {"GlobalMaxPool", [](NodeReader&) { return op::GlobalPool{Global::Max}; }},
    {"GlobalLpPool", [](NodeReader& node) { return op::GlobalPool{Global::Lp, read_p(node)}; }},
    {"MaxUnpool", [](NodeReader& node) { return op::MaxUnpool{read_sliding(node)}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
