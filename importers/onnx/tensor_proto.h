#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/platform/files.h"
#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

/// Whether ONNX gave this number to an element type after those that DType has.
bool is_later_type(std::int64_t number);
/// Throws Unsupported, naming the type, unless DType has it.
DType known_dtype(std::int64_t number);

/// External data is looked for in `folder`. Throws Error, naming the tensor.
Tensor tensor_from_proto(const onnx::TensorProto& proto, const std::string& folder);
Tensor tensor_from_proto(const onnx::SparseTensorProto& proto, const std::string& folder);
void tensor_to_proto(const Tensor& tensor, onnx::TensorProto& proto);

/// From little-endian bytes, with 2- and 4-bit elements packed. It borrows them if they have an `owner` and are
/// aligned, or are many and packed: such a tensor is not dense.
Tensor tensor_from_packed(DType dtype, Shape shape, std::string_view bytes, std::shared_ptr<const void> owner = {});
/// The same for bytes in a model's file. Those of a large one stay there even if they are not aligned.
Tensor weight_in(const std::shared_ptr<const MappedFile>& file, DType dtype, const Shape& shape,
                 std::string_view bytes);
std::string packed_bytes(const Tensor& tensor);

Type type_from_proto(const onnx::TypeProto& proto);
void type_to_proto(const Type& type, onnx::TypeProto& proto);

}  // namespace nodediff::onnx_io
