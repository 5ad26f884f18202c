#include "engine/diagnose/patterns.h"

#include <algorithm>
#include <cmath>

#include "engine/evaluate/chunks.h"
#include "engine/ir/statistics.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// A hypothesis must explain at least this many elements, or chance could.
constexpr std::size_t kEvidence = 4;
/// A fitted scale or offset is a median of rounded values, and so may miss each error by this share of it.
constexpr double kFitSlack = 0.02;
/// Errors are confined to a region if scattered ones would all lie in it less often than this.
constexpr double kByChance = 1e-2;
/// The padding of a 7 x 7 kernel.
constexpr std::int64_t kWidestBorder = 3;

std::optional<Remark> nonfinite_pattern(const Tensor& expected, const Tensor& actual,
                                        std::span<const ElementError> wrong) {
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(wrong, [&](const ElementError& element) {
      return holds(real_at(expected, element.index), real_at(actual, element.index));
    });
  };
  if (all([](double right, double given) { return std::isfinite(right) && std::isinf(given); })) {
    const bool past_half = !is_half(expected.dtype()) &&
                           all([](double right, double) { return std::fabs(right) > highest_of(DType::Float16); });
    return past_half ? remark(Code::PastHalf) : remark(Code::Overflow);
  }
  if (all([](double right, double given) { return !std::isnan(right) && std::isnan(given); }))
    return remark(Code::NanForNumber);
  if (all([](double right, double given) { return std::isnan(right) && !std::isnan(given); }))
    return remark(Code::NumberForNan);
  if (all([](double right, double given) { return std::isinf(right) && std::isfinite(given); }))
    return remark(Code::FiniteForInfinite);
  return {};
}

/// Fits actual = scale * expected, or actual = expected + offset, and tests that undoing it leaves nothing wrong.
std::optional<Remark> linear_pattern(const Judge& judge, const Tensor& actual, std::span<const ElementError> wrong) {
  const Tensor& expected = judge.expected().tensor();
  std::vector<double> factors;
  std::vector<double> offsets;
  for (std::size_t i = 0; i < wrong.size(); i += wrong.size() / 4096 + 1) {
    if (wrong[i].nonfinite) continue;
    const double right = real_at(expected, wrong[i].index);
    const double given = real_at(actual, wrong[i].index);
    offsets.push_back(given - right);
    if (right != 0) factors.push_back(given / right);
  }
  const auto median = [](std::vector<double>& values) {
    std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
    return values[values.size() / 2];
  };
  const auto explains = [&](double scale, double offset) {
    const auto undo = [&](double right, double given) {
      // The fit is itself a little off, and the candidate rounded once more.
      const double undone = (given - offset) / scale;
      const double slack = kFitSlack * std::fabs(given - right) +
                           (is_real(actual.dtype()) ? 2 * spacing_of(actual.dtype(), given) / std::fabs(scale) : 0);
      return std::fabs(undone - right) <= slack ? right : undone;
    };
    return judge.compare(mapped(actual, undo, expected, actual)).passed();
  };
  if (factors.size() >= kEvidence) {
    const double scale = median(factors);
    const int digits = std::clamp(3 - static_cast<int>(std::floor(std::log10(std::fabs(scale - 1) + 1e-12))), 4, 12);
    if (scale != 0 && explains(scale, 0)) return remark(Code::Scaled, {text("{:.{}g}", scale, digits)});
  }
  if (offsets.size() >= kEvidence && explains(1, median(offsets)))
    return remark(Code::Offset, {text("{:.3g}", median(offsets))});
  return {};
}

/// Whether a rearrangement of `actual`, wherever it has an element to offer, is right.
template <class Source>
bool is_right_from(const Judge& judge, const Tensor& actual, const Source& source_of) {
  const Tensor& expected = judge.expected().tensor();
  const Tensor moved(actual.dtype(), actual.shape());
  const std::size_t width = width_of(actual.dtype());
  std::int64_t offered = 0;
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    const std::int64_t source = source_of(i);
    offered += source >= 0 ? 1 : 0;
    std::copy_n(source >= 0 ? actual.bytes() + source * width : expected.bytes() + i * width, width,
                moved.bytes() + i * width);
  }
  return 2 * offered >= actual.size() && judge.compare(moved).passed();
}

