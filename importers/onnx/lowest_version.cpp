#include <onnx/defs/schema.h>

#include <algorithm>
#include <array>
#include <set>

#include "importers/onnx/import.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/schemas.h"

namespace nodediff::onnx_io {
namespace {

/// Before it, every initializer had to be an input too.
constexpr int kOldestIr = 4;
/// Functions, and types that are not tensors or sequences.
constexpr int kIrOfOptionals = 8;

/// What came with each version of the IR, from ONNX's table of releases.
struct Release {
  int ir;
  int first_opset;
  int first_dtype;
};
constexpr std::array<Release, 10> kReleases{{{5, 10, 17},
                                             {6, 11, 17},
                                             {7, 12, 17},
                                             {8, 15, 17},
                                             {9, 19, 17},
                                             {10, 21, 21},
                                             {11, 23, 23},
                                             {12, 24, 24},
                                             {13, 25, 25},
                                             {14, 28, 27}}};

/// Whether a node may mean something that it did not in the linked ONNX library's schema, which is older than opsets
/// 28 and 29. Most of their changes only admit more types, which an older runtime refuses.
bool outgrows(const onnx::NodeProto& node, const onnx::OpSchema& schema) {
  static const std::set<std::string> kRedefined{"BitShift", "HammingWindow", "MeanVarianceNormalization", "Mod"};
  return kRedefined.contains(node.op_type()) || std::ranges::any_of(node.attribute(), [&](const auto& attribute) {
           return !schema.attributes().contains(attribute.name()) ||
                  (node.op_type().starts_with("Scatter") && attribute.s() == "mean");
         });
}

/// The opset in which the last of these nodes took its present meaning.
int needed_opset(std::span<onnx::NodeProto* const> nodes, int opset) {
  if (opset > kNewestOpset) return opset;
  const bool has_schemas = opset <= onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  int needed = 0;
  for (const onnx::NodeProto* node : nodes) {
    if (!canonical_domain(node->domain()).empty()) continue;
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node->op_type(), opset, "");
    const bool known = schema != nullptr && (has_schemas || !outgrows(*node, *schema));
    needed = std::max(needed, known ? schema->since_version() : opset);
  }
  return needed;
}

int needed_ir(const onnx::GraphProto& graph, int opset) {
  int ir = kOldestIr;
  int dtype = 0;
  for (const onnx::TensorProto& tensor : graph.initializer()) dtype = std::max(dtype, tensor.data_type());
  for (const auto* values : {&graph.input(), &graph.output()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      dtype = std::max(dtype, value.type().tensor_type().elem_type());
      if (!value.type().has_tensor_type()) ir = kIrOfOptionals;
    }
  }
  for (const Release& release : kReleases) {
    if (opset >= release.first_opset || dtype >= release.first_dtype) ir = std::max(ir, release.ir);
  }
  return ir;
}

}  // namespace

void lower_versions(onnx::ModelProto& model, int keep_opset_to) {
  model.set_ir_version(std::max<std::int64_t>(model.ir_version(), kOldestIr));
  // A function's opsets must agree with the model's.
  if (!model.functions().empty()) return;
  const std::vector<onnx::NodeProto*> nodes = all_nodes(*model.mutable_graph());
  std::set<std::string> used{""};
  for (const onnx::NodeProto* node : nodes) used.insert(canonical_domain(node->domain()));
  auto& opsets = *model.mutable_opset_import();
  opsets.erase(
      std::remove_if(opsets.begin(), opsets.end(), [&](auto& opset) { return !used.contains(opset.domain()); }),
      opsets.end());
  for (onnx::OperatorSetIdProto& opset : opsets) {
    if (!opset.domain().empty()) continue;
    int version = static_cast<int>(opset.version());
    if (version > keep_opset_to) version = std::max(keep_opset_to, needed_opset(nodes, version));
    opset.set_version(version);
    model.set_ir_version(std::min<std::int64_t>(model.ir_version(), needed_ir(model.graph(), version)));
  }
}

}  // namespace nodediff::onnx_io
