#include "engine/ir/ops/variants.h"

#include <cmath>
#include <numeric>

#include "engine/ir/ops/indexing.h"
#include "engine/ir/ops/movement.h"
#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/evaluate.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/rearrange.h"

namespace nodediff::cpu {
namespace {

using Wide = __int128;

void aligned_binary(const op::AlignedBinary& op, Call& call) {
  Shape shape = call.shape(1);
  const bool per_channel = !op.axis && call.rank(1) == 1 && call.rank(0) > 1;
  if (call.tensor(1).size() == 1) {
    shape.clear();
  } else if (op.axis || per_channel) {
    const std::int64_t rank = call.rank(0) - resolve_axis(op.axis.value_or(1), call.rank(0));
    require(rank >= call.rank(1), "{} does not fit {} from that axis", to_string(shape), to_string(call.shape(0)));
    shape.resize(rank, 1);
  }
  require_broadcasts_to(shape, call.shape(0));
  // The budget is the plain operator's, and a shadow's noise is added by it once this kernel returns.
  Rounding rounding = call.rounding();
  rounding.shadow = false;
  const Expected plain =
      evaluate(op.inner, Values{call.value(0), call.tensor(1).reshaped(shape)}, 1, rounding, nullptr);
  call.set(0, plain.values[0]);
  call.budget() = plain.budgets[0];
}

void total_shift(const op::TotalShift& op, Call& call) {
  const std::vector<std::int64_t> x = expanded(call.tensor(0), call.output_shape()).to_integers();
  const std::vector<std::int64_t> amounts = expanded(call.tensor(1), call.output_shape()).to_integers();
  const std::span<std::int64_t> y = call.integer_output();
  for (std::size_t i = 0; i < y.size(); ++i) {
    const bool negative = is_signed(call.dtype(0)) && x[i] < 0;
    const auto bits = static_cast<std::uint64_t>(x[i]);
    if (amounts[i] < 0 || amounts[i] >= bits_of(call.dtype(0))) {
      y[i] = op.right && negative ? -1 : 0;
    } else if (op.right) {
      y[i] = negative ? x[i] >> amounts[i] : static_cast<std::int64_t>(bits >> amounts[i]);
    } else {
      y[i] = static_cast<std::int64_t>(bits << amounts[i]);
    }
  }
}

void space_to_channels(const op::SpaceToChannels& op, Call& call) {
  const Shape y = op::SpaceToDepth{op.block}.infer(call)[0].shape;
  const Tensor blocks = call.tensor(0).reshaped({y[0], call.shape(0)[1], y[2], op.block, y[3], op.block});
  call.set(0, transposed(blocks, {0, 1, 3, 5, 2, 4}).reshaped(y));
}

/// The element of the data that each update goes to: what the matching gather would read.
std::vector<std::int64_t> scatter_targets(const op::ScatterMean& op, const Call& call) {
  const Tensor places(DType::Int64, call.shape(0));
  std::iota(places.span<std::int64_t>().begin(), places.span<std::int64_t>().end(), 0);
  const Op gather = op.axis ? Op(op::GatherElements{*op.axis}) : Op(op::GatherND{});
  return evaluate(gather, Values{places, call.value(1)}, 1, {}, nullptr).values[0].tensor().to_integers();
}

void mean_of_integers(std::span<const std::int64_t> targets, std::span<const std::int64_t> counts, Call& call) {
  const auto widen = [&](std::int64_t bits) {
    return is_signed(call.dtype(0)) ? Wide{bits} : Wide{static_cast<std::uint64_t>(bits)};
  };
  std::vector<Wide> totals;
  for (const std::int64_t value : call.integers(0)) totals.push_back(widen(value));
  for (std::size_t i = 0; i < targets.size(); ++i) totals[targets[i]] += widen(call.integers(2)[i]);
  const std::span<std::int64_t> y = call.integer_output();
  for (std::size_t i = 0; i < y.size(); ++i)
    y[i] = static_cast<std::int64_t>(totals[i] / counts[i] - (totals[i] % counts[i] < 0 ? 1 : 0));
}

void mean_of_reals(std::span<const std::int64_t> targets, std::span<const std::int64_t> counts, Call& call) {
  const auto x = call.reals(0);
  const auto updates = call.reals(2);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  const auto add = [&](std::size_t i, double term) {
    y[i] += term / static_cast<double>(counts[i]);
    scales[i] += std::fabs(term) / static_cast<double>(counts[i]);
  };
  for (std::size_t i = 0; i < y.size(); ++i) add(i, x[i]);
  for (std::size_t i = 0; i < targets.size(); ++i) add(targets[i], updates[i]);
  // The updates come in any order, and each is rounded into the output's own type: the worst case.
  const double per_update = units_of(call.dtype(0), call.dtype(0)) / kSigmas;
  for (std::size_t i = 0; i < y.size(); ++i)
    scales[i] = counts[i] == 1 ? 0 : std::fabs(y[i]) + static_cast<double>(counts[i] - 1) * per_update * scales[i];
}

void scatter_mean(const op::ScatterMean& op, Call& call) {
  call.declare(0, (op.axis ? op::ScatterElements{*op.axis}.infer(call) : op::ScatterND::infer(call))[0]);
  if (!is_real(call.dtype(0))) op::require_integer(call, 0);
  const std::vector<std::int64_t> targets = scatter_targets(op, call);
  std::vector<std::int64_t> counts(call.tensor(0).size(), 1);
  for (const std::int64_t target : targets) ++counts[target];
  is_real(call.dtype(0)) ? mean_of_reals(targets, counts, call) : mean_of_integers(targets, counts, call);
}

const Kernels kKernels{kernel(aligned_binary), kernel(total_shift), kernel(space_to_channels), kernel(scatter_mean)};

}  // namespace
}  // namespace nodediff::cpu
