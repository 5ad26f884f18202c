#include <algorithm>
#include <array>
#include <cmath>

#include "driver/show/show.h"
#include "engine/ir/elements.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::int64_t kShownInFull = 200;

/// The elements along `axis` and those after it, of the block that has this number among its like.
std::string block_text(const Tensor& tensor, bool all, std::int64_t axis, std::int64_t block) {
  if (axis == tensor.rank()) return element_text(tensor, block);
  const std::int64_t extent = tensor.shape()[axis];
  const std::int64_t inner = tensor.rank() - axis;
  // How many stay at each end: few on the outer axes, so that a tensor of any rank fits a console.
  const std::int64_t ends = all ? extent : inner == 1 ? 3 : inner == 2 ? 2 : inner == 3 ? 1 : 0;
  std::vector<std::string> parts;
  for (std::int64_t i = 0; i < extent; ++i) {
    const bool skips = i == std::max<std::int64_t>(ends, 1) && extent - ends > i;
    parts.push_back(skips ? "..." : block_text(tensor, all, axis + 1, block * extent + i));
    if (skips) i = extent - ends - 1;
  }
  return "[" + join(parts, inner == 1 ? ", " : ",\n" + std::string(axis + 1, ' ')) + "]";
}

}  // namespace

std::string statistics_text(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (!is_real(dtype) && !is_integer(dtype) && dtype != DType::Bool) return "";
  std::int64_t finite = 0;
  std::int64_t zeros = 0;
  std::int64_t nans = 0;
  std::int64_t least = 0;
  std::int64_t most = 0;
  double low = INFINITY;
  double high = -low;
  double mean = 0;
  double squares = 0;
  std::array<double, kChunk> chunk;
  for (std::int64_t begin = 0; begin < tensor.size(); begin += kChunk) {
    const std::int64_t count = std::min(kChunk, tensor.size() - begin);
    read_reals(tensor, begin, std::span(chunk).first(count));
    for (std::int64_t i = 0; i < count; ++i) {
      const double value = chunk[i];
      nans += std::isnan(value);
      zeros += value == 0;
      if (!std::isfinite(value)) continue;
      if (value < low) least = begin + i;
      if (value > high) most = begin + i;
      low = std::min(low, value);
      high = std::max(high, value);
      const double step = value - mean;
      mean += step / static_cast<double>(++finite);
      squares += step * (value - mean);
    }
  }
  std::vector<std::string> parts;
  if (finite > 0) {
    parts.push_back(text("min {}  max {}  mean {:.6g}  std {:.6g}", element_text(tensor, least),
                         element_text(tensor, most), mean, std::sqrt(squares / static_cast<double>(finite))));
  }
  if (zeros > 0) parts.push_back(text("zeros {}", zeros));
  if (nans > 0) parts.push_back(text("NaN {}", nans));
  if (finite + nans < tensor.size()) parts.push_back(text("infinite {}", tensor.size() - finite - nans));
  return join(parts, "  ");
}

std::string elements_text(const Tensor& tensor, bool all) {
  return tensor.size() == 0 ? "[]" : block_text(tensor, all || tensor.size() <= kShownInFull, 0, 0);
}

}  // namespace nodediff
