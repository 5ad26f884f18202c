#include <algorithm>
#include <array>

#include "engine/support/text.h"
#include "executors/ort/library.h"
#include "importers/onnx/tensor_proto.h"
#include "nodediff/builder.h"

namespace nodediff::ort {
namespace {

/// The types that ONNX Runtime's header numbers otherwise than ONNX does.
constexpr std::array<std::pair<DType, int>, 3> kOwnNumbers{
    {{DType::UInt2, 24}, {DType::Int2, 25}, {DType::Float8E8M0, 26}}};

DType type_from_ort(ONNXTensorElementDataType type) {
  const auto* own = std::ranges::find(kOwnNumbers, static_cast<int>(type), &std::pair<DType, int>::second);
  return own != kOwnNumbers.end() ? own->first : dtype_from_onnx(type);
}

ONNXTensorElementDataType type_to_ort(const Library& library, DType dtype) {
  const auto* own = std::ranges::find(kOwnNumbers, dtype, &std::pair<DType, int>::first);
  const bool is_own = library.takes_own_numbers && own != kOwnNumbers.end();
  return static_cast<ONNXTensorElementDataType>(is_own ? own->second : static_cast<int>(dtype));
}

Handle<OrtValue> tensor_to_ort(const Library& library, const Tensor& tensor, bool borrow) {
  const OrtApi& api = *library.api;
  const auto type = type_to_ort(library, tensor.dtype());
  const Shape& shape = tensor.shape();
  if (borrow && tensor.dtype() != DType::String && bits_of(tensor.dtype()) >= 8) {
    return library.make(api.ReleaseValue, api.CreateTensorWithDataAsOrtValue, library.host_memory, tensor.bytes(),
                        tensor.byte_size(), shape.data(), shape.size(), type);
  }
  auto value =
      library.make(api.ReleaseValue, api.CreateTensorAsOrtValue, library.allocator, shape.data(), shape.size(), type);
  if (tensor.dtype() == DType::String) {
    std::vector<const char*> strings;
    for (const std::string* element : tensor.span<const std::string* const>()) strings.push_back(element->c_str());
    library.check(api.FillStringTensor(value.get(), strings.data(), strings.size()));
  } else {
    void* data = library.get<void*>(api.GetTensorMutableData, value.get());
    std::ranges::copy(onnx_io::packed_bytes(tensor), static_cast<char*>(data));
  }
  return value;
}

/// The C interface cannot make one, but a model can.
Handle<OrtValue> empty_sequence(const Library& library, DType dtype) {
  if (dtype == DType::Undefined) unsupported("ONNX Runtime cannot be given an empty sequence of unknown type");
  const OrtApi& api = *library.api;
  GraphBuilder builder(/*opset=*/13);
  builder.node({"SequenceEmpty", {{"dtype", static_cast<int>(dtype)}}}, {}, "empty");
  const std::string model = builder.serialize();
  const auto options = library.make(api.ReleaseSessionOptions, api.CreateSessionOptions);
  library.check(api.DisablePerSessionThreads(options.get()));
  const auto session = library.make(api.ReleaseSession, api.CreateSessionFromArray, library.environment, model.data(),
                                    model.size(), options.get());
  const char* name = "empty";
  return library.make(api.ReleaseValue, api.Run, session.get(), nullptr, nullptr, nullptr, 0, &name, 1);
}

Tensor strings_from_ort(const Library& library, const OrtValue* value, const Shape& shape) {
  std::vector<std::string> strings(element_count(shape));
  for (std::size_t i = 0; i < strings.size(); ++i) {
    strings[i].resize(library.get<std::size_t>(library.api->GetStringTensorElementLength, value, i));
    library.check(library.api->GetStringTensorElement(value, strings[i].size(), i, strings[i].data()));
  }
  return Tensor::of_strings(shape, strings);
}

Tensor tensor_from_ort(const Library& library, Handle<OrtValue> value) {
  const OrtApi& api = *library.api;
  const auto info = library.make(api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value.get());
  Shape shape(library.get<std::size_t>(api.GetDimensionsCount, info.get()));
  library.check(api.GetDimensions(info.get(), shape.data(), shape.size()));
  const DType dtype = type_from_ort(library.get<ONNXTensorElementDataType>(api.GetTensorElementType, info.get()));
  if (dtype == DType::String) return strings_from_ort(library, value.get(), shape);
  const void* data = library.get<void*>(api.GetTensorMutableData, value.get());
  const std::size_t bytes = (element_count(shape) * bits_of(dtype) + 7) / 8;
  return onnx_io::tensor_from_packed(dtype, shape, {static_cast<const char*>(data), bytes},
                                     std::shared_ptr<OrtValue>(std::move(value)));
}

}  // namespace

Handle<OrtValue> to_ort(const Library& library, const Value& value) {
  if (value.is_tensor()) return tensor_to_ort(library, value.tensor(), true);
  if (value.items().empty()) return empty_sequence(library, value.dtype());
  std::vector<Handle<OrtValue>> owners;
  std::vector<const OrtValue*> items;
  for (const Tensor& item : value.items())
    items.push_back(owners.emplace_back(tensor_to_ort(library, item, false)).get());
  return library.make(library.api->ReleaseValue, library.api->CreateValue, items.data(), items.size(),
                      ONNX_TYPE_SEQUENCE);
}

Value from_ort(const Library& library, Handle<OrtValue> value) {
  const OrtApi& api = *library.api;
  if (!value || library.get<int>(api.HasValue, value.get()) == 0) return Value::none();
  const auto kind = library.get<ONNXType>(api.GetValueType, value.get());
  if (kind == ONNX_TYPE_TENSOR) return tensor_from_ort(library, std::move(value));
  if (kind != ONNX_TYPE_SEQUENCE) unsupported("only tensors and sequences of them can be compared");
  std::vector<Tensor> items(library.get<std::size_t>(api.GetValueCount, value.get()));
  for (int i = 0; i < std::ssize(items); ++i) {
    items[i] =
        from_ort(library, library.make(api.ReleaseValue, api.GetValue, value.get(), i, library.allocator)).tensor();
  }
  const DType dtype = items.empty() ? DType::Undefined : items[0].dtype();
  return Value::sequence(dtype, std::move(items));
}

}  // namespace nodediff::ort
