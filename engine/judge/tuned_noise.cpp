#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/judge/noise.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

NODEDIFF_VECTORISED void move(std::span<double> values, const double* scales, double unit, double relative,
                              double highest, std::uint32_t seed, std::uint32_t first) {
  for (std::uint32_t i = 0; i < static_cast<std::uint32_t>(values.size()); ++i) {
    const double step = unit * scales[i] + relative * std::fabs(values[i]);
    const double moved = values[i] + step * random_sign(seed, first + i);
    // A mask's largest finite number must not turn infinite, which would excuse anything after it.
    values[i] = std::fabs(moved) <= highest ? moved : values[i];
  }
}

}  // namespace

void add_noise(const Tensor& values, const Budget& budget, const Arithmetic& arithmetic, double gain, double relative,
               std::uint64_t seed) {
  const double unit = gain * unit_of(values.declared());
  parallel_for(values.size(), 32 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kChunk> reals;
    std::array<double, kChunk> scales;
    for (; begin < end; begin += kChunk) {
      const std::span chunk(reals.data(), std::min(kChunk, end - begin));
      read_reals(values, begin, chunk);
      fill_scales(budget, arithmetic, true, begin, chunk, {scales.data(), chunk.size()});
      move(chunk, scales.data(), unit, relative, highest_of(values.dtype()), static_cast<std::uint32_t>(seed),
           static_cast<std::uint32_t>(begin));
      write_reals(values, begin, chunk);
    }
  });
}

}  // namespace nodediff
