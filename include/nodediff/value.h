#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nodediff/tensor.h"

namespace nodediff {

/// One extent of a static type: a size, a symbol, or neither.
struct Dimension {
  std::int64_t size = -1;
  std::string symbol;
  bool is_open() const { return size < 0; }
};

/// What a model says of a value before it runs. Any part may be unknown.
struct Type {
  enum class Kind { Unknown, Tensor, Sequence, Other };
  Kind kind = Kind::Unknown;
  DType dtype = DType::Undefined;
  /// Empty when the rank is unknown.
  std::optional<std::vector<Dimension>> dimensions;
  bool optional = false;
};

/// What flows along an edge. An optional that holds something is that thing; an empty one is None.
class Value {
 public:
  enum class Kind { Absent, Tensor, Sequence, None };

  /// An optional input that was left out.
  Value() = default;
  Value(Tensor tensor);
  static Value sequence(DType dtype, std::vector<Tensor> items);
  static Value none();

  explicit operator bool() const { return kind_ != Kind::Absent; }
  Kind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }
  /// The element type of a tensor or sequence.
  DType dtype() const { return dtype_; }
  /// These throw Error for another kind of value.
  const Tensor& tensor() const;
  const std::vector<Tensor>& items() const;

  std::size_t byte_size() const;
  /// The same value with every tensor dense.
  Value dense() const;

 private:
  Kind kind_ = Kind::Absent;
  DType dtype_ = DType::Undefined;
  Tensor tensor_;
  std::vector<Tensor> items_;
};

using Values = std::vector<Value>;

Type type_of(const Value& value);
/// "float32[batch,3,?,224]"
std::string to_string(const Type& type);
std::string describe(const Value& value);

}  // namespace nodediff
