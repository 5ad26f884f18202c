#include "engine/diagnose/describe.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "engine/diagnose/patterns.h"
#include "engine/ir/elements.h"
#include "engine/support/remarks.h"

namespace nodediff {
namespace {

constexpr std::ptrdiff_t kWorstShown = 5;
constexpr std::int64_t kMapSide = 48;
constexpr int kDecades = 8;

std::vector<std::string> operands_at(std::span<const Value> operands, const Shape& index) {
  std::vector<std::string> texts;
  for (const Value& operand : operands) {
    if (!operand.is_tensor() || operand.tensor().size() == 0 || operand.tensor().rank() > std::ssize(index)) continue;
    const Tensor tensor = operand.tensor().dense();
    std::int64_t offset = 0;
    for (std::int64_t axis = 0; axis < tensor.rank(); ++axis) {
      const std::int64_t extent = tensor.shape()[axis];
      offset = offset * extent + index[index.size() - tensor.rank() + axis] % extent;
    }
    texts.push_back(element_text(tensor, offset));
  }
  return texts;
}

ErrorMap map_errors(const Tensor& tensor, std::span<const ElementError> wrong) {
  const std::int64_t columns = tensor.rank() >= 1 ? tensor.shape().back() : 1;
  const std::int64_t rows = tensor.rank() >= 2 ? tensor.shape()[tensor.rank() - 2] : 1;
  ErrorMap map{.rows = static_cast<int>(std::min(rows, kMapSide)),
               .columns = static_cast<int>(std::min(columns, kMapSide))};
  map.histogram.resize(kDecades);
  std::vector<std::int64_t> counts(static_cast<std::size_t>(map.rows) * map.columns);
  for (const ElementError& element : wrong) {
    ++counts[element.index / columns % rows * map.rows / rows * map.columns +
             element.index % columns * map.columns / columns];
    ++map.histogram[static_cast<int>(std::clamp(std::log10(element.ratio()), 0.0, kDecades - 1.0))];
  }
  const auto extent = [](std::int64_t cell, std::int64_t cells, std::int64_t total) {
    return ((cell + 1) * total + cells - 1) / cells - (cell * total + cells - 1) / cells;
  };
  for (std::int64_t cell = 0; cell < std::ssize(counts); ++cell) {
    const std::int64_t held = tensor.size() / (rows * columns) * extent(cell / map.columns, map.rows, rows) *
                              extent(cell % map.columns, map.columns, columns);
    map.cells.push_back(static_cast<float>(counts[cell]) / static_cast<float>(held));
  }
  return map;
}

/// Where the errors fail only as a whole: all that differ, each with the error that it would have if they just passed.
std::vector<ElementError> differing_elements(const Tensor& expected, const Tensor& actual, double score) {
  std::vector<ElementError> differing = Judge(expected, {}).wrong_elements(actual);
  std::erase_if(differing, [](const ElementError& element) { return element.nonfinite; });
  for (ElementError& element : differing) element.allowed = element.error / score;
  return differing;
}

Remark words_for(const Departure& departure) {
  if (departure.kind == Departure::Kind::Noisy) return remark(Code::Noisy);
  using enum Departure::Kind;
  const std::map<Departure::Kind, std::string> ways{
      {Inward, "toward zero"}, {Outward, "away from zero"}, {Downward, "downward"}, {Upward, "upward"}};
  return remark(Code::Biased, {ways.at(departure.kind) + (departure.in_line ? " in a row or channel" : "")});
}

}  // namespace

Finding describe_failure(const Judge& judge, const Value& actual, std::span<const Value> operands,
                         const std::function<const Allowance*(const Symptoms&)>& precision) {
  const Comparison comparison = judge.compare(actual);
  Finding finding{.kind = comparison.fault.value_or(FindingKind::Values), .type = describe(judge.expected())};
  if (!comparison.mismatch.empty()) end_with(finding, remark(Code::Mismatch, {comparison.mismatch}));
  if (comparison.passed() || !comparison.mismatch.empty()) return finding;
  if (!actual.is_tensor()) {
    std::size_t position = 0;
    while (judge.item(position)->compare(actual.items()[position]).passed()) ++position;
    finding = describe_failure(*judge.item(position), actual.items()[position]);
    lead_with(finding, remark(Code::InItem, {std::to_string(position)}));
    return finding;
  }

  const Tensor& expected = judge.expected().tensor();
  const Tensor given = actual.tensor().dense();
  const std::optional<Departure>& departure = comparison.departure;
  std::vector<ElementError> wrong =
      departure ? differing_elements(expected, given, departure->score) : judge.wrong_elements(given);
  finding.score = comparison.score;
  finding.wrong = 1;
  finding.total = expected.size();
  if (wrong.empty()) return finding;
  // No error can be put on NaN or infinity, so they are counted on their own.
  const bool nonfinite = std::ranges::any_of(wrong, &ElementError::nonfinite);
  const auto others =
      std::erase_if(wrong, [&](const ElementError& element) { return nonfinite && !element.nonfinite; });
  finding.kind = nonfinite ? FindingKind::NonFinite : FindingKind::Values;
  finding.wrong = std::ssize(wrong);
  double largest = 0;
  for (const ElementError& element : wrong) {
    if (!std::isfinite(element.error)) continue;
    const double size = std::fabs(real_at(expected, element.index));
    largest = std::max(largest, size);
    finding.max_abs = std::max(finding.max_abs.value_or(0), element.error);
    if (size > 0) finding.max_rel = std::max(finding.max_rel.value_or(0), element.error / size);
  }
  finding.map = map_errors(expected, wrong);

  const std::optional<Remark> what = transformation(judge, given, wrong);
  const std::optional<Remark> where = confinement(expected.shape(), wrong);
  // Errors with no bias as a whole, or with one under an ulp, fit any factor near 1.
  const bool slight =
      departure && (departure->kind == Departure::Kind::Noisy || departure->in_line ||
                    (is_half(expected.dtype()) && finding.max_abs <= spacing_of(expected.dtype(), largest)));
  if (const Allowance* narrow = precision ? precision({what && !slight, where.has_value()}) : nullptr) {
    finding.kind = FindingKind::Precision;
    finding.allow = narrow->name;
    std::vector<std::string> parameters{std::string(narrow->words)};
    if (!finding.allow.empty()) parameters.push_back(finding.allow);
    end_with(finding, remark(Code::NarrowArithmetic, std::move(parameters)));
  } else {
    if (what || departure) end_with(finding, what && !slight ? *what : words_for(*departure));
    if (where && !(what && is(*what, Code::AllZeros))) end_with(finding, *where);
    if (others > 0) end_with(finding, remark(Code::FiniteToo, {std::to_string(others)}));
  }

  const auto shown = wrong.begin() + std::min(kWorstShown, std::ssize(wrong));
  std::ranges::partial_sort(wrong, shown, std::greater{}, [](const ElementError& element) {
    return std::tuple(element.ratio(), element.error, -element.index);
  });
  const double ratio = wrong.front().ratio();
  finding.score = std::isfinite(ratio) ? std::optional(ratio) : std::nullopt;
  for (const ElementError& element : std::span(wrong.begin(), shown)) {
    const Shape index = unravel(element.index, expected.shape());
    finding.worst.push_back({index, element_text(expected, element.index), element_text(given, element.index),
                             element.allowed, operands_at(operands, index)});
  }
  return finding;
}

}  // namespace nodediff
