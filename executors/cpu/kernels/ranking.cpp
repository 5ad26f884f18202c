#include "executors/cpu/kernels/ranking.h"

#include <cmath>

#include "engine/ir/statistics.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"

namespace nodediff::cpu {
namespace {

bool is_disputed(const Call& call, std::span<const Value> values) {
  return !call.rounding().values_only && !call.rounding().shadow && holds_nan(values);
}

}  // namespace

void leave_nan_open(Call& call, std::initializer_list<std::size_t> others) {
  const Value output = call.output();
  if (call.rounding().values_only || !holds_nan(std::span(&output, 1))) return;
  const auto is_nan = [&](std::int64_t i) { return std::isnan(real_at(output.tensor(), i)); };
  leave_open_where(call, 0, is_nan);
  for (const std::size_t other : others) leave_open_where(call, other, is_nan);
}

void leave_rows_with_nan_open(Call& call, const Rows& rows, const Rows& results,
                              std::initializer_list<std::size_t> outputs) {
  if (!is_disputed(call, call.values().first(1))) return;
  const Strided x = rows.of(call.tensor(0));
  const Tensor open = Tensor::zeros(DType::Bool, call.output_shape());
  const std::vector<std::int64_t> ones(results.length(), 1);
  std::vector<double> values(rows.length());
  for (std::int64_t row = 0; row < rows.count(); ++row) {
    x.read(row * rows.length(), values);
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
      results.of(open).write(row * results.length(), ones);
  }
  for (const std::size_t output : outputs) leave_open(call, output, open);
}

void refuse_to_rank_nan(const Call& call) {
  if (is_disputed(call, call.values())) unsupported("it is fed NaN, which the specification does not rank");
}

}  // namespace nodediff::cpu
