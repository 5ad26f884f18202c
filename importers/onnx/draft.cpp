#include "importers/onnx/draft.h"

#include <onnx/defs/attr_proto_util.h>

#include <algorithm>
#include <cmath>

#include "engine/arithmetic/masks.h"
#include "engine/ir/elements.h"
#include "engine/ir/ops/control.h"
#include "engine/support/text.h"
#include "importers/onnx/graph_import.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/schemas.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff::onnx_io {
namespace {

/// Larger constants stay out of the protobuf until the model is saved, and lie in the main graph.
constexpr std::size_t kLargeBytes = 1024;
/// No mask is larger than 4096 by 4096, and looking through every weight would be slow.
constexpr std::int64_t kLargestMask = 1 << 24;
constexpr std::int64_t kGlance = 4096;

std::int64_t least_ir_version(int opset) {
  return opset >= 23 ? 11 : opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : opset >= 12 ? 7 : 4;
}

onnx::NodeProto& append_unary(onnx::GraphProto& scope, const std::string& op_type, const std::string& input,
                              const std::string& output) {
  return append_node(scope, output + "/" + op_type, op_type, {input}, {output});
}

void make_cast(onnx::NodeProto& node, DType to) {
  node.clear_attribute();
  *node.add_attribute() = onnx::MakeAttribute("to", static_cast<int>(to));
}

/// A Gemm whose bias is added unscaled, in an opset where it may have none.
bool has_plain_bias(const onnx::NodeProto& node, int opset) {
  constexpr int kBiasIsOptional = 11;
  const auto scales = [](const auto& attribute) { return attribute.name() == "beta" && attribute.f() != 1; };
  return node.op_type() == "Gemm" && opset >= kBiasIsOptional && node.input_size() == 3 && !node.input(2).empty() &&
         std::ranges::none_of(node.attribute(), scales);
}

bool is_sentinel(double value) { return value <= kLargestSentinel && std::isfinite(value); }

/// A causal mask has them in its first row.
bool is_mask(const Tensor& tensor) {
  if (tensor.dtype() != DType::Float32 || tensor.size() > kLargestMask) return false;
  return std::ranges::any_of(tensor.span<const float>().first(std::min(kGlance, tensor.size())), is_sentinel) ||
         (tensor.size() > 0 && is_sentinel(tensor.span<const float>().back()));
}

Tensor raised(const Tensor& mask, DType half) {
  std::vector<double> values = mask.to_reals();
  for (double& value : values) value = is_sentinel(value) ? std::max(value, mask_value(half)) : value;
  return Tensor::of_reals(DType::Float32, mask.shape(), values);
}

/// A lone number may be an epsilon, which must not become zero.
Tensor in_type(const Tensor& tensor, DType dtype) {
  Tensor converted = convert(tensor, dtype);
  if (tensor.size() != 1 || real_at(converted, 0) != 0 || real_at(tensor, 0) == 0) return converted;
  return Tensor::of_reals(dtype, tensor.shape(), {std::copysign(spacing_of(dtype, 0), real_at(tensor, 0))});
}

/// The type that an output is declared with, if it is a tensor.
DType declared_type(const onnx::ValueInfoProto& info, DType otherwise) {
  const int number = info.type().tensor_type().elem_type();
  return number != 0 ? known_dtype(number) : otherwise;
}

}  // namespace

Draft::Draft(const Graph& like, const SeenTypes& types, int opset, Narrowing narrowing)
    : like_(like), types_(types), narrowing_(narrowing), file_(std::make_shared<ModelFile>()) {
  const onnx::ModelProto& source = *origin_of(like).file->proto;
  file_->proto = std::make_shared<onnx::ModelProto>();
  file_->opsets[""] = opset;
  onnx::ModelProto& model = *file_->proto;
  model.set_ir_version(std::max(source.ir_version(), opset > opset_of(like) ? least_ir_version(opset) : 4));
  model.set_producer_name(kProducer);
  if (source.has_domain()) model.set_domain(source.domain());
  if (source.has_model_version()) model.set_model_version(source.model_version());
  if (source.has_doc_string()) model.set_doc_string(source.doc_string());
  *model.mutable_metadata_props() = source.metadata_props();
  model.mutable_graph()->set_name(like.name.empty() ? "mixed" : like.name);
  *model.mutable_graph()->mutable_output() = source.graph().output();
  for (const ValueId input : like.inputs) sources_.insert(like.edges[input].name);
  for (const onnx::ValueInfoProto& input : source.graph().input()) {
    if (sources_.contains(input.name())) *model.mutable_graph()->add_input() = input;
  }
  taken_ = sources_;
  for (const ValueId output : like.outputs) taken_.insert(like.edges[output].name);
}

