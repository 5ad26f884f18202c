#include "engine/diagnose/agreement.h"

#include <algorithm>
#include <cmath>

#include "engine/arithmetic/masks.h"
#include "engine/evaluate/chunks.h"
#include "engine/generate/domain.h"
#include "engine/judge/compare.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

using Mask = OutputMetrics::Mask;

/// Scores are masked with minus infinity, the lowest value of their type, -1e9, or in float16 with -1e4.
constexpr double kMaskedScore = -1e4;
/// No vocabulary is larger.
constexpr std::int64_t kMostClasses = 1 << 20;
/// Of elements that one thread takes.
constexpr std::int64_t kLeastPart = 1 << 18;

/// The sums are wide enough for the square of any double.
class Tally {
 public:
  /// Scores come a row at a time, and those that are masked on both sides are left out. Real must hold their squares.
  template <class Real>
  void add(std::span<const double> expected, std::span<const double> actual, bool are_scores) {
    Real signal = 0;
    Real energy = 0;
    Real noise = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const Real right = expected[i];
      const Real given = actual[i];
      if (are_scores && right <= kMaskedScore && given <= kMaskedScore) continue;
      // A mask's value is no signal, and beside it any error would look like none.
      if (right <= kLargestSentinel && given == right) continue;
      if (!std::isfinite(expected[i]) || !std::isfinite(actual[i])) {
        lost_ = lost_ || (right != given && !(std::isnan(right) && std::isnan(given)));
        distance_.overflowed += std::isfinite(expected[i]) ? 1 : 0;
        continue;
      }
      const double error = std::fabs(actual[i] - expected[i]);
      const double size = std::fabs(expected[i]);
      if (error > distance_.max_abs) distance_.max_abs = error;
      if (error > distance_.max_rel * size && size != 0) distance_.max_rel = error / size;
      signal += right * right;
      energy += given * given;
      noise += (given - right) * (given - right);
    }
    signal_ += signal;
    energy_ += energy;
    noise_ += noise;
    if (!are_scores) return;
    ++rows_;
    const auto best = std::ranges::max_element(actual) - actual.begin();
    same_rows_ += std::isfinite(actual[best]) && expected[best] == std::ranges::max(expected) ? 1 : 0;
  }

  void add(const Tally& other) {
    signal_ += other.signal_;
    energy_ += other.energy_;
    noise_ += other.noise_;
    distance_.merge(other.distance_);
    rows_ += other.rows_;
    same_rows_ += other.same_rows_;
    lost_ = lost_ || other.lost_;
  }

  void lose() { lost_ = true; }

  Distance distance() const {
    Distance distance = distance_;
    // Any error is as large as a signal of zeros.
    if (noise_ > 0) distance.relative = signal_ > 0 ? static_cast<double>(std::sqrt(noise_ / signal_)) : 1;
    if (distance.overflowed > 0) distance.relative = INFINITY;
    return distance;
  }

  Agreement agreement() const {
    Agreement agreement;
    if (rows_ > 0) agreement.top1 = static_cast<double>(same_rows_) / static_cast<double>(rows_);
    if (lost_) {
      agreement.sqnr = kNoAgreement;
      return agreement;
    }
    if (noise_ > 0)
      agreement.sqnr = signal_ > 0 ? std::max<double>(10 * std::log10(signal_ / noise_), kNoAgreement + 1) : 0;
    if (signal_ > 0 && energy_ > 0) {
      const auto cosine = static_cast<double>((signal_ + energy_ - noise_) / (2 * std::sqrt(signal_ * energy_)));
      agreement.cosine = std::clamp(cosine, -1.0, 1.0);
    }
    return agreement;
  }

 private:
  long double signal_ = 0;
  long double energy_ = 0;
  long double noise_ = 0;
  Distance distance_;
  std::int64_t rows_ = 0;
  std::int64_t same_rows_ = 0;
  bool lost_ = false;
};

