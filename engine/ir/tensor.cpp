#include "nodediff/tensor.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_set>

#include "engine/ir/elements.h"
#include "engine/ir/packed.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

class BorrowedStorage final : public Storage {
 public:
  BorrowedStorage(const void* data, std::size_t size, std::shared_ptr<const void> owner)
      : Storage(const_cast<void*>(data), size), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<const void> owner_;
};

const PackedStorage* as_packed(const Storage& storage) {
  return storage.data() == nullptr ? dynamic_cast<const PackedStorage*>(&storage) : nullptr;
}

bool is_readable(const Storage& storage) {
  return storage.device().kind == Device::Kind::Host && storage.judge() == nullptr && as_packed(storage) == nullptr;
}

bool is_row_major(const Tensor& tensor) {
  std::int64_t expected = 1;
  for (std::int64_t axis = tensor.rank(); axis-- > 0; expected *= tensor.shape()[axis]) {
    if (tensor.shape()[axis] != 1 && tensor.strides()[axis] != expected) return tensor.size() == 0;
  }
  return true;
}

template <std::size_t Width>
void copy_row(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * Width, from + i * stride * std::int64_t{Width}, Width);
}

void gather(const Tensor& from, const std::byte* first, const Tensor& to) {
  const auto width = static_cast<std::int64_t>(width_of(from.dtype()));
  const std::int64_t length = from.shape().back();
  const std::int64_t stride = from.strides().back();
  const auto copy = width == 1   ? copy_row<1>
                    : width == 2 ? copy_row<2>
                    : width == 4 ? copy_row<4>
                    : width == 8 ? copy_row<8>
                                 : copy_row<16>;
  parallel_for(from.size() / length, 32768 / length, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      std::int64_t offset = 0;
      for (std::int64_t axis = from.rank() - 2, rest = row; axis >= 0; rest /= from.shape()[axis--]) {
        offset += rest % from.shape()[axis] * from.strides()[axis];
      }
      std::byte* target = to.bytes() + row * length * width;
      if (stride == 1) {
        std::memcpy(target, first + offset * width, length * width);
      } else {
        copy(target, first + offset * width, length, stride);
      }
    }
  });
}

Tensor to_fill(DType dtype, Shape shape, std::size_t count) {
  Tensor tensor(dtype, std::move(shape));
  if (tensor.size() != static_cast<std::int64_t>(count)) fail("{} values do not fill {}", count, describe(tensor));
  return tensor;
}

}  // namespace

std::int64_t element_count(std::span<const std::int64_t> shape) {
  require(shape.size() <= kMaxRank, "rank {} is above the limit of {}", shape.size(), kMaxRank);
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", to_string(Shape(shape.begin(), shape.end())));
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) || count > kMaxElements) {
      fail("shape {} has more elements than the limit of 2^56", to_string(Shape(shape.begin(), shape.end())));
    }
  }
  return empty ? 0 : count;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string result = "[";
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    result += (axis == 0 ? "" : ",") + std::to_string(shape[axis]);
  return result + "]";
}

void Storage::download(std::size_t offset, std::span<std::byte> to) const {
  std::copy_n(data_ + offset, to.size(), to.data());
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), declared_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  strides_ = dense_strides(shape_);
  storage_ = allocate(byte_size());
}

Tensor::Tensor(DType dtype, Shape shape, Shape strides, std::int64_t offset, std::shared_ptr<const Storage> storage)
    : dtype_(dtype),
      declared_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      offset_(offset),
      size_(element_count(shape_)),
      storage_(std::move(storage)) {
  require(strides_.size() == shape_.size(), "{} strides do not suit rank {}", strides_.size(), shape_.size());
  require(storage_ != nullptr && dtype_ != DType::Undefined, "a view needs a type and storage");
  if (size_ == 0) {
    offset_ = 0;
    return;
  }
  __int128 least = offset_;
  __int128 most = offset_;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    (strides_[axis] < 0 ? least : most) += static_cast<__int128>(shape_[axis] - 1) * strides_[axis];
  }
  if (least < 0 || most >= static_cast<__int128>(storage_->size() / width_of(dtype_))) {
    fail("{} with strides {} and offset {} reaches outside its {} bytes", describe(*this), to_string(strides_), offset_,
         storage_->size());
  }
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  const Tensor tensor(dtype, std::move(shape));
  if (dtype == DType::String) {
    std::ranges::fill(tensor.span<const std::string*>(), intern(""));
  } else {
    std::memset(tensor.bytes(), 0, tensor.byte_size());
  }
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  const std::size_t bytes = element_count(shape) * width_of(dtype);
  if (bytes == 0) return {dtype, std::move(shape)};
  Shape strides = dense_strides(shape);
  return {dtype, std::move(shape), std::move(strides), 0,
          std::make_shared<BorrowedStorage>(data, bytes, std::move(owner))};
}