std::string Draft::fresh(const std::string& stem) {
  std::string name = stem;
  for (int repeat = 2; !taken_.insert(name).second; ++repeat) name = text("{}_{}", stem, repeat);
  return name;
}

Draft::Port Draft::define(const std::string& stem, DType made, DType declared, onnx::GraphProto& scope) {
  return {&versions_.emplace_back(Versions{stem, made, &scope, nullptr, {{made, fresh(stem)}}}), declared};
}

Draft::Ports Draft::input_ports() {
  Ports ports(like_.edges.size());
  for (const ValueId input : like_.inputs) {
    const Edge& edge = like_.edges[input];
    const DType dtype = types_of(like_, {&input, 1})[0];
    ports[input] = {&versions_.emplace_back(
                        Versions{edge.name, dtype, file_->proto->mutable_graph(), nullptr, {{dtype, edge.name}}}),
                    dtype};
  }
  return ports;
}

Draft::Port Draft::port_of(const Graph& graph, ValueId id, Ports& ports, onnx::GraphProto& scope) {
  const Edge& edge = graph.edges[id];
  if (ports[id].versions == nullptr) {
    require(edge.constant.is_tensor(), "tensor '{}' has nothing that makes it in the mixed model", edge.name);
    ports[id] = {&versions_.emplace_back(Versions{edge.name, edge.constant.dtype(), &scope, &edge}),
                 edge.constant.dtype()};
  }
  return ports[id];
}

std::vector<DType> Draft::types_of(const Graph& graph, std::span<const ValueId> edges) const {
  const auto seen = types_.find(&graph);
  std::vector<DType> types;
  for (const ValueId edge : edges)
    types.push_back(seen != types_.end() && edge != kAbsent ? seen->second[edge] : DType::Undefined);
  return types;
}

Tensor Draft::constant_in(const Edge& edge, DType dtype) const {
  Tensor tensor = edge.constant.tensor().dense();
  if (dtype == tensor.dtype()) return tensor;
  if (dtype != narrowing_.to) return in_type(tensor, dtype);
  Tensor& known = (*narrowing_.constants)[&edge];
  if (!known) known = in_type(tensor, dtype);
  return known;
}

void Draft::write_constant(const std::string& name, const Tensor& tensor, onnx::GraphProto& scope) {
  const bool large = tensor.byte_size() > kLargeBytes && tensor.dtype() != DType::String;
  onnx::TensorProto& proto = *(large ? *file_->proto->mutable_graph() : scope).add_initializer();
  proto.set_name(name);
  sources_.insert(name);
  if (!large) return tensor_to_proto(tensor, proto);
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  for (const std::int64_t extent : tensor.shape()) proto.add_dims(extent);
  file_->detached[&proto] = tensor;
}

const std::string& Draft::name_in(Versions& versions, DType dtype) {
  if (dtype == DType::Undefined || versions.dtype == DType::Undefined) dtype = versions.dtype;
  if (const auto known = versions.names.find(dtype); known != versions.names.end()) return known->second;
  const std::string name = fresh(versions.names.empty() ? versions.stem : text("{}_{}", versions.stem, name_of(dtype)));
  if (versions.constant != nullptr) {
    write_constant(name, constant_in(*versions.constant, dtype), *versions.scope);
  } else {
    make_cast(append_unary(*versions.scope, "Cast", versions.names.at(versions.dtype), name), dtype);
  }
  return versions.names[dtype] = name;
}

/// Empty unless it is a constant that holds a mask.
std::string Draft::with_mask_raised(const Versions& versions, DType dtype) {
  if (!narrowing_.raises_masks || versions.constant == nullptr) return "";
  const Tensor mask = versions.constant->constant.tensor().dense();
  if (!is_mask(mask)) return "";
  std::string& name = raised_[{&versions, dtype}];
  if (name.empty())
    write_constant(name = fresh(versions.stem), convert(raised(mask, narrowing_.to), dtype), *versions.scope);
  return name;
}

void Draft::add(const Graph& graph, NodeId node, Ports& ports) {
  add(graph, node, ports, *file_->proto->mutable_graph());
}