/// The axis along which a mask's positions run: [batch, position, ...], or a cache's [batch, head, position, size].
std::optional<std::size_t> position_axis(const Mask& mask, const Shape& shape) {
  const std::size_t axis = shape.size() == 4 && shape[2] == mask.length ? 2 : 1;
  if (shape.size() < 2 || shape[0] != mask.batch || shape[axis] != mask.length) return std::nullopt;
  return axis;
}

void add_tensor(Tally& tally, const Tensor& expected, const Tensor& actual, std::span<const Mask> masks,
                bool are_scores) {
  const Shape& shape = expected.shape();
  const std::int64_t size = expected.size();
  if (size == 0) return;
  const auto mask = std::ranges::find_if(masks, [&](const Mask& m) { return position_axis(m, shape).has_value(); });
  std::int64_t per_position = 1;
  if (mask != masks.end()) {
    for (std::size_t axis = position_axis(*mask, shape).value_or(0) + 1; axis < shape.size(); ++axis)
      per_position *= shape[axis];
  }
  are_scores = are_scores && (shape.size() == 2 || shape.size() == 3) && shape.back() > 1 &&
               shape.back() <= kMostClasses && (mask == masks.end() || per_position > 1);
  const std::int64_t length = are_scores ? shape.back() : mask != masks.end() ? per_position : kChunk;
  const bool wide = expected.dtype() == DType::Float64 || actual.dtype() == DType::Float64;
  const std::int64_t part = std::max<std::int64_t>(kLeastPart / length, 1) * length;
  std::vector<Tally> parts((size + part - 1) / part);
  parallel_for(size, part, [&](std::int64_t first, std::int64_t end) {
    std::vector<double> right;
    std::vector<double> given;
    for (std::int64_t begin = first; begin < end; begin += length) {
      if (mask != masks.end() &&
          mask->padding[(begin / (size / mask->batch) * mask->length) + (begin / per_position % mask->length)])
        continue;
      right.resize(std::min(length, size - begin));
      given.resize(right.size());
      read_reals(expected, begin, right);
      read_reals(actual, begin, given);
      Tally& own = parts[first / part];
      wide ? own.add<long double>(right, given, are_scores) : own.add<double>(right, given, are_scores);
    }
  });
  for (const Tally& own : parts) tally.add(own);
}

Agreement agreement_of(const Value& expected, const Value& actual, std::span<const Mask> masks, bool are_scores) {
  Tally tally;
  if (compare_form(expected, actual).fault) {
    tally.lose();
  } else if (!is_numeric(expected.dtype())) {
    if (!identical(expected, actual.dense())) tally.lose();
  } else if (expected.is_tensor()) {
    add_tensor(tally, expected.tensor().dense(), actual.tensor().dense(), masks, are_scores);
  } else if (expected.kind() == Value::Kind::Sequence) {
    for (std::size_t i = 0; i < expected.items().size(); ++i)
      add_tensor(tally, expected.items()[i].dense(), actual.items()[i].dense(), {}, are_scores);
  }
  return tally.agreement();
}

/// A softmax or a last linear layer, seen through a bias and conversions.
bool is_classifier(const Graph& graph, ValueId edge, int reach) {
  if (edge == kAbsent || graph.edges[edge].producer == kAbsent) return false;
  const Node& node = graph.nodes[graph.edges[edge].producer];
  const OpTraits& traits = node.op.traits();
  for (const std::string_view head : {"Softmax", "LogSoftmax", "Gemm", "MatMul"}) {
    if (node.op_type == head) return true;
  }
  if (reach == 0 || node.inputs.empty()) return false;
  if (node.op_type == "Add") {
    const auto is_bias = [&](ValueId input) { return static_cast<bool>(graph.edges[input].constant); };
    const auto leads_on = [&](ValueId input) { return is_classifier(graph, input, reach - 1); };
    return std::ranges::any_of(node.inputs, is_bias) && std::ranges::any_of(node.inputs, leads_on);
  }
  return (traits.moves || traits.cast || traits.quantize || traits.dequantize) &&
         is_classifier(graph, node.inputs[0], reach - 1);
}

