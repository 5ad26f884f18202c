#include "importers/synthesis/sketch.h"

#include <onnx/defs/attr_proto_util.h>

#include <algorithm>
#include <cmath>

#include "engine/evaluate/reference.h"
#include "engine/ir/elements.h"
#include "engine/support/text.h"
#include "importers/builder/proto.h"
#include "importers/onnx/graph_import.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/synthesis/signature.h"

namespace nodediff::synthesis {
namespace {

bool holds(const Names& names, const std::string& name) { return std::ranges::find(names, name) != names.end(); }

void declare(onnx::ValueInfoProto& info, const std::string& name, const Type& type) {
  info.set_name(name);
  onnx_io::type_to_proto(type, *info.mutable_type());
}

Type declared_type(const Source& source, const Value& value) {
  Type type = type_of(value);
  for (unsigned axis = 0; value.is_tensor() && axis < value.tensor().rank(); ++axis) {
    Dimension& dimension = (*type.dimensions)[axis];
    if ((source.open_axes >> axis & 1U) != 0) dimension = {-1, text("n{}", dimension.size)};
  }
  return type;
}

/// A model that is imported without having been serialised. Its weights are never copied.
class Writer {
 public:
  explicit Writer(int opset) {
    file_->proto = std::make_shared<onnx::ModelProto>();
    file_->proto->set_ir_version(onnx_io::ir_version_for(opset));
    file_->opsets[""] = opset;
  }

  void add(const Source& source, const Value& value) {
    if (!source.constant) return declare(*graph().add_input(), source.name, declared_type(source, value));
    onnx::TensorProto& initializer = *graph().add_initializer();
    initializer.set_name(source.name);
    file_->detached[&initializer] = value.tensor();
  }

  void add(const Step& step) { write(step, graph()); }

  std::shared_ptr<const Graph> import(const Names& outputs) {
    for (const std::string& name : outputs) graph().add_output()->set_name(name);
    return onnx_io::import_graph(file_, false);
  }

 private:
  onnx::GraphProto& graph() { return *file_->proto->mutable_graph(); }

  void write(const Step& step, onnx::GraphProto& scope) {
    const std::size_t colons = step.op_type.find("::");
    const std::string domain = colons == std::string::npos ? "" : step.op_type.substr(0, colons);
    file_->opsets.emplace(domain, domain == "ai.onnx.ml" ? kClassicalOpset : 1);
    const Operator op{step.op_type.substr(domain.empty() ? 0 : colons + 2), step.attributes, domain};
    onnx::NodeProto& node = onnx_io::append_operator(scope, step.name, op, step.inputs, step.outputs);
    for (const Body& body : step.bodies) {
      onnx::GraphProto inner;
      inner.set_name(body.attribute);
      for (const auto& [name, type] : body.inputs) declare(*inner.add_input(), name, type);
      for (const Step& within : body.steps) write(within, inner);
      for (const auto& [name, type] : body.outputs) declare(*inner.add_output(), name, type);
      *node.add_attribute() = onnx::MakeAttribute(body.attribute, std::move(inner));
    }
  }

  std::shared_ptr<onnx_io::ModelFile> file_ = std::make_shared<onnx_io::ModelFile>();
};

/// Whether the tensors that have values so far have types that the schema allows.
bool has_valid_types(const Step& step, const Sketch& sketch, const Signature& signature, const Names& outputs) {
  std::map<std::string_view, DType> bound;
  const auto fits = [&](const std::string& name, const Signature::Formal& formal) {
    if (name.empty()) return formal.optional || !signature.has_schema;
    const DType dtype = sketch.values.at(name).dtype();
    return formal.takes(dtype) &&
           (formal.variable.empty() || bound.emplace(formal.variable, dtype).first->second == dtype);
  };
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    if (!fits(step.inputs[i], signature.input(i))) return false;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!fits(outputs[i], signature.output(i))) return false;
  }
  return true;
}

bool is_left_open(const Budget& budget) {
  if (!budget.low) return false;
  const std::vector<double> low = budget.low.to_reals();
  const std::vector<double> high = budget.high.to_reals();
  for (std::size_t i = 0; i < low.size(); ++i) {
    if (low[i] <= lowest_of(budget.low.dtype()) && high[i] >= highest_of(budget.low.dtype())) return true;
  }
  return false;
}

/// The reference lets integers wrap, but the specification does not say that they must.
bool wraps(const Node& node, const Signature& signature, Values inputs, const Value& result, const Oracle& oracle) {
  static const Names kArithmetic = split(
      "Abs Add Col2Im CumProd CumSum Einsum Gemm MatMul Mul Neg PRelu ReduceL1 ReduceL2 ReduceLogSum ReduceProd "
      "ReduceSum ReduceSumSquare ScatterElements ScatterND Shrink Sub",
      ' ');
  if (!is_integer(result.dtype()) || !holds(kArithmetic, node.op_type)) return false;
  for (std::size_t i = 0; i < inputs.size() && i < std::max<std::size_t>(signature.inputs.size(), 3); ++i) {
    if (inputs[i].dtype() == result.dtype() && signature.input(i).variable == signature.output(0).variable &&
        (i == 0 || !node.op_type.starts_with("Reduce")))
      inputs[i] = convert(inputs[i].tensor(), DType::Float64);
  }
  const auto real = oracle.evaluate(node, inputs, {.values_only = true});
  return real && !std::ranges::equal(real->values[0].tensor().to_reals(), result.tensor().to_reals(),
                                     [](double a, double b) { return std::fabs(a - b) <= 1 + 1e-9 * std::fabs(a); });
}