void Draft::add_call(const Graph& graph, const Node& node, Ports& ports, onnx::GraphProto& scope) {
  const Graph& body = *node.bodies.front();
  Ports inner(body.edges.size());
  for (std::size_t next = 0; const ValueId input : node.inputs) {
    if (input != kAbsent) inner[body.inputs[next++]] = port_of(graph, input, ports, scope);
  }
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) add(body, id, inner, scope);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) ports[node.outputs[i]] = port_of(body, body.outputs[i], inner, scope);
  }
}

/// What enters and leaves a body keeps its type. What it captures is read in whichever type it has.
void Draft::write_body(const Graph& body, const Ports& captured, const onnx::GraphProto& source,
                       onnx::GraphProto& proto) {
  proto.set_name(source.name().empty() ? "body" : source.name());
  Ports ports(body.edges.size());
  const std::size_t own = body.inputs.size() - body.captures;
  for (std::size_t i = 0; i < body.captures; ++i) ports[body.inputs[own + i]] = captured[i];
  const std::vector<DType> types = types_of(body, body.inputs);
  for (std::size_t i = 0; i < own; ++i) {
    const std::string& stem = body.edges[body.inputs[i]].name;
    const Port port = ports[body.inputs[i]] = define(stem, types[i], types[i], proto);
    onnx::ValueInfoProto& input = *proto.add_input() =
        *std::ranges::find(source.input(), stem, &onnx::ValueInfoProto::name);
    input.set_name(name_in(*port.versions, types[i]));
    sources_.insert(input.name());
  }
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) add(body, id, ports, proto);
  for (std::size_t i = 0; i < body.outputs.size(); ++i) {
    const Port port = port_of(body, body.outputs[i], ports, proto);
    onnx::ValueInfoProto& output = *proto.add_output() = source.output(static_cast<int>(i));
    std::string name = name_in(*port.versions, declared_type(output, port.dtype));
    if (port.versions->scope != &proto || !sources_.insert(name).second)
      name = append_unary(proto, "Identity", name, fresh(output.name())).output(0);
    output.set_name(name);
  }
}

/// `result` is the type of its first output, if it was narrowed.
void Draft::set_attributes(const Graph& graph, NodeId id, DType result, Ports& ports, onnx::NodeProto& proto,
                           onnx::GraphProto& scope) {
  const Node& node = graph.nodes[id];
  Ports captured;
  for (const ValueId input : std::span(node.inputs).last(node.captures))
    captured.push_back(port_of(graph, input, ports, scope));
  Tensor fill = Tensor::zeros(DType::Float32, {1});
  for (std::size_t next = 0; onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
    if (attribute.has_g()) {
      const onnx::GraphProto source = std::move(*attribute.mutable_g());
      attribute.clear_g();
      write_body(*node.bodies[next++], captured, source, *attribute.mutable_g());
    } else if (attribute.has_t()) {
      // Its data may have lain in another file.
      fill = tensor_from_proto(attribute.t(), folder_of(*origin_of(graph).file)).dense();
      attribute.clear_t();
      tensor_to_proto(fill, *attribute.mutable_t());
    }
  }
  if (node.op_type == "ConstantOfShape" && fill.dtype() == DType::Float32) {
    if (narrowing_.raises_masks) fill = raised(fill, narrowing_.to);
    if (result != DType::Undefined) fill = in_type(fill, result);
    proto.clear_attribute();
    *proto.add_attribute() = onnx::MakeAttribute("value", onnx::TensorProto());
    tensor_to_proto(fill, *proto.mutable_attribute(0)->mutable_t());
  } else if (node.op_type == "Cast" && result != DType::Undefined) {
    make_cast(proto, result);
  }
}

