#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/evaluate/chunks.h"
#include "engine/evaluate/format.h"

namespace nodediff {
namespace {

struct Layout {
  DType dtype;
  int precision;
  double least_normal;
  double highest;
};

/// In the order of Format.
constexpr Layout kLayouts[]{
    {DType::Float64, 53, 0x1p-1022, 0x1.fffffffffffffp1023},
    {DType::Float32, 24, 0x1p-126, 0x1.fffffep127},
    {DType::Undefined, 11, 0x1p-126, 0x1.ffcp127},
    {DType::Float16, 11, 0x1p-14, 65504},
    {DType::BFloat16, 8, 0x1p-126, 0x1.fep127},
    {DType::Float8E4M3FN, 4, 0x1p-6, 448},
    {DType::Float8E5M2, 3, 0x1p-14, 57344},
};

const Layout& layout_of(Format format) { return kLayouts[static_cast<std::size_t>(format)]; }

double binade_of(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & (0x7ffULL << 52U));
}

/// Rounds toward zero what lies less than `share` of a spacing above a value of the format, or to even if it is 0.
NODEDIFF_VECTORISED void round_to_layout(std::span<double> values, const Layout layout, double share, double stretch) {
  const double epsilon = std::ldexp(1.0, 1 - layout.precision);
  const double shrink = 1 / stretch;
  for (double& value : values) {
    const double size = std::fabs(value) * stretch;
    const double spacing = epsilon * std::max(binade_of(size), layout.least_normal);
    // Adding and taking away a number with this spacing rounds to nearest, ties to even.
    const double nearest = (size + spacing * 0x1p52) - spacing * 0x1p52;
    const double below = nearest > size ? nearest - spacing : nearest;
    const double directed = size - below < share * spacing ? below : below + spacing;
    const double result = (share == 0 ? nearest : directed) * shrink;
    value = result <= layout.highest ? std::copysign(result, value) : value;
  }
}

}  // namespace

Format format_of(DType dtype) {
  const auto* found = std::ranges::find(kLayouts, dtype, &Layout::dtype);
  return found == std::end(kLayouts) || !is_real(dtype) ? Format::None : static_cast<Format>(found - kLayouts);
}

int precision_of(Format format) { return layout_of(format).precision; }

double roundoff_of(Format format) { return std::ldexp(1.0, -precision_of(format)); }

double spacing_of(Format format, double value) {
  return 2 * roundoff_of(format) * std::max(binade_of(value), layout_of(format).least_normal);
}

void round_all(std::span<double> values, Format format, Direction direction, double stretch) {
  const double share = direction == Direction::ToEven ? 0 : direction == Direction::TiesAway ? 0.5 : 1;
  if (format != Format::None) round_to_layout(values, layout_of(format), share, stretch);
}

Tensor rounded(const Tensor& tensor, Format format, Direction direction, double stretch) {
  const Tensor source = tensor.dense();
  const Tensor result(stretch != 1 && is_half(source.dtype()) ? DType::Float32 : source.dtype(), source.shape());
  map_chunks(source, result,
             [&](std::int64_t /*begin*/, std::span<double> chunk) { round_all(chunk, format, direction, stretch); });
  return result.declared_as(tensor.declared());
}

bool is_representable(const Tensor& tensor, Format format) {
  std::array<double, kChunk> given;
  for (std::int64_t begin = 0; begin < tensor.size() && format_of(tensor.dtype()) != format; begin += kChunk) {
    const std::span chunk(given.data(), std::min(kChunk, tensor.size() - begin));
    read_reals(tensor, begin, chunk);
    std::array<double, kChunk> nearest = given;
    round_all({nearest.data(), chunk.size()}, format);
    if (!std::equal(chunk.begin(), chunk.end(), nearest.begin(), [](double a, double b) { return !(a < b || a > b); }))
      return false;
  }
  return true;
}

}  // namespace nodediff
