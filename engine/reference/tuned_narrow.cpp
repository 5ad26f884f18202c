#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/reference/narrow.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

NODEDIFF_VECTORISED void round_all(std::span<double> values, double epsilon, double least_normal, double highest,
                                   bool truncate) {
  for (double& value : values) {
    const double binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & (0x7ffULL << 52U));
    const double spacing = epsilon * std::max(binade, least_normal);
    // Adding and taking away a number with this spacing rounds to nearest, ties to even.
    const double nearest = (std::fabs(value) + spacing * 0x1p52) - spacing * 0x1p52;
    const double rounded = truncate && nearest > std::fabs(value) ? nearest - spacing : nearest;
    value = rounded <= highest ? std::copysign(rounded, value) : value;
  }
}

}  // namespace

int precision_of(Narrow narrow) { return narrow == Narrow::None ? 53 : narrow == Narrow::BFloat16 ? 8 : 11; }

Tensor narrowed(const Tensor& tensor, Narrow narrow, bool truncate) {
  const Tensor source = tensor.dense();
  const Tensor result(source.dtype(), source.shape());
  const bool half = narrow == Narrow::Float16;
  const double highest = std::min(highest_of(half ? DType::Float16 : DType::Float32), highest_of(source.dtype()));
  parallel_for(source.size(), 64 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kChunk> buffer;
    for (; begin < end; begin += kChunk) {
      const std::span chunk(buffer.data(), std::min(kChunk, end - begin));
      read_reals(source, begin, chunk);
      round_all(chunk, std::ldexp(1.0, 1 - precision_of(narrow)), half ? 0x1p-14 : 0x1p-126, highest, truncate);
      write_reals(result, begin, chunk);
    }
  });
  return result.declared_as(tensor.declared());
}

}  // namespace nodediff
