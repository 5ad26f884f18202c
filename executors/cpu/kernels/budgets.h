#pragma once

#include <optional>
#include <span>

#include "executors/cpu/call.h"
#include "executors/cpu/kernels/strided.h"

namespace nodediff::cpu {

/// Gives a real output uninitialised Budget::scales, to be filled by `write_scales`. It gives no tensor, and nothing
/// need be computed, where only values are wanted.
Tensor make_scales(Call& call, std::size_t output = 0);
/// Caps scales, so that a finite one stays finite in the tensor's type.
void cap_scales(const Tensor& tensor, std::span<double> scales);
void write_scales(const Tensor& tensor, std::int64_t begin, std::span<double> scales);

/// Where the rows of output 0 and of its scales go.
class RowWriter {
 public:
  /// `shape` is the output's, or another with as many elements.
  RowWriter(Call& call, const Rows& rows, const Shape& shape)
      : length_(rows.length()), values_(rows.of(call.output().reshaped(shape))), tensor_(make_scales(call)) {
    if (tensor_) scales_ = rows.of(tensor_.reshaped(shape));
  }

  bool wants_scales() const { return scales_.has_value(); }
  void write(std::int64_t row, std::span<const double> values, std::span<double> scales) const {
    values_.write(row * length_, values);
    if (!scales_) return;
    cap_scales(tensor_, scales);
    scales_->write(row * length_, scales);
  }

 private:
  std::int64_t length_;
  Strided values_;
  Tensor tensor_;
  std::optional<Strided> scales_;
};

/// Gives the scales of one row, where `error_of` is the refined scale of a sum of these terms.
using SumError = std::function<double(std::vector<double> terms)>;
using RowScales = std::function<std::vector<double>(std::int64_t row, const SumError& error_of)>;
/// Refines the scales of output 0. Those of a row are computed once, when its first element needs them.
void refine_by_rows(Call& call, const Rows& rows, RowScales scales_of);

/// The specification does not say what these elements of a finished, exact output are, so any value is right.
void leave_open(Call& call, std::size_t output, std::span<const std::int64_t> indices);
/// The same for the elements where a Bool tensor is true.
void leave_open(Call& call, std::size_t output, const Tensor& mask);
/// The same for the elements at whose index `is_open` holds.
template <class IsOpen>
void leave_open_where(Call& call, std::size_t output, const IsOpen& is_open) {
  Integers indices;
  for (std::int64_t i = 0, size = element_count(call.output_shape(output)); i < size; ++i) {
    if (is_open(i)) indices.push_back(i);
  }
  leave_open(call, output, indices);
}

/// The unit roundoff of `type` in units of the one that outputs of type `output` are held to, and at least 1.
double units_of(DType type, DType output);

Tensor copy_of(const Tensor& tensor);

}  // namespace nodediff::cpu