std::optional<Remark> movement_pattern(const Judge& judge, const Tensor& actual, std::span<const ElementError> wrong) {
  const Tensor& expected = judge.expected().tensor();
  const Shape& shape = actual.shape();
  // A look at a few wrong elements spares most hypotheses the full test.
  const auto holds = [&](const auto& source_of) {
    std::size_t seen = 0;
    for (std::size_t i = 0; i < wrong.size(); i += wrong.size() / 32 + 1) {
      const std::int64_t source = source_of(wrong[i].index);
      if (source < 0) continue;
      if (std::fabs(real_at(actual, source) - real_at(expected, wrong[i].index)) > 4 * wrong[i].allowed) return false;
      ++seen;
    }
    return seen >= kEvidence && is_right_from(judge, actual, source_of);
  };
  if (actual.rank() >= 2) {
    const std::int64_t columns = shape.back();
    const std::int64_t rows = shape[shape.size() - 2];
    const std::int64_t area = rows * columns;
    if (holds([&](std::int64_t i) { return i / area * area + i % columns * rows + i % area / columns; }))
      return remark(Code::Transposed);
  }
  if (actual.rank() >= 4) {
    const std::int64_t area = actual.strides()[1];
    const std::int64_t image = actual.strides()[0];
    if (holds([&](std::int64_t i) { return i / image * image + i % area * shape[1] + i % image / area; }))
      return remark(Code::ChannelsLast);
  }
  for (std::int64_t axis = actual.rank(); axis-- > 0;) {
    const std::int64_t stride = actual.strides()[axis];
    for (const std::int64_t shift : {1, -1, 2, -2}) {
      const auto source_of = [&](std::int64_t i) {
        const std::int64_t position = i / stride % shape[axis] + shift;
        return position >= 0 && position < shape[axis] ? i + shift * stride : -1;
      };
      if (holds(source_of)) return remark(Code::Shifted, {std::to_string(shift), std::to_string(axis)});
    }
  }
  return {};
}

}  // namespace

std::optional<Remark> transformation(const Judge& judge, const Tensor& actual, std::span<const ElementError> wrong) {
  if (!is_real(actual.dtype()) && !is_integer(actual.dtype())) return {};
  if (is_all_zeros(actual)) return remark(Code::AllZeros);
  std::optional<Remark> found = nonfinite_pattern(judge.expected().tensor(), actual, wrong);
  if (!found && wrong.size() >= kEvidence) found = linear_pattern(judge, actual, wrong);
  if (!found && wrong.size() >= kEvidence) found = movement_pattern(judge, actual, wrong);
  return found;
}

std::optional<Remark> confinement(const Shape& shape, std::span<const ElementError> wrong) {
  const std::int64_t total = element_count(shape);
  const auto count = std::ssize(wrong);
  if (count == total) return {};
  if (count == 1) return remark(Code::SingleElement);
  const auto rank = std::ssize(shape);
  const Shape strides = dense_strides(shape);
  const auto at = [&](const ElementError& element, std::int64_t axis) {
    return element.index / strides[axis] % shape[axis];
  };
  const auto share = [](std::int64_t part, std::int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };

  // Of the regions that hold every wrong element, the smallest says the most.
  std::optional<Remark> found;
  double smallest = 1;
  const auto offer = [&](double size, Remark place) {
    if (size >= smallest || !(std::pow(size, static_cast<double>(count)) < kByChance)) return;
    smallest = size;
    found = std::move(place);
  };
  // The first two axes, and the last.
  for (std::int64_t axis = 0; axis < rank && rank >= 2; ++axis) {
    const std::int64_t first = at(wrong.front(), axis);
    const auto is_there = [&](const ElementError& element) { return at(element, axis) == first; };
    if ((axis > 1 && axis < rank - 1) || !std::ranges::all_of(wrong, is_there)) continue;
    const std::string place = std::to_string(first);
    offer(share(1, shape[axis]), axis == rank - 1 ? remark(Code::AtIndex, {place, "the last axis"})
                                 : axis == 0      ? remark(Code::InBatchItem, {place})
                                 : rank >= 4      ? remark(Code::InChannel, {place})
                                                  : remark(Code::AtIndex, {place, "axis 1"}));
  }
  if (const std::int64_t tail = total - wrong.front().index; 2 * tail <= total)
    offer(share(tail, total), remark(Code::InTail, {std::to_string(tail)}));
  if (rank < 2) return found;
  const std::int64_t first_axis = rank >= 4 ? 2 : rank - 2;
  std::int64_t tail = 0;
  std::int64_t width = 0;
  for (const ElementError& element : wrong) {
    tail = std::max(tail, shape.back() - at(element, rank - 1));
    std::int64_t distance = total;
    for (std::int64_t axis = first_axis; axis < rank; ++axis)
      distance = std::min({distance, at(element, axis), shape[axis] - 1 - at(element, axis)});
    width = std::max(width, distance + 1);
  }
  if (2 * tail <= shape.back()) offer(share(tail, shape.back()), remark(Code::InRowTails, {std::to_string(tail)}));
  double inner = 1;
  for (std::int64_t axis = first_axis; axis < rank; ++axis)
    inner *= share(std::max<std::int64_t>(shape[axis] - 2 * width, 0), shape[axis]);
  if (width <= kWidestBorder) offer(1 - inner, remark(Code::AtBorder));
  return found;
}

}  // namespace nodediff
