#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "nodediff/tensor.h"

namespace nodediff {

/// Elements of 2 or 4 bits, left as a file has them: several to a byte, the first in the low bits. A tensor on it is
/// not dense, and `dense()` unpacks a copy that lives only as long as it is used.
class PackedStorage final : public Storage {
 public:
  /// `owner` keeps the bytes alive.
  PackedStorage(DType dtype, std::int64_t count, std::string_view bytes, std::shared_ptr<const void> owner)
      : Storage(nullptr, count), dtype_(dtype), packed_(bytes), owner_(std::move(owner)) {}

  void download(std::size_t offset, std::span<std::byte> to) const override;
  /// For a reader that takes the elements in place. It unpacks them for good.
  std::byte* unpacked() const;

 private:
  DType dtype_;
  std::string_view packed_;
  std::shared_ptr<const void> owner_;
  mutable std::once_flag once_;
  mutable std::shared_ptr<const Storage> unpacked_;
};

}  // namespace nodediff
