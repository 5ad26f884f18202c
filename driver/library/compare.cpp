#include "nodediff/compare.h"

#include <algorithm>
#include <cmath>

#include "driver/library/criterion.h"
#include "driver/report/report.h"
#include "engine/diagnose/describe.h"
#include "engine/ir/elements.h"
#include "engine/judge/screen.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

double largest_of(const Value& dense) {
  double largest = 0;
  if (!is_real(dense.dtype())) return largest;
  std::vector<double> chunk;
  for (const Tensor& tensor : dense.is_tensor() ? std::vector{dense.tensor()} : dense.items()) {
    for (std::int64_t begin = 0; begin < tensor.size(); begin += kChunk) {
      chunk.resize(std::min(kChunk, tensor.size() - begin));
      read_reals(tensor, begin, chunk);
      for (const double value : chunk) largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
    }
  }
  return largest;
}

Tolerance tolerance_of(const Compared& pair, const std::function<double()>& largest) {
  if (pair.atol || pair.rtol) return {pair.atol.value_or(0), pair.rtol.value_or(0)};
  const DType dtype = pair.expected.dtype();
  return {derived_tolerance(dtype, dtype == DType::Float64 ? dtype : DType::Float32, pair.terms, largest()), 0};
}

/// Whether the device that holds both can tell that they match, so that neither is downloaded.
bool matches_on_device(const Compared& pair) {
  if (!pair.expected.is_tensor() || !pair.actual.is_tensor()) return false;
  const Tensor& expected = pair.expected.tensor();
  const Tensor& actual = pair.actual.tensor();
  const DeviceJudge* judge = actual.storage()->judge();
  const Shape row_major = dense_strides(expected.shape());
  if (judge == nullptr || judge != expected.storage()->judge() || actual.dtype() != expected.dtype() ||
      actual.shape() != expected.shape() || actual.strides() != row_major || expected.strides() != row_major ||
      (actual.dtype() != DType::Float32 && !is_half(actual.dtype())) || actual.size() == 0)
    return false;
  const Tolerance tolerance =
      tolerance_of(pair, [&] { return judge->screen(expected, expected, 0).largest_magnitude; });
  const bool by_elements = pair.atol || pair.rtol || !is_half(actual.dtype());
  return judge->screen(actual, expected, by_elements ? tolerance.atol : 0).suspect_count == 0;
}

}  // namespace

Criterion criterion_of(const Compared& pair) {
  const double largest = pair.atol || pair.rtol ? 0 : largest_of(pair.expected.dense());
  const Tolerance tolerance = tolerance_of(pair, [&] { return largest; });
  if (pair.atol || pair.rtol || !is_half(pair.expected.dtype())) return {.fixed = tolerance};
  // Half precision is so coarse that a fault can hide within each element's bound, so the errors are tested together
  // too.
  const double of_sums = derived_tolerance(DType::Float32, DType::Float32, pair.terms, largest);
  return {.reach = {.noise = [=](std::int64_t) { return (tolerance.atol - of_sums) / kSigmas; },
                    .bias = [=](std::int64_t) { return of_sums; }}};
}

std::optional<Finding> compare(const Compared& pair) {
  require(static_cast<bool>(pair.expected), "there is no expected value to compare with");
  if (matches_on_device(pair)) return std::nullopt;
  const Judge judge(pair.expected, criterion_of(pair));
  const Value actual = pair.actual.dense();
  if (judge.compare(actual).passed()) return std::nullopt;
  return describe_failure(judge, actual);
}

std::string to_string(const Finding& finding) {
  std::string lines = text("{} ({})", finding.type, name_of(finding.kind));
  if (finding.wrong > 0) lines += text(": {} of {} wrong", finding.wrong, counted(finding.total, "element"));
  if (!finding.hint.empty()) lines += (finding.wrong > 0 ? ", " : ": ") + finding.hint;
  for (const WrongElement& element : finding.worst) {
    lines += text("\n  {}  expected {}  got {}  allowed {:.3g}", to_string(element.index), element.expected,
                  element.actual, element.allowed);
  }
  return lines;
}

}  // namespace nodediff
