#include "engine/arithmetic/printing.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// About one float32 in ten has six digits by chance.
constexpr std::int64_t kLeastForDigits = 4;

template <class Holds>
bool all_elements(const Tensor& tensor, const Holds& holds) {
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double element = real_at(tensor, i);
    if (element != 0 && std::isfinite(element) && !holds(element)) return false;
  }
  return true;
}

bool ends_by(double element, double power) {
  const double decimal = std::nearbyint(element * power) / power;
  return element == static_cast<float>(decimal) || std::fabs(element - decimal) <= 0x1p-51 * std::fabs(element);
}

}  // namespace

std::optional<Tolerance> last_printed_place(const Value& value) {
  if (!value.is_tensor() || (value.dtype() != DType::Float32 && value.dtype() != DType::Float64)) return {};
  const Tensor tensor = value.tensor().dense();
  const auto has_decimals = [&](double power) {
    return all_elements(tensor, [&](double element) { return ends_by(element, power); });
  };
  const auto has_digits = [&](double power) {
    return all_elements(tensor, [&](double element) {
      return ends_by(element, power / std::pow(10, std::floor(std::log10(std::fabs(element)))));
    });
  };
  // Such as 0.125.
  if (all_elements(tensor, [](double element) { return std::nearbyint(element * 64) == element * 64; })) return {};
  if (has_decimals(1e2)) return {};
  std::optional<Tolerance> decimals;
  for (const double power : {1e3, 1e4, 1e5, 1e6}) {
    // Any float32 ends by a place that is about as fine as its own spacing.
    const auto is_coarse = [&](double element) { return spacing_of(tensor.dtype(), element) > 0.25 / power; };
    if (!decimals && has_decimals(power) && !all_elements(tensor, is_coarse)) decimals = {1 / power, 0};
  }
  for (const double power : {1e3, 1e4, 1e5}) {
    if (tensor.size() < kLeastForDigits || !has_digits(power)) continue;
    // Small values with six decimals have few digits too. It is the digits that count if the largest end sooner.
    const auto ends_late = [&](double element) { return std::fabs(element) < 10 * power * decimals->atol; };
    return decimals && all_elements(tensor, ends_late) ? decimals : Tolerance{0, 1 / power};
  }
  return decimals;
}

Remark printed_to(const Tolerance& place) {
  return remark(Code::Printed, {place.rtol > 0 ? text("{:g} of their size", place.rtol) : text("{:g}", place.atol)});
}

}  // namespace nodediff
