#include "engine/ir/ops/random.h"

#include <algorithm>
#include <cmath>

#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"

namespace nodediff::cpu {
namespace {

/// A check's seed changes the stream, and 0 leaves it the node's own.
std::uint64_t seed_of(const auto& op, const Call& call) { return op.seed + call.rounding().seed * mix(0, 1); }

void draw(const op::Random& op, Call& call) {
  using Distribution = op::Random::Distribution;
  const std::span<double> y = call.real_output();
  for (std::size_t i = 0; i < y.size(); ++i) {
    const double standard =
        op.distribution == Distribution::Normal ? normal(seed_of(op, call), i) : uniform(seed_of(op, call), i);
    y[i] = op.distribution == Distribution::Bernoulli ? static_cast<double>(standard < call.reals(0)[i])
                                                      : op.offset + op.spread * standard;
  }
}

void multinomial(const op::Multinomial& op, Call& call) {
  const std::int64_t classes = call.shape(0)[1];
  require(classes > 0, "there is no class to draw");
  const std::span<std::int64_t> y = call.integer_output();
  std::vector<double> cumulative(classes);
  for (std::int64_t row = 0; row < call.shape(0)[0]; ++row) {
    const auto logits = call.reals(0).subspan(row * classes, classes);
    const double largest = std::ranges::max(logits);
    double total = 0;
    for (std::int64_t i = 0; i < classes; ++i) cumulative[i] = total += std::exp(logits[i] - largest);
    for (std::int64_t i = row * op.samples; i < (row + 1) * op.samples; ++i)
      y[i] = std::upper_bound(cumulative.begin(), cumulative.end() - 1, total * uniform(seed_of(op, call), i)) -
             cumulative.begin();
  }
}

void training_dropout(const op::TrainingDropout& op, Call& call) {
  const double ratio = call.integer(2) == 0 ? 0 : call.has(1) ? call.real(1) : 0.5;
  require(ratio >= 0 && ratio < 1, "the ratio {} lies outside [0, 1)", ratio);
  const auto x = call.reals(0);
  const std::span<double> y = call.real_output();
  const std::span<std::int64_t> mask = call.integer_output(1);
  for (std::size_t i = 0; i < y.size(); ++i) {
    mask[i] = uniform(seed_of(op, call), i) >= ratio ? 1 : 0;
    y[i] = mask[i] != 0 ? x[i] / (1 - ratio) : 0;
  }
}

const Kernels kKernels{kernel(draw), kernel(multinomial), kernel(training_dropout)};

}  // namespace
}  // namespace nodediff::cpu
