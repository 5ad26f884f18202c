#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/dtype.h"

namespace nodediff {

using Shape = std::vector<std::int64_t>;

inline constexpr std::size_t kMaxRank = 64;

/// Throws Error for a negative extent, a rank above kMaxRank or a count that overflows.
std::int64_t element_count(std::span<const std::int64_t> shape);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
/// "[1,3,224,224]"
std::string to_string(const Shape& shape);

struct Device {
  enum class Kind { Host, Cuda };
  Kind kind = Kind::Host;
  int index = 0;
  bool operator==(const Device&) const = default;
};

class DeviceJudge;

/// A block of memory that tensors share. Device executors derive from it.
class Storage {
 public:
  Storage(void* data, std::size_t size, Device device = {})
      : data_(static_cast<std::byte*>(data)), size_(size), device_(device) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  Device device() const { return device_; }

  /// Copies bytes to the host, after any work that is still writing them.
  virtual void download(std::size_t offset, std::span<std::byte> to) const;
  /// Non-null where tensors can be compared without leaving the device. Such storage is read through `download` only.
  virtual const DeviceJudge* judge() const { return nullptr; }

 private:
  std::byte* data_;
  std::size_t size_;
  Device device_;
};

/// A typed, strided view of shared storage. Copies are cheap; elements are written only by whoever made the tensor.
class Tensor {
 public:
  Tensor() = default;
  /// Dense, on the host and uninitialised. Throws Error, before allocating, if it would exceed the memory limit.
  Tensor(DType dtype, Shape shape);
  /// Strides and offset count elements. Throws Error if the view reaches outside the storage.
  Tensor(DType dtype, Shape shape, Shape strides, std::int64_t offset, std::shared_ptr<const Storage> storage);

  static Tensor zeros(DType dtype, Shape shape);
  /// A dense view of host memory that `owner`, if any, keeps alive.
  static Tensor borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner = {});
  /// Rounds each value to `dtype`.
  static Tensor of_reals(DType dtype, Shape shape, const std::vector<double>& values);
  static Tensor of_integers(DType dtype, Shape shape, const std::vector<std::int64_t>& values);
  static Tensor of_strings(Shape shape, const std::vector<std::string>& values);

  explicit operator bool() const { return dtype_ != DType::Undefined; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  std::int64_t offset() const { return offset_; }
  const std::shared_ptr<const Storage>& storage() const { return storage_; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape_.size()); }
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * width_of(dtype_); }

  /// The type that the model gives these values. It differs from `dtype` only where the reference carries them wider.
  DType declared() const { return declared_; }
  Tensor declared_as(DType declared) const;

  /// Row-major, on the host and directly readable.
  bool is_dense() const;
  /// This tensor if it is dense, otherwise a dense copy.
  Tensor dense() const;
  /// A dense tensor's elements under another shape.
  Tensor reshaped(Shape shape) const;

  std::byte* bytes() const;
  /// The elements of a dense tensor. T must have the width of its type.
  template <class T>
  std::span<T> span() const {
    return {reinterpret_cast<T*>(bytes()), static_cast<std::size_t>(size_)};
  }

  std::vector<double> to_reals() const;
  std::vector<std::int64_t> to_integers() const;
  std::vector<std::string> to_strings() const;

 private:
  DType dtype_ = DType::Undefined;
  DType declared_ = DType::Undefined;
  Shape shape_;
  Shape strides_;
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
  std::shared_ptr<const Storage> storage_;
};

/// The element that stands for `text` in a String tensor. Equal texts give equal pointers, valid until exit.
const std::string* intern(std::string_view text);

/// "float32[1,3,224,224]"
std::string describe(const Tensor& tensor);

}  // namespace nodediff
