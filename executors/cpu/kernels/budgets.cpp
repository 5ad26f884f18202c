#include "executors/cpu/kernels/budgets.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "engine/ir/elements.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {

Tensor make_scales(Call& call, std::size_t output) {
  if (call.rounding().values_only) return {};
  const TensorType& type = call.output_type(output);
  return call.budget(output).scales = Tensor(type.dtype == DType::Float64 ? type.dtype : DType::Float32, type.shape);
}

void cap_scales(const Tensor& tensor, std::span<double> scales) { clamp_all(scales, 0, highest_of(tensor.dtype())); }

void write_scales(const Tensor& tensor, std::int64_t begin, std::span<double> scales) {
  cap_scales(tensor, scales);
  write_reals(tensor, begin, scales);
}

void leave_open(Call& call, std::size_t output, std::span<const std::int64_t> indices) {
  const Rounding& rounding = call.rounding();
  if (indices.empty() || rounding.values_only) return;
  if (rounding.shadow) {
    // Some shadows give what is infinitely far from the reference's choice, and so stands for any.
    if (rounding.approximates || rounding.definite || !is_real(call.output(output).dtype())) return;
    const Tensor other = copy_of(call.output(output));
    for (const std::int64_t index : indices) {
      const double value = std::isnan(real_at(other, index)) ? 0 : NAN;
      write_reals(other, index, {&value, 1});
    }
    return call.set(output, other);
  }
  Budget& budget = call.budget(output);
  if (!budget.low) {
    budget.low = copy_of(call.output(output));
    budget.high = copy_of(call.output(output));
  }
  const bool is_bool = budget.low.dtype() == DType::Bool;
  const double high = std::numeric_limits<double>::infinity();
  const double low = is_bool ? 0 : -high;
  for (const std::int64_t index : indices) {
    write_reals(budget.low, index, {&low, 1});
    write_reals(budget.high, index, {&high, 1});
  }
}

void leave_open(Call& call, std::size_t output, const Tensor& mask) {
  std::vector<std::int64_t> indices;
  const auto flags = mask.span<const bool>();
  for (auto at = std::ranges::find(flags, true); at != flags.end(); at = std::find(at + 1, flags.end(), true))
    indices.push_back(at - flags.begin());
  leave_open(call, output, indices);
}

void refine_by_rows(Call& call, const Rows& rows, RowScales scales_of) {
  if (call.rounding().values_only || call.rounding().shadow) return;
  struct Known {
    std::mutex mutex;
    std::map<std::int64_t, std::vector<double>> rows;
  };
  call.budget().refine = [rows, scales_of = std::move(scales_of), dtype = call.output_type().dtype,
                          known = std::make_shared<Known>()](std::int64_t index) {
    const std::int64_t place = rows.place_of(index);
    const std::scoped_lock lock(known->mutex);
    std::vector<double>& scales = known->rows[place / rows.length()];
    const auto error_of = [&](std::vector<double> terms) { return refined_scale({std::move(terms)}, dtype); };
    if (scales.empty()) scales = scales_of(place / rows.length(), error_of);
    return scales[place % rows.length()];
  };
}

double units_of(DType type, DType output) {
  return std::max(1.0, std::ldexp(1.0, -precision_of(type)) / unit_of(output));
}

Tensor copy_of(const Tensor& tensor) {
  const Tensor copy(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.bytes(), tensor.byte_size(), copy.bytes());
  return copy.declared_as(tensor.declared());
}

}  // namespace nodediff::cpu
