#include "engine/diagnose/precision.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/ir/statistics.h"
#include "engine/judge/window_judge.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

struct Hypothesis {
  std::string_view flag;
  std::string_view words;
  Arithmetic arithmetic;
  Narrow format;
};

constexpr std::array<Hypothesis, 4> kHypotheses{{
    {"tf32", "TF32 arithmetic", {.tf32 = true}, Narrow::Tf32},
    {"f16", "float16 arithmetic", {.f16 = true}, Narrow::Float16},
    {"bf16", "bfloat16 arithmetic", {.bf16 = true}, Narrow::BFloat16},
    {"f16-accumulate", "float16 accumulation", {.f16_accumulate = true}, Narrow::Float16},
}};

/// An emulation matches when it leaves at most this share of the error.
constexpr double kResidual = 0.25;
/// Rounding touches most elements, so its typical error is near its RMS. Below this share, a few outliers make it.
constexpr double kSpreadOut = 1.0 / 16;
/// Truncating errs twice as much as rounding, so it cannot explain what rounding leaves this far short of.
constexpr double kFarShort = 1.0 / 8;
/// A kernel may round fewer or more often than the emulation, and errors grow with the root of that count. An
/// accumulator may also be split into partial sums, each of which errs far less than one long sum.
constexpr double kLeastOfUsual = 1.0 / 4;
constexpr double kLeastOfAccumulator = 1.0 / 32;
constexpr double kMostOfUsual = 2;

/// Rounding errors touch most elements, and lean neither up nor away from zero.
bool looks_like_rounding(const Tensor& expected, const Tensor& actual) {
  const std::vector<double> right = expected.to_reals();
  const std::vector<double> given = actual.to_reals();
  double differing = 0;
  double nonzero = 0;
  double upward = 0;
  double outward = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    nonzero += right[i] != 0 ? 1 : 0;
    if (given[i] == right[i] || std::isnan(given[i] - right[i])) continue;
    differing += 1;
    upward += given[i] > right[i] ? 1 : -1;
    outward += std::fabs(given[i]) > std::fabs(right[i]) ? 1 : -1;
  }
  return differing > nonzero / 4 &&
         std::max(std::fabs(upward), std::fabs(outward)) <= differing / 2 + 2 * std::sqrt(differing);
}

}  // namespace

std::optional<Remark> explain_precision(const Scene& scene, const Conditions& conditions,
                                        const std::vector<NodeId>& nodes, ValueId edge, const Tensor& actual) {
  if (!is_real(actual.dtype())) return {};
  const Tensor given = actual.dense();
  const Tensor expected = scene.reference.get(edge).tensor();
  const double error = rms(deviation(given, expected));
  const bool has_product =
      std::ranges::any_of(nodes, [&](NodeId node) { return scene.graph.nodes[node].op.traits().product; });
  const auto emulate = [&](const Conditions& under, const Narrowing& narrowing) {
    const Value value = run_shadow(scene, under, nodes, {&edge, 1}, 0, narrowing)[edge];
    return compare_form(expected, value).fault ? expected : value.tensor();
  };
  const auto widened = [&](const Hypothesis& hypothesis) {
    Conditions wider = conditions;
    wider.arithmetic = wider.arithmetic | hypothesis.arithmetic;
    return wider;
  };
  const auto accepted = [&](const Hypothesis& hypothesis) {
    return WindowJudge(scene, nodes, {edge}, widened(hypothesis)).judge({given}, Effort::Hurried).passed();
  };
  const auto words = [](const Hypothesis& hypothesis) {
    return remark(Code::NarrowArithmetic, {std::string(hypothesis.words), std::string(hypothesis.flag)});
  };
  const auto is_representable = [&](const Hypothesis& hypothesis) {
    return hypothesis.format != Narrow::Tf32 && identical(narrowed(given, hypothesis.format), given);
  };
  if (error == 0 || typical(deviation(given, expected)) < kSpreadOut * error) return {};

  // First the strong test: rounding the operands that way gives these very errors.
  for (const Hypothesis& hypothesis : kHypotheses) {
    if (hypothesis.arithmetic.f16_accumulate || (hypothesis.arithmetic.tf32 && !has_product)) continue;
    const bool results = is_representable(hypothesis);
    for (const auto mode : {Narrowing::Mode::Nearest, Narrowing::Mode::Truncate}) {
      const Tensor emulated = emulate(conditions, {hypothesis.format, mode, results});
      if (rms(deviation(emulated, given)) <= kResidual * error && accepted(hypothesis)) return words(hypothesis);
      if (rms(deviation(emulated, expected)) < kFarShort * error) break;
    }
  }

  // The order of a kernel's own roundings is unknown. Then every value must be one of that format, and the errors
  // must look like roundings and have their size.
  // A step's results lie on a grid of their own, which would pass for that of a narrow format.
  const bool has_step =
      std::ranges::any_of(nodes, [&](NodeId node) { return scene.graph.nodes[node].op.traits().step; });
  if (has_step || !looks_like_rounding(expected, given)) return {};
  for (const Hypothesis& hypothesis : kHypotheses) {
    if (!is_representable(hypothesis)) continue;
    const Conditions wider = widened(hypothesis);
    const double usual = rms(deviation(emulate(wider, narrowing_of(wider.arithmetic, 0)), expected));
    const double least = hypothesis.arithmetic.f16_accumulate ? kLeastOfAccumulator : kLeastOfUsual;
    const bool sized = error > least * usual && error < kMostOfUsual * usual;
    if (sized && accepted(hypothesis)) return words(hypothesis);
  }
  return {};
}

}  // namespace nodediff
