#include "importers/onnx/tensor_proto.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "engine/analysis/work.h"
#include "engine/ir/elements.h"
#include "engine/ir/packed.h"
#include "engine/platform/files.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"

namespace nodediff::onnx_io {
namespace {

namespace fs = std::filesystem;

/// A smaller tensor is not worth unpacking again for each use.
constexpr std::int64_t kLeastLeftPacked = 1 << 20;
/// In bytes.
constexpr std::size_t kLeastLeftMisaligned = 1 << 18;

constexpr std::int64_t kFloat6E2M3 = 27;
constexpr std::int64_t kFloat6E3M2 = 28;

std::size_t packed_size(DType dtype, const Shape& shape) {
  return (static_cast<std::size_t>(element_count(shape)) * bits_of(dtype) + 7) / 8;
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// A model must not make us read, and write into a reproducer, a file that its user never meant to share. A link may
/// lead out of the folder only into the blobs of the Hugging Face cache that the folder is a snapshot of.
std::string external_path(const std::string& location, const std::string& folder) {
  require(!folder.empty(), "its data is in '{}', but the model has no folder", location);
  const fs::path base = fs::weakly_canonical(fs::absolute(folder));
  const fs::path path = (base / location).lexically_normal();
  require(is_within(path, base), "external data '{}' lies outside the model's folder", location);
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  require(!error, "external data file {} is missing; keep it beside the model", path.string());
  bool allowed = is_within(target, base);
  for (fs::path above = base; above.has_relative_path(); above = above.parent_path()) {
    allowed = allowed || (above.filename() == "snapshots" && is_within(target, above.parent_path() / "blobs"));
  }
  require(allowed, "external data '{}' links to a file outside the model's folder; copy it there", location);
  return target.string();
}

bool is_aligned(std::string_view bytes, DType dtype) {
  return reinterpret_cast<std::uintptr_t>(bytes.data()) % width_of(dtype) == 0;
}

Tensor external_tensor(const onnx::TensorProto& proto, DType dtype, const Shape& shape, const std::string& folder) {
  std::string location;
  std::size_t offset = 0;
  std::size_t length = packed_size(dtype, shape);
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_integer(entry.value(), "external data offset");
    if (entry.key() == "length") length = parse_integer(entry.value(), "external data length");
  }
  const std::string path = external_path(location, folder);
  const auto file = std::make_shared<MappedFile>(path);
  const std::string_view contents = file->contents();
  require(offset <= contents.size() && length <= contents.size() - offset,
          "external data file {} is too short: it has {} bytes, but {} are needed at offset {}", path, contents.size(),
          length, offset);
  return weight_in(file, dtype, shape, contents.substr(offset, length));
}

/// A repeated field as raw data: the low `width` bytes of each entry.
template <class Field>
std::string low_bytes(const Field& field, std::size_t width) {
  std::string bytes;
  for (const auto entry : field) bytes.append(reinterpret_cast<const char*>(&entry), width);
  return bytes;
}

Tensor read_tensor(const onnx::TensorProto& proto, const std::string& folder) {
  require(proto.data_type() != 0, "it has no element type");
  const DType dtype = known_dtype(proto.data_type());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (dtype == DType::String) {
    require(element_count(shape) == proto.string_data_size(), "{} strings do not fill shape {}",
            proto.string_data_size(), to_string(shape));
    return Tensor::of_strings(shape, {proto.string_data().begin(), proto.string_data().end()});
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return external_tensor(proto, dtype, shape, folder);
  if (proto.has_raw_data()) return tensor_from_packed(dtype, shape, proto.raw_data());
  switch (dtype) {
    case DType::Float32:
    case DType::Complex64:
      return tensor_from_packed(dtype, shape, low_bytes(proto.float_data(), 4));
    case DType::Float64:
    case DType::Complex128:
      return tensor_from_packed(dtype, shape, low_bytes(proto.double_data(), 8));
    case DType::Int64:
      return tensor_from_packed(dtype, shape, low_bytes(proto.int64_data(), 8));
    case DType::UInt32:
    case DType::UInt64:
      return tensor_from_packed(dtype, shape, low_bytes(proto.uint64_data(), width_of(dtype)));
    default:
      return tensor_from_packed(dtype, shape, low_bytes(proto.int32_data(), width_of(dtype)));
  }
}

}  // namespace

bool is_later_type(std::int64_t number) { return number == kFloat6E2M3 || number == kFloat6E3M2; }

DType known_dtype(std::int64_t number) {
  if (is_later_type(number))
    unsupported("the reference has no element type {}", number == kFloat6E2M3 ? "float6e2m3" : "float6e3m2");
  return dtype_from_onnx(number);
}

Tensor tensor_from_packed(DType dtype, Shape shape, std::string_view bytes, std::shared_ptr<const void> owner) {
  require(dtype != DType::String, "strings cannot be stored as raw bytes");
  if (bytes.size() != packed_size(dtype, shape)) {
    fail("{}{} needs {} bytes, but has {}", name_of(dtype), to_string(shape), packed_size(dtype, shape), bytes.size());
  }
  if (bits_of(dtype) < 8) {
    const auto storage = std::make_shared<SubByteStorage>(dtype, element_count(shape), bytes, owner);
    const Tensor packed(dtype, shape, dense_strides(shape), 0, storage);
    return owner && packed.size() >= kLeastLeftPacked ? packed : packed.dense();
  }
  if (owner && is_aligned(bytes, dtype) && dtype != DType::Bool)
    return Tensor::borrow(dtype, std::move(shape), bytes.data(), std::move(owner));
  const Tensor tensor(dtype, std::move(shape));
  auto* to = reinterpret_cast<std::uint8_t*>(tensor.bytes());
  parallel_for(static_cast<std::int64_t>(tensor.byte_size()), 1 << 20, [&](std::int64_t begin, std::int64_t end) {
    std::memcpy(to + begin, bytes.data() + begin, end - begin);
    for (std::int64_t i = begin; i < end && dtype == DType::Bool; ++i) to[i] = to[i] != 0 ? 1 : 0;
  });
  return tensor;
}

Tensor weight_in(const std::shared_ptr<const MappedFile>& file, DType dtype, const Shape& shape,
                 std::string_view bytes) {
  if (file->contents().size() >= kLargeModel && bytes.size() >= kLeastLeftMisaligned && dtype != DType::String &&
      !is_aligned(bytes, dtype) && bytes.size() == packed_size(dtype, shape))
    return {dtype, shape, dense_strides(shape), 0, std::make_shared<MisalignedStorage>(bytes, file)};
  Tensor tensor = tensor_from_packed(dtype, shape, bytes, file);
  if (tensor.storage()->data() != reinterpret_cast<const std::byte*>(bytes.data())) file->release(bytes);
  return tensor;
}

std::string packed_bytes(const Tensor& tensor) {
  const Tensor dense = convert(tensor, tensor.declared()).dense();
  const unsigned bits = bits_of(dense.dtype());
  if (bits >= 8) return {reinterpret_cast<const char*>(dense.bytes()), dense.byte_size()};
  std::string bytes(packed_size(dense.dtype(), dense.shape()), '\0');
  std::size_t bit = 0;
  for (const unsigned code : dense.span<const std::uint8_t>()) {
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] | ((code & ((1U << bits) - 1)) << (bit % 8)));
    bit += bits;
  }
  return bytes;
}

