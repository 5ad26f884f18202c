// A blocked matrix product over offset tables. Each element is summed in the order of k, so that neither the blocking
// nor the thread count changes a bit of it.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "engine/ir/elements.h"
#include "engine/ir/small_floats.h"
#include "engine/support/parallel.h"
#include "executors/cpu/product/gemm.h"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "executors/cpu/product/tuned_gemm.cpp"
#include <hwy/foreach_target.h>
// Highway's own header comes after the one that repeats this file.
#include <hwy/highway.h>

#ifndef NODEDIFF_GEMM_SHARED
#define NODEDIFF_GEMM_SHARED
namespace nodediff::cpu {

/// The part of a product that one task computes.
struct Tile {
  const Product* product;
  const Pass* pass;
  std::int64_t batch;
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

// A block of the left factor stays in the second-level cache, and a panel of the right one in the first.
constexpr std::int64_t kTileRows = 132;
constexpr std::int64_t kTileColumns = 256;
constexpr std::int64_t kDepth = 256;
constexpr std::int64_t kStrip = 64;
constexpr std::int64_t kFewRows = 2;
// Not a power of two, so that the rows of a block fall into different cache sets.
constexpr std::int64_t kLeftStride = kDepth + 16;

}  // namespace nodediff::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace nodediff::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr std::int64_t kPanel = 2 * HWY_LANES(T);
constexpr int kRows = HWY_MAX_BYTES >= 64 ? 12 : 6;

template <class T, bool Square, class From>
HWY_INLINE T prepare(From element) {
  T value;
  if constexpr (std::is_enum_v<From>) {
    value = static_cast<T>(widened(element));
  } else {
    value = static_cast<T>(element);
  }
  if constexpr (Square) {
    // A branch would be mispredicted behind a Relu.
    return std::bit_cast<T>(std::bit_cast<int>(value * value) & -static_cast<int>(value * value > kLeastSquare));
  } else {
    return value;
  }
}

/// Calls `use` with the first element of one of a factor's matrices, in the type that it is stored in.
template <class Use>
HWY_INLINE void with_matrix(const Factor& factor, std::int64_t batch, const Use& use) {
  const Tensor& data = factor.data;
  const std::int64_t first = factor.batch[batch];
  if (data.dtype() == DType::Float32) use(data.span<const float>().data() + first);
  if (data.dtype() == DType::Float64) use(data.span<const double>().data() + first);
  if (data.dtype() == DType::Float16) use(data.span<const Float16Code>().data() + first);
  if (data.dtype() == DType::BFloat16) use(data.span<const BFloat16Code>().data() + first);
}

bool is_consecutive(const std::int64_t* offsets, std::int64_t count) {
  std::int64_t gaps = 0;
  for (std::int64_t i = 0; i < count; ++i) gaps |= offsets[i] - offsets[0] - i;
  return gaps == 0;
}

template <class T, bool Square, class From>
HWY_NOINLINE void pack_left(const From* data, const std::int64_t* lines, std::int64_t rows, const std::int64_t* depth,
                            std::int64_t count, T* HWY_RESTRICT to) {
  const bool consecutive = is_consecutive(depth, count);
  for (std::int64_t row = 0; row < rows; ++row, to += kLeftStride) {
    const From* HWY_RESTRICT from = data + lines[row];
    if (row + 2 < rows && consecutive) {
      for (std::int64_t k = 0; k < count; k += 16) __builtin_prefetch(data + lines[row + 2] + depth[0] + k);
    }
    if (consecutive) {
      from += depth[0];
      for (std::int64_t k = 0; k < count; ++k) to[k] = prepare<T, Square>(from[k]);
    } else {
      for (std::int64_t k = 0; k < count; ++k) to[k] = prepare<T, Square>(from[depth[k]]);
    }
  }
}

template <class T, bool Square, class From>
HWY_NOINLINE void pack_right(const From* data, const std::int64_t* lines, std::int64_t columns,
                             const std::int64_t* depth, std::int64_t count, T* HWY_RESTRICT to) {
  constexpr std::int64_t kWidth = kPanel<T>;
  const auto copy = [](const From* HWY_RESTRICT from, T* HWY_RESTRICT target) HWY_ATTR {
#pragma GCC unroll 1
    for (std::int64_t j = 0; j < kWidth; ++j) target[j] = prepare<T, Square>(from[j]);
  };
  std::int64_t column = 0;
  if (const std::int64_t whole = columns / kWidth * kWidth; whole > 0 && is_consecutive(lines, whole)) {
    for (std::int64_t k = 0; k < count; ++k) {
      const From* from = data + depth[k] + lines[0];
      const From* later = data + depth[std::min(k + 8, count - 1)] + lines[0];
      for (std::int64_t j = 0; j < whole; j += 16) __builtin_prefetch(later + j);
      for (std::int64_t j = 0; j < whole; j += kWidth) copy(from + j, to + j * count + k * kWidth);
    }
    column = whole;
  }
  for (; column < columns; column += kWidth) {
    T* panel = to + column * count;
    if (column + kWidth <= columns && is_consecutive(lines + column, kWidth)) {
      for (std::int64_t k = 0; k < count; ++k) copy(data + depth[k] + lines[column], panel + k * kWidth);
      continue;
    }
    // Columns past the end repeat the last one, and are never stored.
    std::int64_t offsets[kWidth];
    for (std::int64_t j = 0; j < kWidth; ++j) offsets[j] = lines[std::min(column + j, columns - 1)];
    // A transposed factor is read along its rows. Side by side, they would often fall into one cache set.
    if (offsets[1] - offsets[0] > depth[count - 1] - depth[0]) {
      for (std::int64_t j = 0; j < kWidth; ++j) {
        const From* from = data + offsets[j];
        for (std::int64_t k = 0; k < count; ++k) panel[k * kWidth + j] = prepare<T, Square>(from[depth[k]]);
      }
      continue;
    }
    for (std::int64_t k = 0; k < count; ++k) {
      const From* from = data + depth[k];
      for (std::int64_t j = 0; j < kWidth; ++j) panel[k * kWidth + j] = prepare<T, Square>(from[offsets[j]]);
    }
  }
}

/// Makes each two integers that follow each other along k into the halves of one.
void pair_left(std::int32_t* left, std::int64_t rows, std::int64_t count) {
  const hn::ScalableTag<std::int32_t> d;
  const hn::Rebind<std::int16_t, decltype(d)> halves;
  for (std::int32_t* row = left; row < left + rows * kLeftStride; row += kLeftStride) {
    row[count] = 0;
    for (std::int64_t k = 0; k <= count; k += HWY_LANES(std::int32_t))
      hn::StoreU(hn::DemoteTo(halves, hn::LoadU(d, row + k)), halves, reinterpret_cast<std::int16_t*>(row) + k);
  }
}

void pair_right(std::int32_t* panel, std::int64_t count) {
  const hn::ScalableTag<std::int32_t> d;
  constexpr std::int64_t kWidth = kPanel<std::int32_t>;
  for (std::int64_t k = 0; k < count; k += 2) {
    for (std::int64_t j = 0; j < kWidth; j += kWidth / 2) {
      const auto first = hn::And(hn::Load(d, panel + k * kWidth + j), hn::Set(d, 0xffff));
      const auto second = hn::Load(d, panel + std::min(k + 1, count - 1) * kWidth + j);
      hn::Store(hn::Or(first, hn::ShiftLeft<16>(second)), d, panel + k / 2 * kWidth + j);
    }
  }
}

template <class D, class V>
HWY_INLINE V multiply_add(D d, V a, V b, V sums) {
  if constexpr (std::is_integral_v<hn::TFromD<D>>) {
    const hn::Repartition<std::int16_t, D> halves;
    return hn::Add(sums, hn::WidenMulPairwiseAdd(d, hn::BitCast(halves, a), hn::BitCast(halves, b)));
  } else {
    return hn::MulAdd(a, b, sums);
  }
}

template <class T, int Rows>
HWY_NOINLINE void multiply_panel(const T* HWY_RESTRICT left, const T* HWY_RESTRICT right, std::int64_t count,
                                 T* HWY_RESTRICT sums, bool first) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t kLanes = HWY_LANES(T);
  hn::Vec<decltype(d)> low[Rows];
  hn::Vec<decltype(d)> high[Rows];
#pragma GCC unroll 12
  for (int i = 0; i < Rows; ++i) {
    low[i] = first ? hn::Zero(d) : hn::Load(d, sums + i * kTileColumns);
    high[i] = first ? hn::Zero(d) : hn::Load(d, sums + i * kTileColumns + kLanes);
  }
#pragma GCC unroll 4
  for (std::int64_t k = 0; k < count; ++k) {
    const auto right_low = hn::Load(d, right + 2 * k * kLanes);
    const auto right_high = hn::Load(d, right + (2 * k + 1) * kLanes);
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i) {
      const auto factor = hn::Set(d, left[i * kLeftStride + k]);
      low[i] = multiply_add(d, factor, right_low, low[i]);
      high[i] = multiply_add(d, factor, right_high, high[i]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < Rows; ++i) {
    hn::Store(low[i], d, sums + i * kTileColumns);
    hn::Store(high[i], d, sums + i * kTileColumns + kLanes);
  }
}

template <class T>
void multiply_rows(const T* left, std::int64_t rows, const T* right, std::int64_t count, T* sums, bool first) {
  std::int64_t row = 0;
  for (; row + kRows <= rows; row += kRows)
    multiply_panel<T, kRows>(left + row * kLeftStride, right, count, sums + row * kTileColumns, first);
  for (; row + 4 <= rows; row += 4)
    multiply_panel<T, 4>(left + row * kLeftStride, right, count, sums + row * kTileColumns, first);
  for (; row + 2 <= rows; row += 2)
    multiply_panel<T, 2>(left + row * kLeftStride, right, count, sums + row * kTileColumns, first);
  if (row < rows) multiply_panel<T, 1>(left + row * kLeftStride, right, count, sums + row * kTileColumns, first);
}

/// For so few rows that packing the right factor would take longer than using it. Its columns are consecutive.
template <class T, bool Square, class From>
HWY_NOINLINE void multiply_unpacked(const T* left, std::int64_t rows, const From* data, std::int64_t columns,
                                    const std::int64_t* depth, std::int64_t count, T* HWY_RESTRICT sums) {
  for (std::int64_t k = 0; k < count; ++k) {
    const From* HWY_RESTRICT from = data + depth[k];
    for (std::int64_t j = 0; j < columns; j += 16) __builtin_prefetch(data + depth[std::min(k + 8, count - 1)] + j);
    for (std::int64_t i = 0; i < rows; ++i) {
      const T factor = left[i * kLeftStride + k];
      for (std::int64_t j = 0; j < columns; ++j) sums[i * kTileColumns + j] += factor * prepare<T, Square>(from[j]);
    }
  }
}

template <class T, bool Square>
void store(const Tile& tile, const T* sums) {
  const Product& product = *tile.product;
  const double alpha = Square ? product.alpha * product.alpha : product.alpha;
  const bool biased = !Square && !product.bias.empty();
  const bool direct = std::is_floating_point_v<T> && tile.pass->result.dtype() == DType::Float32 &&
                      (!biased || product.bias_column == 0);
  float* const floats = tile.pass->result.span<float>().data();
  const auto all_rows = std::ssize(product.left.lines);
  double values[kTileColumns];
  for (std::int64_t j = 0; j < tile.columns;) {
    const std::int64_t column = tile.column + j;
    const std::int64_t length = std::min(tile.columns - j, product.run - column % product.run);
    const std::int64_t matrix = column / product.run * std::ssize(product.left.batch) + tile.batch;
    const std::int64_t first = (matrix * all_rows + tile.row) * product.run + column % product.run;
    for (std::int64_t i = 0; i < tile.rows; ++i) {
      const T* HWY_RESTRICT from = sums + i * kTileColumns + j;
      const double* bias = biased ? &product.bias[tile.batch * product.bias_batch + (tile.row + i) * product.bias_row +
                                                  column * product.bias_column]
                                  : nullptr;
      if (direct) {
        float* HWY_RESTRICT to = floats + first + i * product.run;
        const T offset = biased ? static_cast<T>(*bias) : 0;
        for (std::int64_t n = 0; n < length; ++n) to[n] = static_cast<float>(static_cast<T>(alpha) * from[n] + offset);
        continue;
      }
      for (std::int64_t n = 0; n < length; ++n)
        values[n] = alpha * from[n] + (biased ? bias[n * product.bias_column] : 0);
      write_reals(tile.pass->result, first + i * product.run, {values, static_cast<std::size_t>(length)});
    }
    j += length;
  }
}

template <class T, bool Square>
void compute(const Tile& tile, void* scratch) {
  constexpr bool kPaired = std::is_integral_v<T>;
  T* const sums = static_cast<T*>(scratch);
  T* const left = sums + kTileRows * kTileColumns;
  T* const right = left + kTileRows * kLeftStride;
  const Factor& a = tile.product->left;
  const Factor& b = tile.product->right;
  const auto depth = std::ssize(tile.pass->left_depth);
  const std::int64_t blocks = (depth + kDepth - 1) / kDepth;
  const bool unpacked = tile.rows <= kFewRows && is_consecutive(&b.lines[tile.column], tile.columns);
  if (depth == 0 || unpacked) std::fill_n(sums, tile.rows * kTileColumns, T{0});
  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::int64_t k = depth * block / blocks;
    const std::int64_t count = depth * (block + 1) / blocks - k;
    with_matrix(a, tile.batch, [&](const auto* data) HWY_ATTR {
      pack_left<T, Square>(data, &a.lines[tile.row], tile.rows, &tile.pass->left_depth[k], count, left);
    });
    if (unpacked) {
      with_matrix(b, tile.batch, [&](const auto* data) HWY_ATTR {
        multiply_unpacked<T, Square>(left, tile.rows, data + b.lines[tile.column], tile.columns,
                                     &tile.pass->right_depth[k], count, sums);
      });
      continue;
    }
    if constexpr (kPaired) pair_left(left, tile.rows, count);
    for (std::int64_t strip = 0; strip < tile.columns; strip += kStrip) {
      const std::int64_t columns = std::min(kStrip, tile.columns - strip);
      const std::int64_t* lines = &b.lines[tile.column + strip];
      with_matrix(b, tile.batch, [&](const auto* data) HWY_ATTR {
        pack_right<T, Square>(data, lines, columns, &tile.pass->right_depth[k], count, right);
      });
      for (std::int64_t j = 0; j < columns; j += kPanel<T>) {
        if constexpr (kPaired) pair_right(right + j * count, count);
        multiply_rows(left, tile.rows, right + j * count, kPaired ? (count + 1) / 2 : count, sums + strip + j,
                      block == 0);
      }
    }
  }
  store<T, Square>(tile, sums);
}

}  // namespace

