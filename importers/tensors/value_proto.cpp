#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>
// It needs the definitions that onnx_pb.h makes.
#include <onnx/onnx-data.pb.h>

#include <climits>

#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/tensors/formats.h"

namespace nodediff {
namespace {

using google::protobuf::internal::WireFormatLite;

/// The three messages carry no mark of their kind, so one counts only if it accounts for every field.
template <class Message>
bool parses_as(Message& message, std::string_view bytes) {
  return message.ParseFromString(bytes) && message.unknown_fields().empty();
}

Value from_sequence(const onnx::SequenceProto& proto, DType dtype, const std::string& folder) {
  require(proto.sequence_values_size() + proto.map_values_size() + proto.optional_values_size() +
                  proto.sparse_tensor_values_size() ==
              0,
          "only sequences of tensors can be read");
  std::vector<Tensor> items;
  for (const onnx::TensorProto& item : proto.tensor_values()) {
    items.push_back(onnx_io::tensor_from_proto(item, folder));
    require(items.back().dtype() == items.front().dtype(), "the tensors of its sequence differ in type");
  }
  if (!items.empty()) dtype = items.front().dtype();
  return Value::sequence(dtype, std::move(items));
}

void to_sequence(const Value& value, onnx::SequenceProto& proto) {
  proto.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const Tensor& item : value.items()) onnx_io::tensor_to_proto(item, *proto.add_tensor_values());
}

template <class Message>
std::string serialised(Message& message, const std::string& name) {
  message.set_name(name);
  require(message.ByteSizeLong() <= INT_MAX, "tensor '{}' is over 2 GB, which a .pb file cannot hold", name);
  return message.SerializeAsString();
}

}  // namespace

Value read_value_proto(std::string_view bytes, const Type& expected, const std::string& folder) {
  require(bytes.size() <= INT_MAX, "the file is over 2 GB, which a .pb file cannot be");
  const auto from_optional = [&](const onnx::OptionalProto& proto) -> Value {
    if (proto.has_tensor_value()) return onnx_io::tensor_from_proto(proto.tensor_value(), folder);
    return proto.has_sequence_value() ? from_sequence(proto.sequence_value(), expected.dtype, folder) : Value::none();
  };
  onnx::OptionalProto optional;
  onnx::SequenceProto sequence;
  onnx::TensorProto tensor;
  if (expected.optional && parses_as(optional, bytes) &&
      !(expected.kind == Type::Kind::Sequence && optional.has_tensor_value()))
    return from_optional(optional);
  if (expected.kind == Type::Kind::Sequence && parses_as(sequence, bytes))
    return from_sequence(sequence, expected.dtype, folder);
  require(!bytes.empty(), "the file is empty");

  // Where a tensor has its dimensions, the others have their name.
  const bool nested = parses_as(sequence, bytes) && (sequence.has_name() || sequence.tensor_values_size() > 0);
  if (nested && sequence.elem_type() == onnx::SequenceProto::TENSOR)
    return from_sequence(sequence, expected.dtype, folder);
  if (parses_as(optional, bytes) && optional.has_name()) return from_optional(optional);
  require(tensor.ParseFromString(bytes) && tensor.has_data_type(),
          "this is not an ONNX TensorProto, or it is truncated");
  return onnx_io::tensor_from_proto(tensor, folder);
}

std::string tensor_proto_name(std::string_view bytes) {
  if (bytes.size() > INT_MAX) return "";
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  const std::uint32_t wanted =
      WireFormatLite::MakeTag(onnx::TensorProto::kNameFieldNumber, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  for (std::uint32_t tag = stream.ReadTag(); tag != 0; tag = stream.ReadTag()) {
    int length = 0;
    if (tag == wanted)
      return stream.ReadVarintSizeAsInt(&length) ? std::string(bytes.substr(stream.CurrentPosition(), length)) : "";
    if (!WireFormatLite::SkipField(&stream, tag)) break;
  }
  return "";
}

std::string write_value_proto(const std::string& name, const Value& value, bool optional) {
  if (optional || value.kind() == Value::Kind::None) {
    onnx::OptionalProto proto;
    proto.set_elem_type(onnx::OptionalProto::UNDEFINED);
    if (value.is_tensor()) {
      proto.set_elem_type(onnx::OptionalProto::TENSOR);
      onnx_io::tensor_to_proto(value.tensor(), *proto.mutable_tensor_value());
    } else if (value.kind() == Value::Kind::Sequence) {
      proto.set_elem_type(onnx::OptionalProto::SEQUENCE);
      to_sequence(value, *proto.mutable_sequence_value());
    }
    return serialised(proto, name);
  }
  if (value.is_tensor()) {
    onnx::TensorProto proto;
    onnx_io::tensor_to_proto(value.tensor(), proto);
    return serialised(proto, name);
  }
  onnx::SequenceProto proto;
  to_sequence(value, proto);
  return serialised(proto, name);
}

}  // namespace nodediff