Tensor tensor_from_proto(const onnx::TensorProto& proto, const std::string& folder) {
  try {
    return read_tensor(proto, folder);
  } catch (const std::runtime_error& error) {
    fail("tensor '{}': {}", proto.name(), error.what());
  }
}

Tensor tensor_from_proto(const onnx::SparseTensorProto& proto, const std::string& folder) {
  const Tensor values = tensor_from_proto(proto.values(), folder);
  const Tensor indices = tensor_from_proto(proto.indices(), folder);
  const Tensor tensor = Tensor::zeros(values.dtype(), {proto.dims().begin(), proto.dims().end()});
  const Shape strides = indices.rank() == 1 ? Shape{1} : tensor.strides();
  const Shape extents = indices.rank() == 1 ? Shape{tensor.size()} : tensor.shape();
  const std::vector<std::int64_t> positions = indices.to_integers();
  require(positions.size() == values.size() * strides.size(), "sparse tensor '{}': its indices do not match its values",
          proto.values().name());
  const std::size_t width = width_of(values.dtype());
  for (std::int64_t i = 0; i < values.size(); ++i) {
    std::int64_t at = 0;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      const std::int64_t position = positions[i * strides.size() + axis];
      require(position >= 0 && position < extents[axis], "sparse tensor '{}': index {} is out of range",
              proto.values().name(), position);
      at += position * strides[axis];
    }
    std::memcpy(tensor.bytes() + at * width, values.bytes() + i * width, width);
  }
  return tensor;
}

void tensor_to_proto(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.declared()));
  for (const std::int64_t extent : tensor.shape()) proto.add_dims(extent);
  if (tensor.dtype() != DType::String) return proto.set_raw_data(packed_bytes(tensor));
  for (const std::string& element : tensor.to_strings()) proto.add_string_data(element);
}

Type type_from_proto(const onnx::TypeProto& proto) {
  Type type;
  if (proto.has_optional_type()) {
    type = type_from_proto(proto.optional_type().elem_type());
    type.optional = true;
  } else if (proto.has_sequence_type()) {
    type = type_from_proto(proto.sequence_type().elem_type());
    type.kind = type.kind == Type::Kind::Tensor ? Type::Kind::Sequence : Type::Kind::Other;
  } else if (proto.has_tensor_type()) {
    type.kind = Type::Kind::Tensor;
    if (proto.tensor_type().elem_type() != 0) type.dtype = known_dtype(proto.tensor_type().elem_type());
    if (proto.tensor_type().has_shape()) type.dimensions.emplace();
    for (const auto& dimension : proto.tensor_type().shape().dim()) {
      type.dimensions->push_back({dimension.has_dim_value() ? dimension.dim_value() : -1, dimension.dim_param()});
    }
  } else if (proto.value_case() != onnx::TypeProto::VALUE_NOT_SET) {
    type.kind = Type::Kind::Other;
  }
  return type;
}

void type_to_proto(const Type& type, onnx::TypeProto& proto) {
  onnx::TypeProto* inner = type.optional ? proto.mutable_optional_type()->mutable_elem_type() : &proto;
  if (type.kind == Type::Kind::Sequence) inner = inner->mutable_sequence_type()->mutable_elem_type();
  inner->mutable_tensor_type()->set_elem_type(static_cast<int>(type.dtype));
  if (!type.dimensions) return;
  onnx::TensorShapeProto* shape = inner->mutable_tensor_type()->mutable_shape();
  for (const Dimension& dimension : *type.dimensions) {
    auto* added = shape->add_dim();
    if (!dimension.is_open()) added->set_dim_value(dimension.size);
    if (!dimension.symbol.empty()) added->set_dim_param(dimension.symbol);
  }
}

}  // namespace nodediff::onnx_io
