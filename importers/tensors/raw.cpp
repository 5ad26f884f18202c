#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/tensors/formats.h"

namespace nodediff {

Tensor read_raw(std::string_view bytes, const RawLayout& layout, const Owner& owner) {
  require(layout.dtype != DType::Undefined, "a raw buffer needs a type");
  const std::size_t offset = layout.offset.value_or(0);
  require(offset <= bytes.size(), "offset {} lies past its {} bytes", offset, bytes.size());
  bytes.remove_prefix(offset);
  if (layout.strides.empty()) {
    const std::size_t needed = (static_cast<std::size_t>(element_count(layout.shape)) * bits_of(layout.dtype) + 7) / 8;
    return onnx_io::tensor_from_packed(layout.dtype, layout.shape, layout.offset ? bytes.substr(0, needed) : bytes,
                                       owner);
  }
  require(bits_of(layout.dtype) >= 8, "{} elements are packed, so they cannot have strides", name_of(layout.dtype));
  require(layout.strides.size() == layout.shape.size(), "strides {} do not suit shape {}", to_string(layout.strides),
          to_string(layout.shape));
  const std::size_t width = width_of(layout.dtype);
  const std::size_t count = bytes.size() / width;
  const Tensor flat = onnx_io::tensor_from_packed(layout.dtype, {static_cast<std::int64_t>(count)},
                                                  bytes.substr(0, count * width), owner);
  return Tensor(layout.dtype, layout.shape, layout.strides, flat.offset(), flat.storage()).dense();
}

Tensor read_raw(std::string_view bytes, const Type& type, const Owner& owner) {
  require(type.dtype != DType::Undefined && type.dimensions &&
              std::ranges::count_if(*type.dimensions, &Dimension::is_open) <= 1,
          "a raw buffer does not say its type and shape; give them in a manifest.json beside it");
  RawLayout layout{.dtype = type.dtype};
  for (const Dimension& dimension : *type.dimensions) layout.shape.push_back(dimension.is_open() ? 1 : dimension.size);
  const std::int64_t known = element_count(layout.shape);
  const std::int64_t count = std::ssize(bytes) * 8 / bits_of(type.dtype);
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if ((*type.dimensions)[axis].is_open() && known > 0) layout.shape[axis] = std::max<std::int64_t>(1, count / known);
  }
  return read_raw(bytes, layout, owner);
}

std::vector<Tensor> read_check_data(std::string_view bytes, std::span<const Type> types) {
  require(!bytes.empty(), "the file is empty");
  const std::int64_t batch = static_cast<unsigned char>(bytes.front());
  std::vector<Tensor> tensors;
  std::size_t at = 1;
  for (const Type& type : types) {
    require(type.dimensions.has_value(), "check data needs a model that declares the shapes of its inputs and outputs");
    Shape shape;
    for (const Dimension& dimension : *type.dimensions) shape.push_back(dimension.is_open() ? batch : dimension.size);
    const std::size_t size = element_count(shape) * sizeof(float);
    require(size <= bytes.size() - at, "its {} bytes are too few for check data of batch {}", bytes.size(), batch);
    tensors.push_back(onnx_io::tensor_from_packed(DType::Float32, shape, bytes.substr(at, size)));
    at += size;
  }
  require(at == bytes.size(), "check data of batch {} has {} bytes, not {}", batch, at, bytes.size());
  return tensors;
}

}  // namespace nodediff