void compute_tile(const Tile& tile, void* scratch) {
  const Pass::Kind kind = tile.pass->kind;
  if (kind == Pass::Kind::Double)
    tile.product->small_integers ? compute<std::int32_t, false>(tile, scratch) : compute<double, false>(tile, scratch);
  if (kind == Pass::Kind::Single) compute<float, false>(tile, scratch);
  if (kind == Pass::Kind::Squares) compute<float, true>(tile, scratch);
}

}  // namespace nodediff::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nodediff::cpu {

HWY_EXPORT(compute_tile);

namespace {

struct alignas(64) Scratch {
  double elements[kTileRows * (kTileColumns + kLeftStride) + kStrip * kDepth];
};

/// The size of equal parts of at most `most`, in whole units.
std::int64_t part_size(std::int64_t total, std::int64_t most, std::int64_t unit) {
  const std::int64_t parts = (total + most - 1) / most;
  return std::min(most, ((total + parts - 1) / parts + unit - 1) / unit * unit);
}

}  // namespace

void gemm(const Product& product, const Pass& pass) {
  const auto rows = std::ssize(product.left.lines);
  const auto columns = std::ssize(product.right.lines);
  const std::int64_t tile_rows = part_size(rows, kTileRows, 6);
  const std::int64_t tile_columns = part_size(columns, kTileColumns, 16);
  const std::int64_t down = (rows + tile_rows - 1) / tile_rows;
  const std::int64_t across = (columns + tile_columns - 1) / tile_columns;
  const std::int64_t work = tile_rows * tile_columns * (std::ssize(pass.left_depth) + 16);
  parallel_for(std::ssize(product.left.batch) * down * across, (1 << 20) / work,
               [&](std::int64_t begin, std::int64_t end) {
                 thread_local const auto scratch = std::make_unique_for_overwrite<Scratch>();
                 for (std::int64_t task = begin; task < end; ++task) {
                   const std::int64_t row = task % down * tile_rows;
                   const std::int64_t column = task / down % across * tile_columns;
                   const Tile tile{&product,
                                   &pass,
                                   task / down / across,
                                   row,
                                   std::min(tile_rows, rows - row),
                                   column,
                                   std::min(tile_columns, columns - column)};
                   HWY_DYNAMIC_DISPATCH(compute_tile)(tile, scratch->elements);
                 }
               });
}

}  // namespace nodediff::cpu
#endif
