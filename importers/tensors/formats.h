#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/value.h"

// The readers of tensor files. Each is a function of bytes, checks every size before it allocates, and throws Error
// with the cause but without the file's name. With an `owner`, which keeps the bytes alive, a result may borrow them;
// without one, a StoredValue must be loaded while the bytes live.

namespace nodediff {

using Owner = std::shared_ptr<const void>;

/// A value in a file, read when it is wanted.
struct StoredValue {
  /// Empty for a file that holds one value and does not name it.
  std::string name;
  /// Takes what the model says of the value, which formats that do not describe their contents go by.
  std::function<Value(const Type& expected)> load;
};

using StoredValues = std::vector<StoredValue>;

/// NumPy's format in any byte order and memory order. ml_dtypes saves void elements: those of two bytes are bfloat16,
/// and those of one are read only as an `expected` type that NumPy lacks.
Tensor read_npy(std::string_view bytes, const Owner& owner = {}, DType expected = DType::Undefined);
bool fits_npy(DType dtype);
std::string write_npy(const Tensor& tensor);

StoredValues read_npz(std::string_view bytes, const Owner& owner = {});
StoredValues read_safetensors(std::string_view bytes, const Owner& owner = {});

/// A TensorProto, SequenceProto or OptionalProto. External data is looked for in `folder`.
Value read_value_proto(std::string_view bytes, const Type& expected = {}, const std::string& folder = "");
/// The name in a TensorProto, found without reading its data; empty for anything else.
std::string tensor_proto_name(std::string_view bytes);
/// An OptionalProto if the value is `optional` or None, else a TensorProto or SequenceProto.
std::string write_value_proto(const std::string& name, const Value& value, bool optional = false);

/// What one of Polygraphy's runners gave, or, without a name, what all were fed.
struct PolygraphyRun {
  std::string runner;
  std::vector<StoredValues> iterations;
};
std::vector<PolygraphyRun> read_polygraphy(std::string_view bytes);

/// How a tensor lies in a buffer that holds nothing but little-endian elements.
struct RawLayout {
  DType dtype = DType::Undefined;
  Shape shape;
  /// In elements. Empty for a row-major tensor.
  Shape strides;
  /// In bytes. Without it and without strides, the tensor must fill the buffer.
  std::optional<std::size_t> offset;
};
Tensor read_raw(std::string_view bytes, const RawLayout& layout, const Owner& owner = {});
/// The same by a model's type, which may leave one dimension open.
Tensor read_raw(std::string_view bytes, const Type& type, const Owner& owner = {});

/// Kyanite's check data: a byte of batch size, then one float32 tensor per type. An open first dimension is the
/// batch, and one other open dimension may take up the rest of the bytes.
std::vector<Tensor> read_check_data(std::string_view bytes, std::span<const Type> types);

}  // namespace nodediff