Tensor Tensor::of_reals(DType dtype, Shape shape, const std::vector<double>& values) {
  const Tensor tensor = to_fill(dtype, std::move(shape), values.size());
  write_reals(tensor, 0, values);
  return tensor;
}

Tensor Tensor::of_integers(DType dtype, Shape shape, const std::vector<std::int64_t>& values) {
  const Tensor tensor = to_fill(dtype, std::move(shape), values.size());
  write_integers(tensor, 0, values);
  return tensor;
}

Tensor Tensor::of_strings(Shape shape, const std::vector<std::string>& values) {
  const Tensor tensor = to_fill(DType::String, std::move(shape), values.size());
  std::ranges::transform(values, tensor.span<const std::string*>().begin(), intern);
  return tensor;
}

Tensor Tensor::declared_as(DType declared) const {
  Tensor tensor = *this;
  tensor.declared_ = declared;
  return tensor;
}

bool Tensor::is_dense() const { return !storage_ || (is_readable(*storage_) && is_row_major(*this)); }

Tensor Tensor::dense() const {
  if (is_dense()) return *this;
  const PackedStorage* packed = as_packed(*storage_);
  if (auto kept = packed != nullptr ? packed->kept() : nullptr)
    return Tensor(dtype_, shape_, strides_, offset_, std::move(kept)).declared_as(declared_).dense();
  const Tensor copy(dtype_, shape_);
  if (size_ == 0) return copy.declared_as(declared_);
  if (is_row_major(*this)) {
    storage_->download(offset_ * width_of(dtype_), {copy.bytes(), copy.byte_size()});
  } else if (is_readable(*storage_)) {
    gather(*this, bytes(), copy);
  } else {
    const auto host = allocate(storage_->size());
    storage_->download(0, {host->data(), host->size()});
    gather(*this, host->data() + offset_ * width_of(dtype_), copy);
  }
  return copy.declared_as(declared_);
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("cannot reshape {} to {}", describe(*this), to_string(shape));
  Tensor tensor = is_row_major(*this) ? *this : dense();
  tensor.strides_ = dense_strides(shape);
  tensor.shape_ = std::move(shape);
  return tensor;
}

std::byte* Tensor::bytes() const {
  if (!storage_) return nullptr;
  const PackedStorage* packed = as_packed(*storage_);
  return (packed != nullptr ? packed->unpacked()->data() : storage_->data()) + offset_ * width_of(dtype_);
}

std::vector<double> Tensor::to_reals() const {
  require_memory(size_ * sizeof(double));
  std::vector<double> values(size_);
  read_reals(dense(), 0, values);
  return values;
}

std::vector<std::int64_t> Tensor::to_integers() const {
  require_memory(size_ * sizeof(std::int64_t));
  std::vector<std::int64_t> values(size_);
  read_integers(dense(), 0, values);
  return values;
}

std::vector<std::string> Tensor::to_strings() const {
  require(dtype_ == DType::String, "expected strings, not {}", name_of(dtype_));
  const Tensor elements = dense();
  std::vector<std::string> values;
  for (const std::string* element : elements.span<const std::string* const>()) values.push_back(*element);
  return values;
}

const std::string* intern(std::string_view text) {
  static std::mutex mutex;
  static std::unordered_set<std::string> registry;
  const std::scoped_lock lock(mutex);
  return &*registry.emplace(text).first;
}

std::string describe(const Tensor& tensor) {
  return std::string(name_of(tensor.declared())) + to_string(tensor.shape());
}

}  // namespace nodediff
