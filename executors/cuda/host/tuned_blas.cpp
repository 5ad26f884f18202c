#include <algorithm>
#include <vector>

#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cuda/host/blas.h"
#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {
namespace {

constexpr Index kRows = 32;
constexpr Index kColumns = 3;

struct Tile {
  float sums[kColumns][kRows];
};

/// `rows` is [depth, kRows] and `columns` is [kColumns, depth].
NODEDIFF_VECTORISED Tile multiply(const float* rows, const float* columns, Index depth) {
  Tile tile{};
  for (Index p = 0; p < depth; ++p) {
    for (Index j = 0; j < kColumns; ++j) {
      for (Index i = 0; i < kRows; ++i) tile.sums[j][i] += rows[p * kRows + i] * columns[j * depth + p];
    }
  }
  return tile;
}

/// One matrix of a batch, after its transposition.
class View {
 public:
  View(const BlasGemm::Matrix& matrix, Index batch, bool tensor_cores)
      : data_(Ref{matrix.data, matrix.dtype, static_cast<int>(width_of(matrix.dtype))} + batch * matrix.stride),
        row_step_(matrix.transposed ? matrix.leading : 1),
        column_step_(matrix.transposed ? 1 : matrix.leading),
        tf32_(tensor_cores && matrix.dtype == DType::Float32) {}

  float load(Index row, Index column) const {
    const float value = load_float(data_, row * row_step_ + column * column_step_);
    if (!tf32_ || !is_finite(value)) return value;
    return bits_as<float>((bits_as<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
  }

  void store(Index row, Index column, float value) const {
    store_float(data_, row * row_step_ + column * column_step_, value);
  }

 private:
  Ref data_;
  Index row_step_;
  Index column_step_;
  bool tf32_;
};

void validate(const BlasGemm& g) {
  require(g.m > 0 && g.n > 0 && g.k > 0 && g.batch > 0, "gemm: an extent is not positive");
  require(g.a.leading >= (g.a.transposed ? g.k : g.m) && g.b.leading >= (g.b.transposed ? g.n : g.k) &&
              g.c.leading >= g.m && !g.c.transposed,
          "gemm: a leading dimension is too small");
  require(g.batch == 1 || g.c.stride >= Index{g.c.leading} * (g.n - 1) + g.m, "gemm: the results overlap");
  require((g.a.dtype == DType::Float32 || is_half(g.a.dtype)) && g.b.dtype == g.a.dtype &&
              (g.c.dtype == g.a.dtype || g.c.dtype == DType::Float32),
          "gemm: the types do not go together");
}

}  // namespace

void gemm_on_host(const BlasGemm& gemm) {
  validate(gemm);
  const Index depth = gemm.k;
  std::vector<float> columns((gemm.n + kColumns) * depth);
  for (Index batch = 0; batch < gemm.batch; ++batch) {
    const View a(gemm.a, batch, gemm.tensor_cores);
    const View b(gemm.b, batch, gemm.tensor_cores);
    const View c(gemm.c, batch, false);
    for (Index j = 0; j < gemm.n; ++j) {
      for (Index p = 0; p < depth; ++p) columns[j * depth + p] = b.load(p, j);
    }
    parallel_for(gemm.m, kRows, [&](Index begin, Index end) {
      std::vector<float> rows(depth * kRows);
      for (Index p = 0; p < depth; ++p) {
        for (Index i = begin; i < end; ++i) rows[p * kRows + i - begin] = a.load(i, p);
      }
      for (Index first = 0; first < gemm.n; first += kColumns) {
        const Tile tile = multiply(rows.data(), &columns[first * depth], depth);
        for (Index j = first; j < std::min<Index>(gemm.n, first + kColumns); ++j) {
          for (Index i = begin; i < end; ++i) c.store(i, j, tile.sums[j - first][i - begin]);
        }
      }
    });
  }
}

}  // namespace nodediff::cuda
