#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/judge/criterion.h"
#include "engine/judge/device.h"
#include "nodediff/result.h"

namespace nodediff {

struct Comparison {
  /// Nothing where the value passed.
  std::optional<FindingKind> fault;
  /// What is wrong with the type or shape.
  std::string mismatch;
  /// Error over allowed; nothing where an element failed that was allowed no error, or is not a number.
  std::optional<double> score = 0;
  double max_abs = 0;
  double max_rel = 0;

  /// Elements that fell on the other side of a rounding tie.
  std::int64_t ties = 0;
  /// Above 1 where a sum passed only by its refined scale: its error over the scale that a shadow would give it.
  double gain = 1;
  /// Set where each element passed, but their errors failed as a whole.
  std::optional<Departure> departure;
  /// The score of one tensor's errors as a whole, where that was tested.
  double overall = 0;
  /// The share of the elements that are not the right ones, where it was.
  double differing = 0;

  bool passed() const { return !fault; }
  /// Keeps the worse of each figure, and the first fault.
  void merge(const Comparison& other);
};

struct ElementError {
  std::int64_t index = 0;
  /// Infinite where the two differ by more than a number.
  double error = 0;
  double allowed = 0;
  bool nonfinite = false;
  bool tie = false;
  double gain = 1;

  bool passed() const { return error <= allowed; }
  double ratio() const;
};

/// Holds values against one right value. Thread-safe.
class Judge {
 public:
  Judge(const Value& expected, Criterion criterion);

  /// Classifies type and shape, then stops at the first element that is wrong.
  Comparison compare(const Value& actual) const;
  /// Every wrong element of a dense tensor of the right type and shape, in order.
  std::vector<ElementError> wrong_elements(const Tensor& actual) const;
  /// The error that one element of a numeric tensor is allowed, before its scale is refined.
  double allowed_at(std::int64_t index) const;
  /// The part of that which float32 or float64 arithmetic may be biased by.
  double budget_at(std::int64_t index) const;
  /// By how much refining would raise it, judging by a few of these elements.
  double gain_if_refined(std::span<const std::int64_t> indices) const;
  /// Whether its bounds are so much wider than that as to hide errors which show together.
  bool tests_residual() const;

  const Value& expected() const { return expected_; }
  const Criterion& criterion() const { return criterion_; }
  /// The judge of one tensor of a sequence.
  std::unique_ptr<Judge> item(std::size_t position) const;

 private:
  std::optional<Screening> screen_on_device(const Tensor& actual) const;
  Comparison compare_elements(const Tensor& actual) const;
  ElementError compare_element(const Tensor& given, const Screening::Element& suspect, bool refine) const;
  double refined_at(std::int64_t index, double expected) const;
  double allowance(ElementError& element, double expected, double actual, bool refine) const;

  Value expected_;
  Criterion criterion_;
  mutable std::once_flag target_made_;
  mutable Target target_;
};

/// The fault in a value's kind, type or shape, if there is one.
Comparison compare_form(const Value& expected, const Value& actual);
/// Bit for bit.
bool identical(const Value& a, const Value& b);

}  // namespace nodediff
