#pragma once

#include "executors/cuda/kernels/base.h"

// The kernels on either side of the reference's BLAS calls. They follow the host's tables of offsets, and use neither
// the index arithmetic nor the conversions of executors/cuda/kernels, which they must be able to contradict.

namespace nodediff::cuda::reference {

/// Float16 or BFloat16: a sign, an exponent and a fraction.
struct HalfFormat {
  unsigned fraction_bits;
  int bias;

  NODEDIFF_DEVICE static HalfFormat of(DType dtype) {
    return dtype == DType::Float16 ? HalfFormat{10, 15} : HalfFormat{7, 127};
  }
  NODEDIFF_DEVICE static double power_of_two(int exponent) {
    return bits_as<double>(static_cast<std::uint64_t>(1023 + exponent) << 52U);
  }
  NODEDIFF_DEVICE unsigned infinity() const { return 0x7fffU >> fraction_bits << fraction_bits; }

  NODEDIFF_DEVICE double decode(unsigned code) const {
    const unsigned magnitude = code & 0x7fffU;
    // A subnormal has the exponent of the least normal number, without its leading one.
    const unsigned binade = magnitude >> fraction_bits == 0 ? 0 : (magnitude >> fraction_bits) - 1;
    const double finite = (magnitude - (binade << fraction_bits)) *
                          power_of_two(static_cast<int>(binade) + 1 - bias - static_cast<int>(fraction_bits));
    const double size = magnitude < infinity() ? finite : magnitude == infinity() ? INFINITY : NAN;
    return size * (1 - 2 * static_cast<int>(code >> 15U));
  }

  /// Rounds once, to nearest with ties to even.
  NODEDIFF_DEVICE std::uint16_t encode(double value) const {
    const auto sign = static_cast<unsigned>(bits_as<std::uint64_t>(value) >> 63U) << 15U;
    const double size = fabs(value);
    if (size != size) return sign | infinity() | 1U << (fraction_bits - 1);
    if (size >= power_of_two(bias + 1)) return sign | infinity();
    const int own = static_cast<int>(bits_as<std::uint64_t>(size) >> 52U) - 1023;
    const int exponent = own > 1 - bias ? own : 1 - bias;
    // Rounding up to the next binade, or to infinity, carries into the exponent.
    const auto units = static_cast<unsigned>(rint(size * power_of_two(static_cast<int>(fraction_bits) - exponent)));
    return sign | ((static_cast<unsigned>(exponent + bias - 1) << fraction_bits) + units);
  }
};

/// Three coordinates of a dense block of fewer than 2^32 elements.
struct Place {
  std::uint32_t matrix;
  std::uint32_t row;
  std::uint32_t column;

  NODEDIFF_DEVICE static Place of(Index index, std::uint32_t rows, std::uint32_t columns) {
    const auto item = static_cast<std::uint32_t>(index);
    return {item / columns / rows, item / columns % rows, item % columns};
  }
};

/// Fills a Float32 or Float64 panel: element (b, i, j) is the factor's at batch[b] + outer[i] + inner[j]. One item per
/// element.
struct WidenPanel {
  static constexpr const char* kName = "widen-panel";
  Ref factor;
  const Index* batch;
  const Index* outer;
  const Index* inner;
  std::uint32_t outer_count;
  std::uint32_t inner_count;
  Ref panel;
  /// If positive, the panel takes the squares that are above it, and 0 for the rest.
  float least_square;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Place place = Place::of(i, outer_count, inner_count);
    const Index offset = batch[place.matrix] + outer[place.row] + inner[place.column];
    const double value = factor.dtype == DType::Float64 ? factor.at<double>(offset)
                         : factor.dtype == DType::Float32
                             ? factor.at<float>(offset)
                             : HalfFormat::of(factor.dtype).decode(factor.at<std::uint16_t>(offset));
    const auto single = static_cast<float>(value);
    if (panel.dtype == DType::Float64) {
      panel.at<double>(i) = value;
    } else {
      panel.at<float>(i) = least_square == 0 ? single : single * single > least_square ? single * single : 0;
    }
  }
};

/// Rounds alpha sum + bias into the result, for a dense block of sums. One item per sum.
struct PlaceSums {
  static constexpr const char* kName = "place-sums";
  /// Where element (b, i, j) of the block belongs.
  struct Layout {
    Index first_matrix;
    Index first_row;
    Index first_column;
    Index matrices;
    Index rows;
    std::uint32_t run;
  };

  Ref sums;
  std::uint32_t rows;
  std::uint32_t columns;
  double alpha;
  /// Optional, with its strides.
  const double* bias;
  Index bias_matrix;
  Index bias_row;
  Index bias_column;
  Ref result;
  Layout layout;

  NODEDIFF_DEVICE void operator()(Index i) const {
    const Place place = Place::of(i, rows, columns);
    const Index matrix = layout.first_matrix + place.matrix;
    const Index row = layout.first_row + place.row;
    const auto column = static_cast<std::uint32_t>(layout.first_column + place.column);
    const double sum = sums.dtype == DType::Float64 ? sums.at<double>(i) : sums.at<float>(i);
    const double value =
        alpha * sum + (bias != nullptr ? bias[matrix * bias_matrix + row * bias_row + column * bias_column] : 0);
    const Index at =
        ((column / layout.run * layout.matrices + matrix) * layout.rows + row) * layout.run + column % layout.run;
    if (result.dtype == DType::Float64) {
      result.at<double>(at) = value;
    } else if (result.dtype == DType::Float32) {
      result.at<float>(at) = static_cast<float>(value);
    } else {
      result.at<std::uint16_t>(at) = HalfFormat::of(result.dtype).encode(value);
    }
  }
};

}  // namespace nodediff::cuda::reference
