#include "engine/judge/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "engine/evaluate/chunks.h"
#include "engine/ir/statistics.h"
#include "engine/judge/residual.h"
#include "engine/judge/screen.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Once a tensor has failed, counting its wrong elements may cost this many terms. The rest go by the estimate.
constexpr std::int64_t kTermsForCounting = 250'000;

/// Exact, where float64 would confuse neighbours.
double integer_distance(const Tensor& a, const Tensor& b, std::int64_t index) {
  std::int64_t first = 0;
  std::int64_t second = 0;
  read_integers(a, index, {&first, 1});
  read_integers(b, index, {&second, 1});
  const auto difference = static_cast<std::uint64_t>(first) - static_cast<std::uint64_t>(second);
  const bool ahead =
      is_signed(a.dtype()) ? first > second : static_cast<std::uint64_t>(first) > static_cast<std::uint64_t>(second);
  return static_cast<double>(ahead ? difference : -difference);
}

Comparison mismatch(FindingKind kind, const Value& expected, const Value& actual) {
  return {.fault = kind,
          .mismatch = text("expected {}, got {}", describe(expected), describe(actual)),
          .score = std::nullopt};
}

}  // namespace

double ulp_of(DType dtype, double value, Format format) {
  return (format > format_of(dtype) ? spacing_of(format, value) : spacing_of(dtype, value)) +
         (dtype == DType::Float64 ? 0x1p-1022 : 0x1p-126);
}

double ElementError::ratio() const { return error == 0 || allowed == kInfinity ? 0 : error / allowed; }

void Comparison::merge(const Comparison& other) {
  if (!fault) {
    fault = other.fault;
    mismatch = other.mismatch;
    departure = other.departure;
  }
  score = score && other.score ? std::optional(std::max(*score, *other.score)) : std::nullopt;
  max_abs = std::max(max_abs, other.max_abs);
  max_rel = std::max(max_rel, other.max_rel);
  ties += other.ties;
  gain = std::max(gain, other.gain);
  overall = std::max(overall, other.overall);
  differing = std::max(differing, other.differing);
}

Judge::Judge(const Value& expected, Criterion criterion)
    : expected_(expected.dense()), criterion_(std::move(criterion)) {
  if (is_real(expected_.dtype())) return;
  criterion_.fixed.reset();
  criterion_.least = {};
}

std::unique_ptr<Judge> Judge::item(std::size_t position) const {
  const Tensor& tensor = expected_.items()[position];
  Criterion criterion = criterion_;
  criterion.ensemble.reset();
  // A sequence's deviations lie end to end.
  if (criterion.deviations) {
    std::int64_t offset = 0;
    for (std::size_t i = 0; i < position; ++i) offset += expected_.items()[i].size();
    criterion.deviations =
        Tensor(criterion.deviations.dtype(), {tensor.size()}, {1}, offset, criterion.deviations.storage());
  }
  return std::make_unique<Judge>(tensor, std::move(criterion));
}

/// Nothing for a tensor that must be screened on the host, or has more suspects than a device lists.
std::optional<Screening> Judge::screen_on_device(const Tensor& actual) const {
  const Tensor& expected = expected_.tensor();
  const DeviceJudge* device = actual.storage()->judge();
  if (device == nullptr || !(is_half(actual.dtype()) || actual.dtype() == DType::Float32) ||
      actual.strides() != expected.strides())
    return std::nullopt;
  std::call_once(target_made_, [&] {
    target_.allowed = lower_bounds(expected, criterion_);
    target_.expected = expected;
  });
  Screening screening = device->screen(actual, target_);
  if (screening.suspect_count != std::ssize(screening.suspects)) return std::nullopt;
  std::ranges::sort(screening.suspects, {}, &Screening::Element::index);
  return screening;
}

double Judge::allowance(ElementError& element, double expected, double actual, bool refine) const {
  const DType dtype = expected_.dtype();
  const Budget& budget = criterion_.budget;
  const auto tolerated = [&](const Tolerance& tolerance) {
    return std::isfinite(expected) ? tolerance.atol + tolerance.rtol * std::fabs(expected) : 0;
  };
  if (criterion_.fixed) return tolerated(*criterion_.fixed);

  double allowed = 0;
  if (criterion_.deviations) {
    const double deviation = real_at(criterion_.deviations, element.index);
    allowed = criterion_.discrete ? (deviation > 0 ? kInfinity : 0)
                                  : criterion_.level * kSigmas * std::max(deviation, criterion_.typical_deviation);
  }
  const Reach& reach = criterion_.reach;
  allowed += reach.bias_at(element.index) + criterion_.level * kSigmas * reach.peak * reach.noise_at(element.index);
  if (budget.low) {
    const double low = real_at(budget.low, element.index);
    const double high = real_at(budget.high, element.index);
    element.tie = actual >= low && actual <= high && low < high && element.error > 0;
    // Bounds that are both infinite admit NaN too.
    if (element.tie || (low == -kInfinity && high == kInfinity)) return kInfinity;
    const double room = actual > expected ? high - expected : expected - low;
    if (room > 0) allowed += room;
  }
  if (!budget.has_scale() || !is_real(dtype) || !std::isfinite(expected))
    return std::max(allowed, tolerated(criterion_.least));

  const double unit = kSigmas * unit_of(dtype);
  double scale = scale_at(budget, element.index, expected);
  allowed += ulp_of(dtype, expected, criterion_.format);
  if (refine && element.error > allowed + unit * scale && (budget.terms || budget.refine)) {
    const double refined = refined_at(element.index, expected);
    // An estimate of a sum's terms may well be off by half.
    if (scale > 0 && element.error > allowed + (budget.terms ? 2 : 1) * unit * scale)
      element.gain = kSigmas * element.error / (unit * scale);
    scale = std::max(scale, refined);
  }
  return std::max(allowed + unit * scale, tolerated(criterion_.least));
}

