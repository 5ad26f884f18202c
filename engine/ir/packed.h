#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

#include "nodediff/value.h"

namespace nodediff {

class MappedFile;

/// Elements that are left as a file has them, and cannot be read in place. A tensor on it is not dense, and `dense()`
/// unpacks a copy that lives only as long as it is used.
class PackedStorage : public Storage {
 public:
  /// Null, unless that copy is there to stay.
  virtual std::shared_ptr<const Storage> kept() const { return nullptr; }
  /// For a reader that takes the elements in place. It unpacks them for good.
  const std::shared_ptr<const Storage>& unpacked() const;

 protected:
  explicit PackedStorage(std::size_t size) : Storage(nullptr, size) {}

 private:
  mutable std::once_flag once_;
  mutable std::shared_ptr<const Storage> unpacked_;
};

/// Elements of 2 or 4 bits: several to a byte, the first in the low bits.
class SubByteStorage final : public PackedStorage {
 public:
  /// `owner` keeps the bytes alive.
  SubByteStorage(DType dtype, std::int64_t count, std::string_view bytes, std::shared_ptr<const void> owner)
      : PackedStorage(count), dtype_(dtype), packed_(bytes), owner_(std::move(owner)) {}

  void download(std::size_t offset, std::span<std::byte> to) const override;

 private:
  DType dtype_;
  std::string_view packed_;
  std::shared_ptr<const void> owner_;
};

/// Elements at an address that is no multiple of their width, as most weights inside an ONNX file are. The file's pages
/// are given back after each copy. Once it has been copied often, a copy stays, if memory is ample.
class MisalignedStorage final : public PackedStorage {
 public:
  MisalignedStorage(std::string_view bytes, std::shared_ptr<const MappedFile> file)
      : PackedStorage(bytes.size()), bytes_(bytes), file_(std::move(file)) {}

  void download(std::size_t offset, std::span<std::byte> to) const override;
  std::shared_ptr<const Storage> kept() const override;
  void keep() const;

 private:
  std::string_view bytes_;
  std::shared_ptr<const MappedFile> file_;
  /// In bytes.
  mutable std::atomic<std::size_t> copied_ = 0;
  mutable std::atomic<bool> stays_ = false;
};

/// If it is misaligned, it counts as copied often.
void keep_aligned(const Value& value);

}  // namespace nodediff
