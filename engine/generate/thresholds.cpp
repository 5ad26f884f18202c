#include "engine/generate/thresholds.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "engine/ir/elements.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/ir/ops/features.h"
#include "engine/ir/ops/predictors.h"
#include "engine/support/random.h"

namespace nodediff::inputs {
namespace {

/// A larger constant stands for infinity or a mask, and is no value that an input should hold.
constexpr double kLargestThreshold = 1e8;
/// An integer with a meaning of its own, such as a count, is not taken past this.
constexpr double kLargestCount = 0x1p16;
/// A constant with more columns holds data, not a threshold for each feature.
constexpr std::int64_t kMostColumns = 4096;
constexpr std::int64_t kAnyColumn = -1;

struct Threshold {
  double value = 0;
  /// Its index along the last axis of the operand.
  std::int64_t column = kAnyColumn;
};

/// What a node compares this operand with, if that is one tensor of constants.
Tensor compared_with(const NodeInput& reading) {
  const Op& op = reading.node->op;
  if (const auto* binary = op.get_if<op::Binary>(); binary != nullptr && binary->compares())
    return constant_at(reading.sibling(1 - reading.position));
  if (const auto* binarizer = op.get_if<op::Binarizer>())
    return Tensor::of_reals(DType::Float64, {}, {binarizer->threshold});
  if (const auto* imputer = op.get_if<op::Imputer>()) return imputer->missing;
  if (const auto* encoder = op.get_if<op::OneHotEncoder>()) return encoder->categories;
  return {};
}

std::vector<Tensor> constants_of(const Use& use) {
  std::vector<Tensor> constants;
  if (const Tensor constant = compared_with(use.reading)) constants.push_back(constant);
  if (const auto* lookup = use.reading.node->op.get_if<op::Lookup>()) {
    for (const op::Lookup::Table& table : lookup->tables) constants.push_back(table.keys);
  }
  return constants;
}

std::vector<Threshold> thresholds_of(const Use& use) {
  std::vector<Threshold> found;
  const Op& op = use.reading.node->op;
  for (const Tensor& constant : constants_of(use)) {
    if (!is_real(constant.dtype()) && !is_integer(constant.dtype())) continue;
    const std::int64_t columns = op.get_if<op::Binary>() && constant.rank() > 0 ? constant.shape().back() : 1;
    for (std::int64_t i = 0; i < constant.size(); ++i)
      found.push_back({real_at(constant, i), columns > 1 ? i % columns : kAnyColumn});
  }
  if (const auto* forest = op.get_if<op::Forest>()) {
    for (const op::Forest::Node& split : forest->nodes) {
      for (const double member : split.members) found.push_back({member, split.feature});
      if (split.test != op::Forest::Test::Leaf && split.test != op::Forest::Test::Member)
        found.push_back({split.threshold, split.feature});
    }
  }
  return found;
}

/// Carries thresholds back through one step of arithmetic. None are left if its other operand is not constant.
void undo(const NodeInput& step, std::vector<Threshold>& thresholds) {
  const auto* scaler = step.node->op.get_if<op::Scaler>();
  const Tensor operand = scaler != nullptr ? Tensor() : constant_at(step.sibling(1 - step.position));
  if (scaler == nullptr && (!operand || operand.size() == 0)) return thresholds.clear();
  const std::vector<double> operands = scaler != nullptr ? std::vector<double>() : operand.to_reals();
  const std::string& op_type = step.node->op_type;
  for (auto& [value, column] : thresholds) {
    const auto own = [&](const std::vector<double>& all) {
      return all.empty() ? NAN : all[std::max<std::int64_t>(column, 0) % all.size()];
    };
    if (scaler != nullptr) value = value / own(scaler->scales) + own(scaler->offsets);
    if (op_type == "Add") value -= own(operands);
    if (op_type == "Sub") value = step.position == 0 ? value + own(operands) : own(operands) - value;
    if (op_type == "Mul") value /= own(operands);
    if (op_type == "Div") value *= own(operands);
  }
}

/// By threshold, whether an input can equal it with no rounding on the way.
using Points = std::map<double, bool>;

/// The thresholds themselves, then a value in each gap between and around them.
std::vector<double> choices_among(const Points& points, DType dtype, const Domain& domain) {
  std::vector<double> choices;
  std::vector<double> sides;
  for (auto point = points.begin(); point != points.end(); ++point) {
    const double value = point->first;
    if (is_integer(dtype)) {
      choices.push_back(std::floor(value));
      sides.insert(sides.end(), {std::ceil(value) - 1, std::floor(value) + 1});
      continue;
    }
    if (point->second && round_to(dtype, value) == value) choices.push_back(value);
    const double reach = std::max(1.0, std::fabs(value)) / 4;
    if (point == points.begin()) sides.push_back(value - reach);
    sides.push_back(std::next(point) == points.end() ? value + reach : std::midpoint(value, std::next(point)->first));
  }
  std::ranges::sort(sides);
  std::erase_if(sides, [&](double side) { return std::ranges::binary_search(choices, side); });
  choices.insert(choices.end(), sides.begin(), std::unique(sides.begin(), sides.end()));

  // A table's size is a hard limit. The other ranges are only where values are usually drawn.
  const bool free = domain.kind == Domain::Kind::Normal || domain.role == Domain::Role::Free;
  const bool soft = domain.role == Domain::Role::Bounded && domain.low > 0;
  const double low = free ? lowest_of(dtype) : domain.low;
  const double high = std::min(highest_of(dtype), free ? HUGE_VAL : soft ? kLargestCount : domain.high);
  std::erase_if(choices, [&](double choice) { return choice < low || choice > high; });
  return choices;
}

}  // namespace

Thresholds::Thresholds(const Tensor& input, const Domain& domain, const std::vector<Use>& uses) : input_(input) {
  using enum Domain::Kind;
  const DType dtype = input.dtype();
  if (input.size() == 0) return;
  if (dtype == DType::String) {
    for (const Use& use : uses) {
      for (const Tensor& constant : constants_of(use)) {
        if (constant.dtype() == dtype)
          std::ranges::copy(constant.span<const std::string* const>(), std::back_inserter(words_));
      }
    }
    return;
  }
  const bool unordered = domain.kind == Normal || domain.kind == Uniform || domain.kind == Integers;
  if (!unordered || (!is_real(dtype) && !is_integer(dtype))) return;

  const std::int64_t width = input.rank() > 0 ? input.shape().back() : 1;
  std::map<std::int64_t, Points> by_column;
  for (const Use& use : uses) {
    std::vector<Threshold> found = thresholds_of(use);
    for (auto step = use.arithmetic.rbegin(); step != use.arithmetic.rend() && !found.empty(); ++step)
      undo(*step, found);
    for (const auto& [value, column] : found) {
      if (!(std::fabs(value) < kLargestThreshold)) continue;
      const bool placed = use.same_shape && column < width && width <= kMostColumns;
      by_column[placed ? column : kAnyColumn][value] |= use.arithmetic.empty();
    }
  }
  const Points common = by_column[kAnyColumn];
  for (std::int64_t column = 0; column < (by_column.rbegin()->first == kAnyColumn ? 1 : width); ++column) {
    Points own = by_column.contains(column) ? by_column.at(column) : Points();
    own.insert(common.begin(), common.end());
    choices_.push_back(choices_among(own, dtype, domain));
  }
}

std::int64_t Thresholds::rounds() const {
  auto most = std::ssize(words_);
  for (const std::vector<double>& choices : choices_) most = std::max(most, std::ssize(choices));
  const std::int64_t rows = input_.size() / std::max<std::int64_t>(std::ssize(choices_), 1);
  return most == 0 ? 0 : (most + rows - 1) / rows;
}

Tensor Thresholds::draw(std::int64_t round, std::uint64_t seed) const {
  if (!words_.empty()) {
    Tensor words(DType::String, input_.shape());
    for (std::int64_t turn = round * words.size(); auto& word : words.span<const std::string*>())
      word = words_[turn++ % words_.size()];
    return words;
  }
  std::vector<double> values = input_.to_reals();
  const std::int64_t columns = std::ssize(choices_);
  const std::int64_t rows = input_.size() / columns;
  for (std::int64_t column = 0; column < columns; ++column) {
    std::vector<double> choices = choices_[column];
    const auto count = std::ssize(choices);
    // Each column has an order of its own, so that features combine freely.
    for (std::int64_t i = 1; i < count && rows * columns > 1; ++i)
      std::swap(choices[i], choices[mix(mix(seed, column), i) % (i + 1)]);
    for (std::int64_t row = 0; row < rows && count > 0; ++row) {
      // Once each has had its turn, half of the elements stay as they were.
      const std::int64_t turn = round * rows + row;
      const std::uint64_t luck = mix(seed, turn * columns + column);
      if (turn < count || luck % 2 == 0)
        values[row * columns + column] = choices[turn < count ? turn : luck / 2 % count];
    }
  }
  return Tensor::of_reals(input_.dtype(), input_.shape(), values);
}

}  // namespace nodediff::inputs
