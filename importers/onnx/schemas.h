#pragma once

#include <optional>
#include <span>
#include <vector>

#include "importers/onnx/origin.h"
#include "importers/onnx/rewrite.h"

// What ONNX's schemas allow to be done to a node, and to the versions of a model.

namespace nodediff::onnx_io {

/// Which inputs and outputs change when a node moves from float32 to a half type.
struct HalfForm {
  std::vector<bool> inputs;
  std::vector<bool> outputs;
};

/// Takes the type of each edge of the node's graph. Nothing if the node has no such form in this opset.
std::optional<HalfForm> half_form(const Node& node, std::span<const DType> types, DType half, int opset);

/// Whether the node can be written in a later opset than its graph's, by `lift`. Its operands must have types
/// that the later schema takes together.
bool can_lift(const Graph& graph, NodeId node, const SeenTypes& types, int opset);
/// Changes the attributes of a copy of its proto. Gives the synthetic inputs that must now be written.
std::vector<std::size_t> lift(const Graph& graph, NodeId node, int opset, onnx::NodeProto& proto);

/// Drops the domains that no node uses, and gives the model the lowest IR version and opset under which its nodes mean
/// the same, so that more runtimes load it. The opset goes no lower than `keep_opset_to`.
void lower_versions(onnx::ModelProto& model, int keep_opset_to);

/// The version of the default domain.
int opset_of(const Graph& graph);

}  // namespace nodediff::onnx_io