std::string elements_text(const Tensor& tensor) {
  constexpr std::int64_t kMostShown = 24;
  Names shown;
  for (std::int64_t i = 0; i < std::min(tensor.size(), kMostShown); ++i) shown.push_back(element_text(tensor, i));
  return text("{{{}{}}}", join(shown, ", "), tensor.size() > kMostShown ? ", ..." : "");
}

struct AttributeText {
  std::string operator()(const Tensor& value) const { return describe(value) + " " + elements_text(value); }
  std::string operator()(const std::string& value) const { return text("\"{}\"", value); }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    Names shown;
    for (const T& value : values) shown.push_back((*this)(value));
    return "[" + join(shown, ",") + "]";
  }
  std::string operator()(const auto& value) const { return text("{}", value); }
};

void list_step(const Step& step, const std::string& indent, Names& lines) {
  Names attributes;
  for (const Attribute& attribute : step.attributes)
    attributes.push_back(attribute.name + "=" + std::visit(AttributeText(), attribute.value));
  lines.push_back(text("{}{} = {}{}({})", indent, join(step.outputs, ", "), step.op_type,
                       attributes.empty() ? "" : "<" + join(attributes, ", ") + ">", join(step.inputs, ", ")));
  for (const Body& body : step.bodies) {
    Names inputs;
    for (const auto& input : body.inputs) inputs.push_back(input.first);
    lines.push_back(text("{}  {}({}):", indent, body.attribute, join(inputs, ", ")));
    for (const Step& within : body.steps) list_step(within, indent + "    ", lines);
  }
}

}  // namespace

bool Sketch::is_read(const std::string& tensor) const {
  return std::ranges::any_of(
      steps, [&](const Step& step) { return holds(step.inputs, tensor) || holds(step.captures, tensor); });
}

bool Sketch::is_symbolic() const {
  return std::ranges::any_of(sources, [](const Source& source) { return !source.constant && source.open_axes != 0; });
}

DType Sketch::dtype_of(const Step& step) const {
  const bool by_result = step.inputs.empty() || step.inputs[0].empty() || step.op_type == "Where";
  const auto found = values.find(by_result ? step.outputs[0] : step.inputs[0]);
  return found != values.end() ? found->second.dtype() : DType::Undefined;
}

void Sketch::prune() {
  const auto is_needed = [&](const std::string& name) { return holds(outputs, name) || is_read(name); };
  for (auto i = std::ssize(steps); i-- > 0;) {
    if (std::ranges::none_of(steps[i].outputs, is_needed)) steps.erase(steps.begin() + i);
  }
  std::erase_if(sources, [&](const Source& source) { return !is_needed(source.name); });
  std::erase_if(values, [&](const auto& entry) { return !is_needed(entry.first); });
}

std::shared_ptr<const Graph> graph_of(const Sketch& sketch) {
  Writer writer(sketch.opset);
  for (const Source& source : sketch.sources) writer.add(source, sketch.values.at(source.name));
  for (const Step& step : sketch.steps) writer.add(step);
  return writer.import(sketch.outputs);
}

bool evaluate(const Step& step, Sketch& sketch, const Oracle& oracle) try {
  const Signature* signature = signature_of(step.op_type, sketch.opset);
  if (signature == nullptr || !has_valid_types(step, sketch, *signature, {})) return false;
  Writer writer(sketch.opset);
  Names added{""};
  for (const Names* names : {&step.inputs, &step.captures}) {
    for (const std::string& name : *names) {
      if (holds(added, name)) continue;
      const auto source = std::ranges::find(sketch.sources, name, &Source::name);
      writer.add({added.emplace_back(name), source != sketch.sources.end() && source->constant},
                 sketch.values.at(name));
    }
  }
  writer.add(step);
  const std::shared_ptr<const Graph> graph = writer.import({step.outputs[0]});
  const Node& node = graph->nodes[0];
  const Values inputs = operands_of(node, [&](ValueId id) {
    const Edge& edge = graph->edges[id];
    return edge.constant ? edge.constant : sketch.values.at(edge.name);
  });
  const Result<Expected> expected = oracle.evaluate(node, inputs, {});
  if (!expected || wraps(node, *signature, inputs, expected->values[0], oracle) ||
      (!node.op.traits().random && std::ranges::any_of(expected->budgets, is_left_open)))
    return false;
  for (std::size_t i = 0; i < step.outputs.size(); ++i) {
    if (!step.outputs[i].empty()) sketch.values[step.outputs[i]] = expected->values[i].dense();
  }
  return has_valid_types(step, sketch, *signature, step.outputs);
} catch (const std::runtime_error&) {
  return false;
}

bool evaluate(Sketch& sketch, const Oracle& oracle) {
  return std::ranges::all_of(sketch.steps, [&](const Step& step) { return evaluate(step, sketch, oracle); });
}

Names listing_of(const Sketch& sketch) {
  Names lines{text("opset {}", sketch.opset)};
  for (const Source& source : sketch.sources) {
    const Value& value = sketch.values.at(source.name);
    lines.push_back(text("{} {}: {}{}", source.constant ? "constant" : "input", source.name,
                         source.constant ? describe(value) : to_string(declared_type(source, value)),
                         value.is_tensor() ? " = " + elements_text(value.tensor()) : ""));
  }
  for (const Step& step : sketch.steps) list_step(step, "", lines);
  lines.push_back("return " + join(sketch.outputs, ", "));
  return lines;
}

}  // namespace nodediff::synthesis
