#include "importers/onnx/node_reader.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff::onnx_io {
namespace {

using Attribute = onnx::AttributeProto;

std::map<std::string_view, Rule>& registry() {
  static std::map<std::string_view, Rule> rules;
  return rules;
}

}  // namespace

Rules::Rules(std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) registry().emplace(rule.op_type, rule);
}

const Rule* find_rule(std::string_view op_type) {
  const auto found = registry().find(op_type);
  return found == registry().end() ? nullptr : &found->second;
}

std::vector<std::string> known_op_types() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : registry()) names.emplace_back(name);
  return names;
}

const std::string& NodeReader::op_type() const { return proto_.op_type(); }
std::size_t NodeReader::input_count() const { return proto_.input_size(); }
std::size_t NodeReader::output_count() const { return proto_.output_size(); }
bool NodeReader::has_input(std::size_t input) const {
  return input < input_count() && !proto_.input(static_cast<int>(input)).empty();
}
bool NodeReader::has_output(std::size_t output) const {
  return output < output_count() && !proto_.output(static_cast<int>(output)).empty();
}
bool NodeReader::has(std::string_view name) const { return find_attribute(proto_.attribute(), name) != nullptr; }

const Attribute* NodeReader::take(std::string_view name, int type, bool required) {
  const Attribute* attribute = find_attribute(proto_.attribute(), name);
  require(attribute != nullptr || !required, "attribute '{}' is missing", name);
  if (attribute == nullptr) return nullptr;
  if (attribute->type() != type && attribute->type() != Attribute::UNDEFINED) {
    fail("attribute '{}' must be {}, not {}", name, Attribute::AttributeType_Name(type),
         Attribute::AttributeType_Name(attribute->type()));
  }
  consumed_.emplace(name);
  return attribute;
}

std::int64_t NodeReader::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  const Attribute* attribute = take(name, Attribute::INT, !fallback);
  return attribute != nullptr ? attribute->i() : *fallback;
}

double NodeReader::real(std::string_view name, std::optional<float> fallback) {
  const Attribute* attribute = take(name, Attribute::FLOAT, !fallback);
  return attribute != nullptr ? attribute->f() : *fallback;
}

std::string NodeReader::string(std::string_view name, std::optional<std::string_view> fallback) {
  const Attribute* attribute = take(name, Attribute::STRING, !fallback);
  return attribute != nullptr ? attribute->s() : std::string(*fallback);
}

DType NodeReader::dtype(std::string_view name, std::optional<DType> fallback) {
  // Before opset 6, Cast gives the type by name.
  if (opset_ < 6 && has(name) && find_attribute(proto_.attribute(), name)->type() == Attribute::STRING) {
    onnx::TensorProto::DataType named{};
    require(onnx::TensorProto::DataType_Parse(string(name), &named), "'{}' names no element type", string(name));
    return known_dtype(named);
  }
  const std::int64_t number = fallback ? integer(name, 0) : integer(name);
  return number == 0 && fallback ? *fallback : known_dtype(number);
}

std::vector<std::int64_t> NodeReader::integers(std::string_view name) {
  const Attribute* attribute = take(name, Attribute::INTS, false);
  if (attribute == nullptr) return {};
  return {attribute->ints().begin(), attribute->ints().end()};
}

std::vector<double> NodeReader::reals(std::string_view name) {
  const Attribute* attribute = take(name, Attribute::FLOATS, false);
  if (attribute == nullptr) return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

std::vector<std::string> NodeReader::strings(std::string_view name) {
  const Attribute* attribute = take(name, Attribute::STRINGS, false);
  if (attribute == nullptr) return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

Tensor NodeReader::tensor(std::string_view name) {
  if (has(name) && find_attribute(proto_.attribute(), name)->has_sparse_tensor())
    return tensor_from_proto(take(name, Attribute::SPARSE_TENSOR, true)->sparse_tensor(), folder_);
  const onnx::TensorProto& tensor = take(name, Attribute::TENSOR, true)->t();
  if (is_later_type(tensor.data_type())) known_dtype(tensor.data_type());
  return tensor_from_proto(tensor, folder_);
}

Type NodeReader::type(std::string_view name) { return type_from_proto(take(name, Attribute::TYPE_PROTO, true)->tp()); }

std::size_t NodeReader::body(std::string_view name) {
  const Attribute* attribute = take(name, Attribute::GRAPH, true);
  std::size_t position = 0;
  for (const Attribute& earlier : proto_.attribute()) {
    if (&earlier == attribute) break;
    if (earlier.has_g()) ++position;
  }
  require(attribute->has_g() && position < node_.bodies.size(), "attribute '{}' holds no graph", name);
  return position;
}

Value NodeReader::constant(std::size_t input) const {
  return has_input(input) ? graph_.edges[node_.inputs[input]].constant : Value();
}

std::size_t NodeReader::position(std::string_view name, std::initializer_list<std::string_view> values) {
  const std::string value = string(name, *values.begin());
  const auto* found = std::ranges::find(values, value);
  if (found == values.end()) unsupported("the reference does not know {}='{}'", name, value);
  return found - values.begin();
}

std::optional<std::string> NodeReader::unconsumed() const {
  for (const Attribute& attribute : proto_.attribute()) {
    // Before opset 6, this hint let a runtime overwrite inputs.
    if (opset_ < 6 && attribute.name() == "consumed_inputs") continue;
    if (!consumed_.contains(attribute.name())) return attribute.name();
  }
  return std::nullopt;
}

}  // namespace nodediff::onnx_io