double Judge::refined_at(std::int64_t index, double expected) const {
  const Budget& budget = criterion_.budget;
  double scale = budget.refine ? budget.refine(index) : 0;
  if (budget.terms) {
    scale = budget.relative * std::fabs(expected) + budget.floor + (budget.scales ? real_at(budget.scales, index) : 0) +
            refined_scale(budget.sum_at(index), expected_.dtype(), budget.accumulator);
  }
  return std::isfinite(scale) ? scale : 0;
}

double Judge::budget_at(std::int64_t index) const {
  return kSigmas * unit_of(expected_.dtype()) * scale_at(criterion_.budget, index, real_at(expected_.tensor(), index));
}

double Judge::gain_if_refined(std::span<const std::int64_t> indices) const {
  constexpr std::size_t kRefinements = 3;
  double estimated = 0;
  double refined = 0;
  for (std::size_t i = 0; i < std::min(kRefinements, indices.size()); ++i) {
    const std::int64_t index = indices[i * indices.size() / std::min(kRefinements, indices.size())];
    const double expected = real_at(expected_.tensor(), index);
    estimated += scale_at(criterion_.budget, index, expected);
    refined += refined_at(index, expected);
  }
  return estimated > 0 ? std::max(refined / estimated, 1.0) : 1;
}

bool Judge::tests_residual() const {
  const Criterion& held = criterion_;
  if (held.fixed || held.ensemble) return !held.fixed;
  const bool coarse = is_half(expected_.dtype()) || held.format != Format::None || held.reach.noise || held.reach.bias;
  return coarse && is_real(expected_.dtype()) && !held.budget.low && !held.deviations;
}

double Judge::allowed_at(std::int64_t index) const {
  const double expected = real_at(expected_.tensor(), index);
  ElementError element{.index = index};
  const auto toward = [&](double actual) { return allowance(element, expected, actual, /*refine=*/false); };
  // An interval leaves room on one side only.
  return std::max(toward(kInfinity), toward(-kInfinity));
}

/// `given` is read only if it is not real, and is then dense.
ElementError Judge::compare_element(const Tensor& given, const Screening::Element& suspect, bool refine) const {
  const Tensor& right = expected_.tensor();
  ElementError element{.index = suspect.index, .error = kInfinity};
  if (!is_numeric(right.dtype())) return element;
  const double expected = real_at(right, element.index);
  const double actual = is_real(right.dtype()) ? suspect.actual : real_at(given, element.index);
  element.nonfinite = !std::isfinite(expected) || !std::isfinite(actual);
  if (!element.nonfinite)
    element.error =
        is_real(right.dtype()) ? std::fabs(actual - expected) : integer_distance(right, given, element.index);
  element.allowed = allowance(element, expected, actual, refine && !element.nonfinite);
  // A value within its budget of the largest finite one may overflow.
  const bool at_the_top = std::isinf(actual) && std::isfinite(expected) && actual * expected > 0 &&
                          criterion_.budget.has_scale() &&
                          element.allowed - ulp_of(right.dtype(), expected, criterion_.format) >=
                              highest_of(right.dtype()) - std::fabs(expected) + spacing_of(right.dtype(), expected) / 2;
  if (at_the_top) element.allowed = kInfinity;
  return element;
}

