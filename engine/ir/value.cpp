#include "nodediff/value.h"

#include "engine/support/text.h"
#include "nodediff/op.h"

namespace nodediff {

Value::Value(Tensor tensor)
    : kind_(tensor ? Kind::Tensor : Kind::Absent), dtype_(tensor.declared()), tensor_(std::move(tensor)) {}

Value Value::sequence(DType dtype, std::vector<Tensor> items) {
  Value value;
  value.kind_ = Kind::Sequence;
  value.dtype_ = dtype;
  value.items_ = std::move(items);
  return value;
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::None;
  return value;
}

const Tensor& Value::tensor() const {
  if (kind_ != Kind::Tensor) fail("expected a tensor, not {}", describe(*this));
  return tensor_;
}

const std::vector<Tensor>& Value::items() const {
  if (kind_ != Kind::Sequence) fail("expected a sequence, not {}", describe(*this));
  return items_;
}

std::size_t Value::byte_size() const {
  std::size_t bytes = tensor_.byte_size();
  for (const Tensor& item : items_) bytes += item.byte_size();
  return bytes;
}

Value Value::dense() const {
  Value value = *this;
  if (!tensor_.is_dense()) value.tensor_ = tensor_.dense();
  for (Tensor& item : value.items_) item = item.dense();
  return value;
}

Type type_of(const Value& value) {
  Type type;
  type.dtype = value.dtype();
  type.optional = value.kind() == Value::Kind::None;
  if (value.kind() == Value::Kind::Sequence) type.kind = Type::Kind::Sequence;
  if (value.is_tensor()) {
    type.kind = Type::Kind::Tensor;
    type.dimensions.emplace();
    for (const std::int64_t extent : value.tensor().shape()) type.dimensions->push_back({extent, {}});
  }
  return type;
}

std::string to_string(const Type& type) {
  std::string result = type.dtype == DType::Undefined ? "?" : std::string(name_of(type.dtype));
  if (type.dimensions) {
    std::vector<std::string> extents;
    for (const Dimension& dimension : *type.dimensions) {
      extents.push_back(!dimension.is_open()       ? std::to_string(dimension.size)
                        : dimension.symbol.empty() ? "?"
                                                   : dimension.symbol);
    }
    result += "[" + join(extents, ",") + "]";
  }
  if (type.kind == Type::Kind::Sequence) result = "sequence<" + result + ">";
  return type.optional ? "optional<" + result + ">" : result;
}

std::string describe(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::Tensor:
      return describe(value.tensor());
    case Value::Kind::Sequence:
      return text("sequence<{}> of {}", name_of(value.dtype()), value.items().size());
    case Value::Kind::None:
      return "an empty optional";
    default:
      return "nothing";
  }
}

const Value& Operands::value(std::size_t input) const {
  if (!has(input)) fail("input {} is missing", input);
  return values_[input];
}

std::int64_t Operands::integer(std::size_t input) const {
  if (tensor(input).size() != 1) fail("input {} must have one element, but is {}", input, describe(tensor(input)));
  return list(input)[0];
}

double Operands::real(std::size_t input) const {
  if (tensor(input).size() != 1) fail("input {} must have one element, but is {}", input, describe(tensor(input)));
  return tensor(input).to_reals()[0];
}

}  // namespace nodediff
