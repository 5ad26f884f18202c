#include "importers/onnx/slice.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/functions.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/schemas.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff {
namespace {

constexpr std::size_t kPage = 4096;

void declare(onnx::ValueInfoProto& info, const Graph& graph, ValueId id, Type type) {
  const Edge& edge = graph.edges[id];
  info.set_name(edge.name);
  // A value does not tell whether it came in an optional, nor what an empty one could have held.
  if (type.dtype == DType::Undefined) type = edge.type;
  const auto needs_optional = [&](NodeId reader) {
    const Node& node = graph.nodes[reader];
    return node.domain.empty() && (node.op_type == "OptionalGetElement" || node.op_type == "OptionalHasElement") &&
           onnx_io::origin_of(graph).opsets.at("") < 18;
  };
  type.optional = type.optional || edge.type.optional || std::ranges::any_of(edge.readers, needs_optional);
  if (type.dtype != DType::Undefined) onnx_io::type_to_proto(type, *info.mutable_type());
}

void detach(const Tensor& tensor, onnx::TensorProto& proto, const SliceOptions& options, Slice& slice) {
  const std::size_t end =
      slice.detached.empty() ? 0 : slice.detached.back().offset + slice.detached.back().tensor.byte_size();
  slice.detached.push_back({proto.name(), tensor.dense(), (end + kPage - 1) / kPage * kPage});
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const std::int64_t extent : tensor.shape()) proto.add_dims(extent);
  onnx_io::set_external(proto, options.data_file, slice.detached.back().offset, tensor.byte_size());
}

void embed(onnx::TensorProto& proto, const std::string& folder) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) return;
  proto.set_raw_data(onnx_io::packed_bytes(onnx_io::tensor_from_proto(proto, folder)));
  proto.clear_external_data();
  proto.clear_data_location();
}

void embed(onnx::SparseTensorProto& proto, const std::string& folder) {
  embed(*proto.mutable_values(), folder);
  embed(*proto.mutable_indices(), folder);
}

void embed(onnx::AttributeProto& attribute, const std::string& folder) {
  if (attribute.has_t()) embed(*attribute.mutable_t(), folder);
  if (attribute.has_sparse_tensor()) embed(*attribute.mutable_sparse_tensor(), folder);
  for (auto& tensor : *attribute.mutable_tensors()) embed(tensor, folder);
  if (!attribute.has_g()) return;
  for (auto& tensor : *attribute.mutable_g()->mutable_initializer()) embed(tensor, folder);
  for (auto& tensor : *attribute.mutable_g()->mutable_sparse_initializer()) embed(tensor, folder);
}

/// Copies in the functions that the nodes call, and the external data of their attributes and subgraphs.
void make_self_contained(onnx::ModelProto& model, const onnx_io::ModelFile& file) {
  const onnx_io::Functions functions(*file.proto);
  const std::string folder = onnx_io::folder_of(file);
  std::unordered_set<const onnx::FunctionProto*> copied;
  std::vector<onnx::NodeProto*> pending;
  const auto visit_nodes = [&](auto& holder) {
    for (onnx::NodeProto& node : *holder.mutable_node()) pending.push_back(&node);
  };
  const auto visit_attribute = [&](onnx::AttributeProto& attribute) {
    embed(attribute, folder);
    if (attribute.has_g()) visit_nodes(*attribute.mutable_g());
  };
  visit_nodes(*model.mutable_graph());
  while (!pending.empty()) {
    onnx::NodeProto& node = *pending.back();
    pending.pop_back();
    std::ranges::for_each(*node.mutable_attribute(), visit_attribute);
    const onnx::FunctionProto* function = functions.find(node);
    if (function == nullptr || !copied.insert(function).second) continue;
    onnx::FunctionProto& copy = *model.add_functions() = *function;
    visit_nodes(copy);
    std::ranges::for_each(*copy.mutable_attribute_proto(), visit_attribute);
  }
}

void rename(onnx::GraphProto& graph, const std::string& prefix) {
  const auto put = [&](std::string* name) {
    if (!name->empty()) name->insert(0, prefix);
  };
  for (auto* values : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *values) put(value.mutable_name());
  }
  for (auto& tensor : *graph.mutable_initializer()) put(tensor.mutable_name());
  for (auto& tensor : *graph.mutable_sparse_initializer()) put(tensor.mutable_values()->mutable_name());
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    put(node.mutable_name());
    for (std::string& name : *node.mutable_input()) put(&name);
    for (std::string& name : *node.mutable_output()) put(&name);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) rename(*attribute.mutable_g(), prefix);
    }
  }
}

bool has_symbol(const Type& type) {
  return type.dimensions && std::ranges::any_of(*type.dimensions, [](const Dimension& d) { return !d.symbol.empty(); });
}