Comparison Judge::compare_elements(const Tensor& actual) const {
  const Tensor& right = expected_.tensor();
  std::optional<Screening> screening = screen_on_device(actual);
  Tensor given = screening ? actual : actual.dense();
  if (!screening) screening = screen(given, right, criterion_);
  // The likeliest to be wrong come first, and perhaps again later.
  std::vector<Screening::Element>& suspects = screening->suspects;
  for (const Screening::Element& element : {screening->farthest, screening->worst}) {
    if (element.index >= 0) suspects.insert(suspects.begin(), element);
  }
  const std::int64_t leading = std::ssize(suspects) - screening->suspect_count;
  Comparison all{.max_rel = screening->max_rel};
  const auto compare_range = [&](std::int64_t begin, std::int64_t end) {
    Comparison part;
    for (std::int64_t position = begin; position < end; ++position) {
      const ElementError element = compare_element(given, suspects[position], /*refine=*/true);
      const double ratio = element.ratio();
      Comparison one{.score = std::isfinite(ratio) ? std::optional(ratio) : std::nullopt,
                     .max_abs = std::isfinite(element.error) ? element.error : 0,
                     .ties = element.tie && position >= leading ? 1 : 0,
                     .gain = element.gain};
      if (!element.passed()) one.fault = element.nonfinite ? FindingKind::NonFinite : FindingKind::Values;
      if (is_integer(actual.dtype()))
        one.max_rel = one.max_abs / std::max(1.0, std::fabs(real_at(right, element.index)));
      part.merge(one);
      if (part.fault && position + 1 >= leading) break;
    }
    return part;
  };
  // Batches that grow, so that a wrong tensor fails at once and a healthy one passes in parallel.
  constexpr std::int64_t kGrain = 64;
  const auto count = std::ssize(suspects);
  for (std::int64_t done = 0, batch = kGrain; done < count && !all.fault; done += batch, batch *= 4) {
    batch = std::min(batch, count - done);
    std::vector<Comparison> parts((batch + kGrain - 1) / kGrain);
    parallel_for(batch, kGrain, [&](std::int64_t begin, std::int64_t end) {
      parts[begin / kGrain] = compare_range(done + begin, done + end);
    });
    for (const Comparison& part : parts) all.merge(part);
  }
  if (all.fault || all.max_abs == 0 || !tests_residual()) return all;
  given = given.dense();
  const Departure departure =
      criterion_.ensemble ? criterion_.ensemble->test(*this, given) : Ensemble(right).test(*this, given);
  const std::int64_t stride = (given.size() / kChunk) | 1;
  for (std::int64_t i = 0; i < given.size(); i += stride)
    all.differing +=
        real_at(given, i) != real_at(right, i) ? static_cast<double>(stride) / static_cast<double>(given.size()) : 0;
  all.overall = departure.score;
  if (departure.score > 1) all.merge({.fault = FindingKind::Values, .score = departure.score, .departure = departure});
  return all;
}

Comparison Judge::compare(const Value& actual) const {
  Comparison comparison = compare_form(expected_, actual);
  if (comparison.fault) return comparison;
  if (expected_.is_tensor()) return expected_.tensor().size() == 0 ? comparison : compare_elements(actual.tensor());
  if (expected_.kind() != Value::Kind::Sequence) return comparison;
  for (std::size_t i = 0; i < actual.items().size() && !comparison.fault; ++i)
    comparison.merge(item(i)->compare(actual.items()[i]));
  return comparison;
}

std::vector<ElementError> Judge::wrong_elements(const Tensor& actual) const {
  const std::vector<Screening::Element> suspects = screen(actual, expected_.tensor(), criterion_).suspects;
  std::vector<ElementError> elements(suspects.size());
  std::vector<std::size_t> chosen(suspects.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  const auto compare_chosen = [&](bool refine) {
    parallel_for(std::ssize(chosen), refine ? 64 : 4096, [&](std::int64_t begin, std::int64_t end) {
      for (const std::size_t i : std::span(chosen).subspan(begin, end - begin))
        elements[i] = compare_element(actual, suspects[i], refine);
    });
  };
  const std::int64_t most =
      std::max<std::int64_t>(64, kTermsForCounting / std::max<std::int64_t>(criterion_.budget.count, 1));
  compare_chosen(std::ssize(chosen) <= most);
  if (std::ssize(chosen) > most && criterion_.budget.terms) {
    // The worst, which are the ones shown, get their exact allowance.
    std::ranges::nth_element(chosen, chosen.begin() + most, {},
                             [&](std::size_t i) { return std::pair(-elements[i].ratio(), i); });
    chosen.resize(most);
    compare_chosen(/*refine=*/true);
  }
  std::erase_if(elements, [](const ElementError& element) { return element.passed(); });
  return elements;
}

Comparison compare_form(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind()) return mismatch(FindingKind::Type, expected, actual);
  if (expected.is_tensor()) {
    if (expected.dtype() != actual.dtype()) return mismatch(FindingKind::Type, expected, actual);
    if (expected.tensor().shape() != actual.tensor().shape()) return mismatch(FindingKind::Shape, expected, actual);
  } else if (expected.kind() == Value::Kind::Sequence) {
    if (expected.items().size() != actual.items().size()) return mismatch(FindingKind::Shape, expected, actual);
    for (std::size_t i = 0; i < actual.items().size(); ++i) {
      Comparison item = compare_form(expected.items()[i], actual.items()[i]);
      if (item.fault) {
        item.mismatch = text("item {}: {}", i, item.mismatch);
        return item;
      }
    }
  }
  return {};
}

bool identical(const Value& a, const Value& b) {
  if (compare_form(a, b).fault) return false;
  if (a.kind() == Value::Kind::Sequence)
    return std::ranges::equal(a.items(), b.items(), [](const Tensor& x, const Tensor& y) { return identical(x, y); });
  if (!a.is_tensor() || a.tensor().size() == 0) return true;
  const Tensor first = a.tensor().dense();
  const Tensor second = b.tensor().dense();
  return first.dtype() == second.dtype() && std::memcmp(first.bytes(), second.bytes(), first.byte_size()) == 0;
}

}  // namespace nodediff
