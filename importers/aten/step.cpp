#include "importers/aten/step.h"

#include <cstdlib>

#include "engine/support/text.h"
#include "importers/aten/import.h"

namespace nodediff::aten {
namespace {

/// A larger table is fed to the graph, which spares it the way through protobuf.
constexpr std::int64_t kLargestConstant = 4096;

DType dtype_named(const std::string& name) {
  const std::optional<DType> dtype = dtype_from_name(name);
  if (!dtype) unsupported("the reference has no type {}", name);
  return *dtype;
}

}  // namespace

Shape read_integers(const JsonValue& list) {
  Shape values;
  for (const JsonValue& item : list.items()) values.push_back(item.integer());
  return values;
}

TensorType read_type(const JsonValue& tensor) {
  return {dtype_named(tensor.at("dtype").string()), read_integers(tensor["shape"])};
}

void add_rule(RuleTable& table, std::string_view names, const Rule& rule) {
  for (const std::string& name : split(names, ' ')) table.emplace(name, rule);
}

const Term& Draft::term(std::int64_t id) {
  if (!terms.contains(id)) terms[id] = add_input(given.at(id).dense());
  return terms.at(id);
}

Term Draft::add_input(const Tensor& value) {
  inputs.emplace_back(value);
  return {builder.input(text("input{}", inputs.size()), value.dtype(), value.shape()), value.dtype(), value.shape()};
}

Step::Step(Draft& draft, const JsonValue& step, std::string call_name)
    : draft_(draft), step_(step), call_name_(std::move(call_name)), arguments_(step["arguments"].items()) {
  for (const JsonValue& result : step["results"].items()) {
    TensorType type = read_type(result);
    results_.push_back({"", type.dtype, std::move(type.shape)});
  }
}

const JsonValue& Step::argument(std::size_t place) const {
  if (!has(place)) unsupported("argument {} of {} is missing", place, step_["op"].string());
  return arguments_[place];
}

Term Step::term_of(const JsonValue& tensor) const { return draft_.term(tensor.at("id").integer()); }

Term Step::tensor(std::size_t place) const { return has(place) ? term_of(argument(place)) : Term(); }

Terms Step::tensors(std::size_t place) const {
  Terms terms;
  for (const JsonValue& item : argument(place).items()) terms.push_back(term_of(item));
  return terms;
}

Matrix Step::matrix(std::size_t place) const {
  const auto given = draft_.given.find(argument(place).at("id").integer());
  if (given == draft_.given.end() || given->second.rank() != 2 || given->second.is_dense()) return {tensor(place)};
  const Tensor& x = given->second;
  const Tensor turned(x.dtype(), {x.shape()[1], x.shape()[0]}, {x.strides()[1], x.strides()[0]}, x.offset(),
                      x.storage());
  return turned.is_dense() ? Matrix{draft_.add_input(turned), true} : Matrix{tensor(place)};
}

Term Step::operand(std::size_t place, DType dtype) {
  if (!has(place) || is_tensor(place)) return cast(tensor(place), dtype);
  if (dtype == DType::Bool) return number(real(place) != 0 ? 1 : 0, dtype);
  if (is_real(dtype) || argument(place).is_text()) return number(real(place), dtype);
  return constant(Tensor::of_integers(dtype, {}, {integer(place)}));
}

double Step::real(std::size_t place) const {
  // Reals come as text, since JSON has no infinity.
  const JsonValue& value = argument(place);
  return value.is_text() ? std::strtod(value.string().c_str(), nullptr) : static_cast<double>(value.integer());
}

Shape Step::integers(std::size_t place) const {
  return !has(place) ? Shape() : argument(place).is_list() ? read_integers(argument(place)) : Shape{integer(place)};
}

Shape Step::per_axis(std::size_t place, std::int64_t axes) const {
  const Shape values = integers(place);
  return values.size() == 1 ? Shape(axes, values[0]) : values;
}

DType Step::promoted() const { return dtype_named(step_.at("promoted").string()); }

Term Step::node(Operator op, const Terms& inputs, DType dtype) {
  return node_with_outputs(std::move(op), inputs, {dtype == DType::Undefined ? inputs.at(0).dtype : dtype})[0];
}

Terms Step::node_with_outputs(Operator op, const Terms& inputs, const std::vector<DType>& dtypes) {
  std::vector<std::string> names;
  for (const Term& input : inputs) names.push_back(input.name);
  while (!names.empty() && names.back().empty()) names.pop_back();
  const std::string name = text("{}/{}", call_name_, draft_.calls.size());
  draft_.calls[name] = step_.at("call").natural();
  Terms outputs;
  // No tensor has the shape {-1}, so it is never taken for one that needs no change.
  for (std::string& output : draft_.builder.node_with_outputs(dtypes.size(), std::move(op), std::move(names), name))
    outputs.push_back({std::move(output), dtypes[outputs.size()], {-1}});
  return outputs;
}

Term Step::constant(const Tensor& value) {
  if (value.size() > kLargestConstant) return draft_.add_input(value);
  return {draft_.builder.constant(text("constant{}", draft_.constants++), value), value.dtype(), value.shape()};
}

Term Step::cast(const Term& term, DType dtype) {
  if (term.name.empty() || term.dtype == dtype) return term;
  return {node({"Cast", {{"to", static_cast<int>(dtype)}, {"saturate", 0}}}, {term}).name, dtype, term.shape};
}

Term Step::reshaped(const Term& term, const Shape& shape) {
  if (term.name.empty() || term.shape == shape) return term;
  return {node({"Reshape", {{"allowzero", 1}}}, {term, list(shape)}).name, term.dtype, shape};
}

Term Step::expanded(const Term& term, const Shape& shape) {
  return term.shape == shape ? term : Term{node({"Expand"}, {term, list(shape)}).name, term.dtype, shape};
}

}  // namespace nodediff::aten
