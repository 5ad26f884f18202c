#include <algorithm>
#include <utility>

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
  bytes.remove_prefix(1);
  std::vector<Type> batched(types.begin(), types.end());
  std::vector<std::size_t> sizes(types.size());
  std::optional<std::size_t> open;
  std::size_t left = bytes.size();
  for (std::size_t i = 0; i < types.size(); ++i) {
    require(types[i].dimensions.has_value(),
            "check data needs a model that declares the shapes of its inputs and outputs");
    batched[i].dtype = DType::Float32;
    Shape shape;
    for (Dimension& dimension : *batched[i].dimensions) {
      if (dimension.is_open() && shape.empty()) dimension.size = batch;
      require(!dimension.is_open() || !open,
              "check data needs a model with at most one open dimension beside the batch");
      if (dimension.is_open()) open = i;
      shape.push_back(dimension.size);
    }
    if (open == i) continue;
    sizes[i] = element_count(shape) * sizeof(float);
    require(sizes[i] <= left, "its {} bytes are too few for check data of batch {}", bytes.size() + 1, batch);
    left -= sizes[i];
  }
  if (open) sizes[*open] = std::exchange(left, 0);
  require(left == 0, "it has {} bytes more than check data of batch {}", left, batch);
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < types.size(); ++i) {
    tensors.push_back(read_raw(bytes.substr(0, sizes[i]), batched[i]));
    bytes.remove_prefix(sizes[i]);
  }
  return tensors;
}

}  // namespace nodediff
