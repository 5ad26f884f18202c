#include <algorithm>
#include <vector>

#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cuda/host/blas.h"
#include "executors/cuda/host/tensor_cores.h"
#include "executors/cuda/kernels/base.h"

namespace nodediff::cuda {
namespace {

/// As many as fill the same vectors.
template <class T>
constexpr Index kRows = TensorCores::kRows * sizeof(float) / sizeof(T);
constexpr Index kColumns = 3;

template <class T>
struct Tile {
  T sums[kColumns][kRows<T>];
};

/// `rows` is [depth, kRows] and `columns` is [kColumns, depth].
template <class T>
NODEDIFF_VECTORISED Tile<T> multiply(const T* rows, const T* columns, Index depth) {
  Tile<T> tile{};
  for (Index p = 0; p < depth; ++p) {
    for (Index j = 0; j < kColumns; ++j) {
      // Unrolled whole before it is vectorised, the loop over doubles would stay scalar.
#pragma GCC unroll 4
      for (Index i = 0; i < kRows<T>; ++i) tile.sums[j][i] += rows[p * kRows<T> + i] * columns[j * depth + p];
    }
  }
  return tile;
}

/// One matrix of a batch, after its transposition.
class View {
 public:
  View(const BlasGemm::Matrix& matrix, Index batch)
      : data_(Ref{matrix.data, matrix.dtype, static_cast<int>(width_of(matrix.dtype))} + batch * matrix.stride),
        row_step_(matrix.transposed ? matrix.leading : 1),
        column_step_(matrix.transposed ? 1 : matrix.leading) {}

  template <class T>
  T load(Index row, Index column) const {
    const Index at = row * row_step_ + column * column_step_;
    return std::is_same_v<T, double> ? data_.at<T>(at) : load_float(data_, at);
  }

  void store(Index row, Index column, float value) const {
    store_float(data_, row * row_step_ + column * column_step_, value);
  }

  void store(Index row, Index column, double value) const {
    data_.at<double>(row * row_step_ + column * column_step_) = value;
  }

 private:
  Ref data_;
  Index row_step_;
  Index column_step_;
};

void validate(const BlasGemm& g) {
  require(g.m > 0 && g.n > 0 && g.k > 0 && g.batch > 0, "gemm: an extent is not positive");
  require(g.a.leading >= (g.a.transposed ? g.k : g.m) && g.b.leading >= (g.b.transposed ? g.n : g.k) &&
              g.c.leading >= g.m && !g.c.transposed,
          "gemm: a leading dimension is too small");
  require(g.batch == 1 || g.c.stride >= Index{g.c.leading} * (g.n - 1) + g.m, "gemm: the results overlap");
  require(is_real(g.a.dtype) && bits_of(g.a.dtype) >= 16 && g.b.dtype == g.a.dtype &&
              (g.c.dtype == g.a.dtype || (is_half(g.a.dtype) && g.c.dtype == DType::Float32)),
          "gemm: the types do not go together");
}

/// One product of a batch, with its operands copied into the layouts that the kernels read.
struct Product {
  const BlasGemm& gemm;
  View a;
  View b;
  View c;

  /// [depth, kRows], padded with zeros.
  template <class T>
  std::vector<T> rows(Index begin, Index end, Index depth) const {
    std::vector<T> values(depth * kRows<T>);
    for (Index p = 0; p < gemm.k; ++p) {
      for (Index i = begin; i < end; ++i) values[p * kRows<T> + i - begin] = a.load<T>(i, p);
    }
    return values;
  }

  /// [count, depth], padded with zeros.
  template <class T>
  std::vector<T> columns(Index count, Index depth) const {
    std::vector<T> values(count * depth);
    for (Index j = 0; j < gemm.n; ++j) {
      for (Index p = 0; p < gemm.k; ++p) values[j * depth + p] = b.load<T>(p, j);
    }
    return values;
  }
};

template <class T>
void multiply_in(const Product& product) {
  const BlasGemm& gemm = product.gemm;
  const Index depth = gemm.k;
  const std::vector<T> columns = product.columns<T>(gemm.n + kColumns, depth);
  parallel_for(gemm.m, kRows<T>, [&](Index begin, Index end) {
    const std::vector<T> rows = product.rows<T>(begin, end, depth);
    for (Index first = 0; first < gemm.n; first += kColumns) {
      const Tile<T> tile = multiply(rows.data(), &columns[first * depth], depth);
      for (Index j = first; j < std::min<Index>(gemm.n, first + kColumns); ++j) {
        for (Index i = begin; i < end; ++i) product.c.store(i, j, tile.sums[j - first][i - begin]);
      }
    }
  });
}

void multiply_on_tensor_cores(const Product& product) {
  const BlasGemm& gemm = product.gemm;
  const TensorCores cores(gemm.a.dtype);
  const Index depth = (gemm.k + cores.step() - 1) / cores.step() * cores.step();
  const TensorCores::Operands columns = cores.load(product.columns<float>(gemm.n, depth));
  parallel_for(gemm.m, TensorCores::kRows, [&](Index begin, Index end) {
    const TensorCores::Operands rows = cores.load(product.rows<float>(begin, end, depth));
    for (Index j = 0; j < gemm.n; ++j) {
      const TensorCores::Sums sums = cores.multiply(rows, columns, j);
      for (Index i = begin; i < end; ++i) product.c.store(i, j, sums[i - begin]);
    }
  });
}

}  // namespace

void gemm_on_host(const BlasGemm& gemm) {
  validate(gemm);
  for (Index batch = 0; batch < gemm.batch; ++batch) {
    const Product product{gemm, {gemm.a, batch}, {gemm.b, batch}, {gemm.c, batch}};
    if (gemm.c.dtype == DType::Float64) {
      multiply_in<double>(product);
    } else if (gemm.tensor_cores) {
      multiply_on_tensor_cores(product);
    } else {
      multiply_in<float>(product);
    }
  }
}

}  // namespace nodediff::cuda