void Draft::add(const Graph& graph, NodeId id, Ports& ports, onnx::GraphProto& scope) {
  const Node& node = graph.nodes[id];
  if (graph.is_constant(id)) return;
  if (node.op.get_if<op::FunctionCall>() != nullptr) return add_call(graph, node, ports, scope);
  const int opset = file_->opsets.at("");
  if (!can_lift(graph, id, types_, opset))
    unsupported("node '{}' ({}) cannot be moved from opset {} to {}; give both models one opset", node.name,
                node.op_type, opset_of(graph), opset);
  file_->opsets.emplace(node.domain, origin_of(graph).opsets.at(node.domain));

  std::vector<DType> wanted = types_of(graph, node.inputs);
  const std::vector<DType> declared = types_of(graph, node.outputs);
  std::vector<DType> made = declared;
  const bool narrow = narrowing_.nodes != nullptr && narrowing_.nodes->contains(&node);
  if (const auto form = narrow ? half_form(node, types_.at(&graph), narrowing_.to, opset) : std::nullopt) {
    for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] = form->inputs[i] ? narrowing_.to : wanted[i];
    for (std::size_t i = 0; i < made.size(); ++i) made[i] = form->outputs[i] ? narrowing_.to : made[i];
  }
  const OpTraits& traits = node.op.traits();
  if (traits.cast || traits.reads_shape || node.op_type == "Identity") {
    // These take a tensor in whichever type it has, and those that then do nothing are left out.
    const Port source = port_of(graph, node.inputs[0], ports, scope);
    if (source.versions->constant == nullptr) wanted[0] = source.versions->dtype;
    const bool idle = made[0] != DType::Undefined && (made[0] == source.versions->dtype || declared[0] == source.dtype);
    if (!traits.reads_shape && idle) {
      ports[node.outputs[0]] = {source.versions, declared[0]};
      return;
    }
    if (node.op_type == "Identity") wanted[0] = source.dtype;
  }

  onnx::NodeProto proto = *origin_of(graph).nodes[id];
  std::vector<std::size_t> written = lift(graph, id, opset, proto);
  for (int i = 0; i < proto.input_size(); ++i) {
    if (!proto.input(i).empty()) written.push_back(i);
  }
  // A lower bound is no mask, unless it has to fit the half type.
  const bool is_bound = !narrow && (node.op_type == "Clip" || node.op_type == "Max");
  for (const std::size_t i : written) {
    while (proto.input_size() <= i) proto.add_input();
    const Port port = port_of(graph, node.inputs[i], ports, scope);
    const DType dtype = wanted[i] != DType::Undefined ? wanted[i] : port.dtype;
    const std::string mask = is_bound ? "" : with_mask_raised(*port.versions, dtype);
    proto.set_input(static_cast<int>(i), mask.empty() ? name_in(*port.versions, dtype) : mask);
  }
  set_attributes(graph, id, narrow ? made[0] : DType::Undefined, ports, proto, scope);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kAbsent) continue;
    const Port port = ports[node.outputs[i]] = define(graph.edges[node.outputs[i]].name, made[i], declared[i], scope);
    proto.set_output(static_cast<int>(i), name_in(*port.versions, made[i]));
  }
  onnx::NodeProto& added = *scope.add_node() = std::move(proto);
  if (narrow && narrowing_.to == DType::Float16 && has_plain_bias(added, opset)) split_bias(added, scope);
}

/// tract multiplies a Gemm's bias by `beta` in float32, and then refuses the type of the result. An Add loads
/// everywhere.
void Draft::split_bias(onnx::NodeProto& gemm, onnx::GraphProto& scope) {
  const std::string sum = gemm.output(0);
  const std::string bias = gemm.input(2);
  gemm.mutable_input()->RemoveLast();
  gemm.set_output(0, fresh(sum + "_product"));
  append_node(scope, gemm.output(0) + "/Add", "Add", {gemm.output(0), bias}, {sum});
}

std::shared_ptr<const Graph> Draft::finish(Ports& ports) {
  onnx::GraphProto& graph = *file_->proto->mutable_graph();
  std::unordered_map<std::string, std::string> renamed;
  std::unordered_set<std::string> given;
  for (int i = 0; i < graph.output_size(); ++i) {
    const std::string& output = graph.output(i).name();
    const Port port = port_of(like_, like_.outputs[i], ports, graph);
    const std::string name = name_in(*port.versions, declared_type(graph.output(i), port.dtype));
    if (name == output || !given.insert(output).second) continue;
    if (sources_.contains(name) || !renamed.emplace(name, output).second) append_unary(graph, "Identity", name, output);
  }
  for (onnx::NodeProto* node : all_nodes(graph)) {
    for (auto* names : {node->mutable_input(), node->mutable_output()}) {
      for (std::string& name : *names) {
        if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
      }
    }
  }
  for (const auto& [domain, version] : file_->opsets) import_opset(*file_->proto, domain, version);
  return import_graph(file_, /*infer_types=*/false);
}

}  // namespace nodediff::onnx_io