Type output_type(const SlicePart& part, std::size_t position, const SliceOptions& options) {
  const Window& window = *part.window;
  const Type& stated = window.graph->edges[window.outputs[position]].type;
  Type type = window.output_types.empty() ? Type{} : window.output_types[position];
  if (type.dtype == DType::Undefined) type = {.kind = stated.kind, .dtype = stated.dtype};
  if (!options.declare_shapes || type.kind == Type::Kind::Sequence) {
    type.dimensions.reset();
  } else if (!type.dimensions && stated.dimensions) {
    type.dimensions.emplace(stated.dimensions->size());
  } else if (type.dimensions && (window.as_deployed || std::ranges::any_of(part.inputs, has_symbol))) {
    // Other runs may give other sizes.
    std::ranges::fill(*type.dimensions, Dimension{});
  }
  return type;
}

/// The last of its outputs are the copies of shared ones.
onnx::GraphProto graph_of(const SlicePart& part, const SliceOptions& options, Slice& slice) {
  const Window& window = *part.window;
  const Graph& graph = *window.graph;
  const onnx_io::OnnxOrigin& origin = onnx_io::origin_of(graph);
  onnx::GraphProto body;
  for (const NodeId node : window.nodes) *body.add_node() = *origin.nodes[node];
  for (std::size_t i = 0; i < part.inputs.size(); ++i)
    declare(*body.add_input(), graph, window.inputs[i], part.inputs[i]);
  for (std::size_t i = 0; i < part.constants.size(); ++i) {
    const ValueId id = window.constants[i];
    if (graph.edges[id].synthetic) continue;
    const Tensor& tensor = part.constants[i].tensor();
    onnx::TensorProto& initializer = *body.add_initializer();
    initializer.set_name(graph.edges[id].name);
    if (tensor.byte_size() > options.detach_above && bits_of(tensor.dtype()) >= 8 && tensor.dtype() != DType::String) {
      detach(tensor, initializer, options, slice);
      slice.detached.back().name.insert(0, part.prefix);
    } else {
      onnx_io::tensor_to_proto(tensor, initializer);
    }
    if (origin.overridable.contains(id)) declare(*body.add_input(), graph, id, type_of(tensor));
  }

  std::unordered_map<ValueId, int> positions;
  for (std::size_t i = 0; i < window.outputs.size(); ++i) {
    const ValueId id = window.outputs[i];
    if (positions.emplace(id, body.output_size()).second)
      declare(*body.add_output(), graph, id, output_type(part, i, options));
  }
  for (const ValueId id : window.shared_outputs) {
    const std::string name = graph.edges[id].name + ".nodediff_copy";
    onnx_io::append_node(body, name, "Identity", {graph.edges[id].name}, {name});
    onnx::ValueInfoProto copy = body.output(positions.at(id));
    copy.set_name(name);
    *body.add_output() = std::move(copy);
  }
  if (!part.prefix.empty()) rename(body, part.prefix);
  return body;
}

template <class List>
void append(List& to, List& from) {
  for (auto& item : from) *to.Add() = std::move(item);
}

}  // namespace

bool is_newer_than(const Graph& graph, int ir_version, int opset) {
  const onnx_io::OnnxOrigin& origin = onnx_io::origin_of(graph);
  return origin.file->proto->ir_version() > ir_version || (origin.opsets.contains("") && origin.opsets.at("") > opset);
}

bool are_from_one_file(const Window& a, const Window& b) {
  const onnx_io::OnnxOrigin& first = onnx_io::origin_of(*a.graph);
  const onnx_io::OnnxOrigin& second = onnx_io::origin_of(*b.graph);
  return first.file == second.file && first.opsets == second.opsets;
}

Slice slice_model(std::span<const SlicePart> parts, const SliceOptions& options) {
  const onnx_io::OnnxOrigin& origin = onnx_io::origin_of(*parts.front().window->graph);
  Slice slice;
  onnx::ModelProto model;
  model.set_ir_version(origin.file->proto->ir_version());
  model.set_producer_name("nodediff");
  for (const auto& [domain, version] : origin.opsets) onnx_io::import_opset(model, domain, version);
  onnx::GraphProto& body = *model.mutable_graph();
  body.set_name("window");
  onnx::GraphProto copies;
  for (const SlicePart& part : parts) {
    onnx::GraphProto own = graph_of(part, options, slice);
    append(*body.mutable_node(), *own.mutable_node());
    append(*body.mutable_input(), *own.mutable_input());
    append(*body.mutable_initializer(), *own.mutable_initializer());
    const auto wanted = own.output_size() - std::ssize(part.window->shared_outputs);
    for (int i = 0; i < own.output_size(); ++i) *(i < wanted ? body : copies).add_output() = own.output(i);
  }
  append(*body.mutable_output(), *copies.mutable_output());
  make_self_contained(model, *origin.file);
  onnx_io::lower_versions(model, options.keep_opset_to);
  if (!model.SerializeToString(&slice.model)) unsupported("the window is too large for one ONNX file");
  return slice;
}

Slice slice_model(const Window& window, std::span<const Type> inputs, std::span<const Value> constants,
                  const SliceOptions& options) {
  const SlicePart part{&window, inputs, constants};
  return slice_model({&part, 1}, options);
}

}  // namespace nodediff