bool looks_like_scores(const Graph& graph, ValueId output) {
  constexpr int kReach = 6;
  const std::string& name = graph.edges[output].name;
  if (inputs::mentions(name, {"logit", "prob", "score"})) return true;
  return !inputs::mentions(name, {"embed", "hidden", "feature", "box", "present", "cache"}) &&
         is_classifier(graph, output, kReach);
}

std::optional<Mask> mask_in(const Graph& graph, ValueId input, const Value& value) {
  if (!value.is_tensor() || value.tensor().shape().size() != 2 || !is_numeric(value.dtype())) return std::nullopt;
  const Tensor tensor = value.tensor().dense();
  std::int64_t ones = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double element = real_at(tensor, i);
    if (element != 0 && element != 1) return std::nullopt;
    ones += element == 1 ? 1 : 0;
  }
  if (ones == 0 || ones == tensor.size()) return std::nullopt;
  inputs::PartialEvaluator known({});
  const auto uses = inputs::uses_of(graph, input, [](const Node&, const Values&) { return Values(); });
  const inputs::Domain domain = inputs::domain_of(graph.edges[input], tensor.shape(), uses, known, tensor.shape()[1]);
  if (domain.kind != inputs::Domain::Kind::Mask) return std::nullopt;
  Mask mask{tensor.shape()[0], tensor.shape()[1]};
  for (std::int64_t i = 0; i < tensor.size(); ++i) mask.padding.push_back(real_at(tensor, i) == domain.low);
  return mask;
}

}  // namespace

double Distance::decibels() const { return -20 * std::log10(relative); }

void Distance::merge(const Distance& other) {
  *this = {std::max(relative, other.relative), overflowed + other.overflowed, std::max(max_abs, other.max_abs),
           std::max(max_rel, other.max_rel)};
}

Distance distance_between(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind()) return {INFINITY};
  if (expected.kind() == Value::Kind::Sequence) {
    if (expected.items().size() != actual.items().size()) return {INFINITY};
    Distance worst;
    for (std::size_t i = 0; i < expected.items().size(); ++i)
      worst.merge(distance_between(expected.items()[i], actual.items()[i]));
    return worst;
  }
  if (!expected.is_tensor()) return {};
  if (expected.tensor().shape() != actual.tensor().shape()) return {INFINITY};
  if (!is_numeric(expected.dtype()) || !is_numeric(actual.dtype())) return {identical(expected, actual) ? 0 : INFINITY};
  Tally tally;
  add_tensor(tally, expected.tensor(), actual.tensor(), {}, /*are_scores=*/false);
  return tally.distance();
}

double decibels_of(const Agreement& agreement) { return agreement.sqnr.value_or(INFINITY); }

Agreement agreement_between(const Value& expected, const Value& actual) {
  return agreement_of(expected, actual, {}, /*are_scores=*/false);
}

OutputMetrics::OutputMetrics(const Graph& graph, std::span<const Value> inputs) : graph_(graph) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::optional<Mask> mask = mask_in(graph, graph.inputs[i], inputs[i])) masks_.push_back(std::move(*mask));
  }
}

Agreement OutputMetrics::measure(ValueId output, const Value& expected, const Value& actual) const {
  Agreement agreement =
      agreement_of(expected, actual, masks_, is_real(expected.dtype()) && looks_like_scores(graph_, output));
  agreement.name = graph_.edges[output].name;
  return agreement;
}

void merge_agreements(std::vector<Agreement>& all, const std::vector<Agreement>& sample, int earlier) {
  for (const Agreement& next : sample) {
    const auto known = std::ranges::find(all, next.name, &Agreement::name);
    if (known == all.end()) {
      all.push_back(next);
      continue;
    }
    if (decibels_of(next) < decibels_of(*known)) known->sqnr = next.sqnr;
    if (next.cosine) known->cosine = std::min(known->cosine.value_or(1), *next.cosine);
    if (next.top1) known->top1 = ((known->top1.value_or(*next.top1) * earlier) + *next.top1) / (earlier + 1);
  }
}

}  // namespace nodediff
