#include "executors/ort/values.h"

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"

namespace nodediff::ort {
namespace {

/// ONNX Runtime takes ONNX's numbers for types, but gives the 2-bit ones back under its own.
DType type_from_ort(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) return DType::UInt2;
  return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 ? DType::Int2 : dtype_from_onnx(type);
}

Handle<OrtValue> tensor_to_ort(const Library& library, const Tensor& tensor, bool borrow) {
  const OrtApi& api = *library.api;
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  const Shape& shape = tensor.shape();
  if (borrow && tensor.dtype() != DType::String && bits_of(tensor.dtype()) >= 8) {
    return library.make(api.ReleaseValue, [&](OrtValue** made) {
      return api.CreateTensorWithDataAsOrtValue(library.host_memory, tensor.bytes(), tensor.byte_size(), shape.data(),
                                                shape.size(), type, made);
    });
  }
  auto value = library.make(api.ReleaseValue, [&](OrtValue** made) {
    return api.CreateTensorAsOrtValue(library.allocator, shape.data(), shape.size(), type, made);
  });
  if (tensor.dtype() == DType::String) {
    std::vector<const char*> strings;
    for (const std::string* element : tensor.span<const std::string* const>()) strings.push_back(element->c_str());
    library.check(api.FillStringTensor(value.get(), strings.data(), strings.size()));
  } else {
    void* data = nullptr;
    library.check(api.GetTensorMutableData(value.get(), &data));
    std::ranges::copy(onnx_io::packed_bytes(tensor), static_cast<char*>(data));
  }
  return value;
}

Tensor strings_from_ort(const Library& library, const OrtValue* value, const Shape& shape) {
  std::vector<std::string> strings(element_count(shape));
  for (std::size_t i = 0; i < strings.size(); ++i) {
    std::size_t length = 0;
    library.check(library.api->GetStringTensorElementLength(value, i, &length));
    strings[i].resize(length);
    library.check(library.api->GetStringTensorElement(value, length, i, strings[i].data()));
  }
  return Tensor::of_strings(shape, strings);
}

Tensor tensor_from_ort(const Library& library, Handle<OrtValue> value) {
  const OrtApi& api = *library.api;
  const auto info = library.make(api.ReleaseTensorTypeAndShapeInfo,
                                 [&](auto** made) { return api.GetTensorTypeAndShape(value.get(), made); });
  ONNXTensorElementDataType type{};
  std::size_t rank = 0;
  library.check(api.GetTensorElementType(info.get(), &type));
  library.check(api.GetDimensionsCount(info.get(), &rank));
  Shape shape(rank);
  library.check(api.GetDimensions(info.get(), shape.data(), rank));
  const DType dtype = type_from_ort(type);
  if (dtype == DType::String) return strings_from_ort(library, value.get(), shape);
  void* data = nullptr;
  library.check(api.GetTensorMutableData(value.get(), &data));
  const std::size_t bytes = (element_count(shape) * bits_of(dtype) + 7) / 8;
  return onnx_io::tensor_from_packed(dtype, shape, {static_cast<const char*>(data), bytes},
                                     std::shared_ptr<OrtValue>(std::move(value)));
}

}  // namespace

Handle<OrtValue> to_ort(const Library& library, const Value& value) {
  if (value.is_tensor()) return tensor_to_ort(library, value.tensor(), true);
  if (value.items().empty()) unsupported("ONNX Runtime's C interface cannot be given an empty sequence");
  std::vector<Handle<OrtValue>> owners;
  std::vector<const OrtValue*> items;
  for (const Tensor& item : value.items())
    items.push_back(owners.emplace_back(tensor_to_ort(library, item, false)).get());
  return library.make(library.api->ReleaseValue, [&](OrtValue** made) {
    return library.api->CreateValue(items.data(), items.size(), ONNX_TYPE_SEQUENCE, made);
  });
}

Value from_ort(const Library& library, Handle<OrtValue> value) {
  const OrtApi& api = *library.api;
  int present = 0;
  if (value) library.check(api.HasValue(value.get(), &present));
  if (present == 0) return Value::none();
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  library.check(api.GetValueType(value.get(), &kind));
  if (kind == ONNX_TYPE_TENSOR) return tensor_from_ort(library, std::move(value));
  if (kind != ONNX_TYPE_SEQUENCE) unsupported("only tensors and sequences of them can be compared");
  std::size_t count = 0;
  library.check(api.GetValueCount(value.get(), &count));
  std::vector<Tensor> items;
  for (int i = 0; i < static_cast<int>(count); ++i) {
    const Value item = from_ort(library, library.make(api.ReleaseValue, [&](OrtValue** made) {
      return api.GetValue(value.get(), i, library.allocator, made);
    }));
    items.push_back(item.tensor());
  }
  const DType dtype = items.empty() ? DType::Undefined : items[0].dtype();
  return Value::sequence(dtype, std::move(items));
}

}  // namespace nodediff::ort
