#include <cstring>

#include "engine/ir/packed.h"
#include "engine/platform/files.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

/// The check of a stable model reads each weight less often. One that takes many shadows would be a tenth slower.
constexpr std::size_t kMostCopies = 12;

/// `sign` is the sign bit of a signed type, and otherwise 0.
template <unsigned Bits>
void unpack(const std::uint8_t* from, std::size_t first, std::span<std::byte> to, unsigned sign) {
  constexpr unsigned kInByte = 8 / Bits;
  const auto element = [=](unsigned byte, unsigned place) {
    return static_cast<std::byte>(((byte >> (place * Bits) & ((1U << Bits) - 1)) ^ sign) - sign);
  };
  const std::size_t whole_bytes = first % kInByte == 0 ? to.size() / kInByte : 0;
  for (std::size_t i = 0; i < whole_bytes; ++i) {
    const unsigned byte = from[first / kInByte + i];
    for (unsigned place = 0; place < kInByte; ++place) to[i * kInByte + place] = element(byte, place);
  }
  for (std::size_t i = whole_bytes * kInByte; i < to.size(); ++i)
    to[i] = element(from[(first + i) / kInByte], (first + i) % kInByte);
}

}  // namespace

void SubByteStorage::download(std::size_t offset, std::span<std::byte> to) const {
  const unsigned bits = bits_of(dtype_);
  const unsigned sign = is_integer(dtype_) && is_signed(dtype_) ? 1U << (bits - 1) : 0;
  parallel_for(std::ssize(to), 1 << 20, [&](std::int64_t begin, std::int64_t end) {
    (bits == 4 ? unpack<4> : unpack<2>)(reinterpret_cast<const std::uint8_t*>(packed_.data()), offset + begin,
                                        to.subspan(begin, end - begin), sign);
  });
}

const std::shared_ptr<const Storage>& PackedStorage::unpacked() const {
  std::call_once(once_, [&] {
    unpacked_ = allocate(size());
    download(0, {unpacked_->data(), size()});
  });
  return unpacked_;
}

void MisalignedStorage::download(std::size_t offset, std::span<std::byte> to) const {
  parallel_for(std::ssize(to), 1 << 21, [&](std::int64_t begin, std::int64_t end) {
    const std::string_view part = bytes_.substr(offset + begin, end - begin);
    std::memcpy(&to[begin], part.data(), part.size());
    file_->release(part);
  });
  copied_ += to.size();
}

std::shared_ptr<const Storage> MisalignedStorage::kept() const {
  if (copied_ >= kMostCopies * size() && memory_held() + size() <= memory_limit() / 2) stays_ = true;
  return stays_ ? unpacked() : nullptr;
}

void MisalignedStorage::keep() const { copied_ = kMostCopies * size(); }

void keep_aligned(const Value& value) {
  const Storage* storage = value.is_tensor() ? value.tensor().storage().get() : nullptr;
  if (const auto* misaligned = dynamic_cast<const MisalignedStorage*>(storage)) misaligned->keep();
}

}  // namespace nodediff
