#include "engine/trial/copy/conversion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/arithmetic/emulate.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/judge/shadow_judge.h"
#include "engine/support/text.h"
#include "engine/trial/copy/weights.h"

namespace nodediff {
namespace {

using Reals = std::vector<double>;

/// However well explained, noise of half the signal leaves a tensor useless.
constexpr double kUselessLoss = 0.5;
/// Putting something right is evidence if it leaves no more than this share of the error.
constexpr double kMended = 0.75;
/// Each suspect costs a run of the stretch.
constexpr int kMostSuspects = 24;
/// Converters clamp a mask to about this, or lower.
constexpr double kClampedMask = -1e3;

/// With 0 for what is not finite, which the caller has compared already.
Reals reals_of(const Value& value) {
  Reals reals = value.is_tensor() ? value.tensor().to_reals() : Reals();
  std::ranges::replace_if(reals, [](double element) { return !std::isfinite(element); }, 0);
  return reals;
}

double distance_of(const Reals& a, const Reals& b) {
  if (a.size() != b.size()) return INFINITY;
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

/// Fails by a tolerance, so as to list the worst elements, and names the causes.
class FailedConversion final : public Question {
 public:
  FailedConversion(const Evidence& asked, double allowed, FindingKind kind, std::vector<Remark> causes)
      : Question(asked),
        within_(ask_within(asked, {{.fixed = Tolerance{allowed}}})),
        kind_(kind),
        causes_(std::move(causes)) {}

  Judgement judge(const Values& actual, Effort effort) override { return within_->judge(actual, effort); }

  Finding describe(const Judgement& judgement) const override {
    Finding finding = within_->describe(judgement);
    finding.kind = kind_;
    if (!causes_.empty()) set_diagnoses(finding, causes_);
    return finding;
  }

 private:
  std::shared_ptr<Question> within_;
  FindingKind kind_;
  std::vector<Remark> causes_;
};

class Stretch {
 public:
  explicit Stretch(const Conversion& conversion)
      : sides_(conversion),
        original_(conversion.evidence.window),
        copy_(conversion.evidence.copy->window),
        result_(conversion.copy.reference.get(copy_.outputs.front())),
        own_(reals_of(result_)) {
    const auto quantises = [&](NodeId id) { return is_quantised(*original_.graph, original_.graph->nodes[id]); };
    adds_quantisers_ = sides_.loss == Loss::Quantised && std::ranges::none_of(original_.nodes, quantises);
  }

  ConversionVerdict judge() {
    const auto judge_as = [&](Clipping clipping, const Value& value) {
      const Conditions conditions{.unseen = true, .converted = mode_for(clipping)};
      return ShadowJudge(sides_.copy, copy_.nodes, copy_.outputs, conditions).judge({value}, Effort::Hurried);
    };
    Value target = retyped(sides_.evidence.expected.front(), result_.dtype());
    if (!is_real_tensor(target)) {
      const Judgement judgement = judge_as(Clipping::Kept, target);
      return judgement.passed() ? ConversionVerdict() : failure(judgement, FindingKind::Values, {});
    }
    right_ = sides_.evidence.expected.front().tensor().to_reals();
    for (std::size_t i = 0; i < right_.size(); ++i) {
      if (right_[i] <= kLargestSentinel && real_at(result_.tensor(), static_cast<std::int64_t>(i)) <= kClampedMask)
        right_[i] = real_at(result_.tensor(), static_cast<std::int64_t>(i));
    }
    const auto as_result = [&](const Reals& values) {
      return Tensor::of_reals(result_.dtype(), result_.tensor().shape(), values);
    };
    Judgement judgement = judge_as(Clipping::Kept, as_result(right_));
    if (!judgement.passed()) study_weights();
    if (!judgement.passed() && adds_quantisers_)
      judgement = judge_as(Clipping::AtZero, as_result(without_clipping({})));
    // Shadows draw the errors of weights evenly, and real ones may add up. Those of a known original are determined.
    if (!judgement.passed() && !unrounded_.empty()) {
      Judgement exact = judge_as(Clipping::AtZero, as_result(without_clipping(unrounded_)));
      if (exact.passed()) judgement = std::move(exact);
    }
    if (!judgement.passed() && adds_quantisers_ &&
        is_nearest_rounding(sides_.copy, copy_.outputs.front(), target.tensor()))
      judgement = {};
    right_ = reals_of(Tensor::of_reals(DType::Float64, {std::ssize(right_)}, right_));
    if (!judgement.passed()) {
      std::vector<Remark> causes = faulty_weights();
      if (causes.empty()) causes = dropped_node();
      if (causes.empty() && sides_.loss == Loss::Quantised) causes = general_causes(judgement);
      return failure(judgement, FindingKind::Values, std::move(causes));
    }

    const double relative = distance_of(own_, right_) / std::max(std::sqrt(squares_of(right_)), 1e-30);
    ConversionVerdict verdict{judgement.comparison.score.value_or(0)};
    if (sides_.loss != Loss::Quantised || relative <= kSuspiciousLoss) return verdict;
    const bool clips = sources().cause() == "clipping";
    if (relative > kUselessLoss && sides_.limits_loss)
      return failure({}, FindingKind::Precision,
                     {remark(clips ? Code::Clipped : Code::PoorRanges, {text("{:.2g}", relative)})});
    if (clips) verdict.note = remark(Code::ClippedTensor, {original_.graph->edges[original_.outputs.front()].name});
    return verdict;
  }

  LossShares sources() const {
    const Reals right = reals_of(sides_.evidence.expected.front());
    const Reals unrounded = run(Clipping::Kept);
    const double with_clipping = std::pow(distance_of(unrounded, right), 2);
    // A range that ends at 6 may stand for a Clip.
    const double rest = std::min(with_clipping, std::pow(distance_of(run(Clipping::AtZero), right), 2));
    const double ranges = std::pow(distance_of(own_, unrounded), 2);
    const double total = with_clipping + ranges;
    if (!(total > 0) || std::isinf(total)) return {};
    return {rest / total, ranges / total, (with_clipping - rest) / total};
  }

 private:
  /// Quantisers that the original has too must round as they do there.
  Clipping mode_for(Clipping clipping) const { return adds_quantisers_ ? clipping : Clipping::Rounded; }

  /// The copy's result with no activation rounded.
  Reals run(Clipping clipping, const Edges& replaced = {}) const {
    Reals values = reals_of(run_shadow(sides_.copy, {.converted = clipping}, copy_.nodes, copy_.outputs,
                                       {ShadowOptions::Kind::Determined}, replaced)[copy_.outputs.front()]);
    if (values.size() != own_.size()) unsupported("the shape of the result depends on rounding");
    return values;
  }

  void study_weights() {
    for (const Weight& weight : weights_of(sides_.copy, copy_.nodes)) {
      std::optional<WeightMatch> match = compare_weight(weight, sides_.evidence);
      if (!match) continue;
      match->original = match->original.reshaped(weight.values.shape());
      if (match->kind == WeightMatch::Kind::Nearest)
        unrounded_[weight.edge] = stand_in_for(sides_.copy, weight, match->original);
      if (match->kind == WeightMatch::Kind::Clipped)
        unclipped_[weight.edge] = stand_in_for(sides_.copy, weight, match->original);
      if (match->kind > WeightMatch::Kind::Clipped) suspects_.emplace_back(weight, std::move(*match));
    }
    std::ranges::stable_sort(suspects_, {}, [](const auto& suspect) { return suspect.second.kind; });
    if (suspects_.size() > kMostSuspects) suspects_.resize(kMostSuspects);
  }

  /// The original's result, less what calibration may have clipped: an element may lie anywhere between what it is with
  /// the ranges and without them. It is also moved as far as rounding these weights moves the copy's.
  Reals without_clipping(const Edges& weights) const {
    const Reals centre = run(mode_for(Clipping::AtZero));
    Reals low(centre.size(), INFINITY);
    Reals high(centre.size(), -INFINITY);
    Edges both = unclipped_;
    both.insert(weights.begin(), weights.end());
    for (const Clipping clipping : {Clipping::Kept, Clipping::AtZero, Clipping::None}) {
      for (const Edges& replaced : unclipped_.empty() ? std::vector{weights} : std::vector{weights, both}) {
        const Reals values = run(mode_for(clipping), replaced);
        std::ranges::transform(low, values, low.begin(), std::ranges::min);
        std::ranges::transform(high, values, high.begin(), std::ranges::max);
      }
    }
    Reals rest = right_;
    for (std::size_t i = 0; i < rest.size(); ++i) rest[i] += centre[i] - std::clamp(right_[i], low[i], high[i]);
    return rest;
  }

  /// A weight is at fault if the original's in its place mends the result. A rewrite that changed it would break.
  std::vector<Remark> faulty_weights() const {
    std::vector<Remark> causes;
    const double before = suspects_.empty() ? 0 : distance_of(run(Clipping::AtZero, unclipped_), right_);
    for (const auto& [weight, match] : suspects_) {
      Edges replaced = unclipped_;
      replaced[weight.edge] = stand_in_for(sides_.copy, weight, match.original);
      if (distance_of(run(Clipping::AtZero, replaced), right_) <= kMended * before) causes.push_back(match.diagnosis);
    }
    return causes;
  }

  /// Looks for a node or a bias without which the original does what the copy does.
  std::vector<Remark> dropped_node() const {
    const Context& context = sides_.original;
    const auto varies = [&](ValueId edge) { return !context.structure.is_fixed(edge); };
    const Reals target = run(Clipping::AtZero, unclipped_);
    double least = distance_of(right_, target) / 2;
    std::vector<Remark> causes;
    for (int tried = 0; const NodeId id : original_.nodes) {
      const Node& node = context.graph.nodes[id];
      const OpTraits& traits = node.op.traits();
      const bool biased = node.inputs.size() > 2 && node.inputs[2] != kAbsent &&
                          context.graph.edges[node.inputs[2]].constant &&
                          (traits.product || node.op_type.ends_with("Normalization"));
      Edges replaced;
      Remark cause = remark(Code::DroppedNode, {node.name, node.op_type});
      if (std::ranges::count_if(node.inputs, varies) == 1 && traits.elementwise && !traits.cast &&
          node.outputs.size() == 1) {
        const Value operand = context.reference.get(*std::ranges::find_if(node.inputs, varies));
        if (compare_form(context.reference.get(node.outputs[0]), operand).fault) continue;
        replaced[node.outputs[0]] = operand;
        if (node.op_type == "Add")
          cause = remark(Code::DroppedBias, {context.graph.edges[node.inputs[varies(node.inputs[0]) ? 1 : 0]].name});
      } else if (biased) {
        const Edge& bias = context.graph.edges[node.inputs[2]];
        replaced[node.inputs[2]] = Tensor::zeros(bias.constant.dtype(), bias.constant.tensor().shape());
        cause = remark(Code::DroppedBias, {bias.name});
      } else {
        continue;
      }
      if (tried++ == kMostSuspects) break;
      Edges without =
          run_shadow(context, {}, original_.nodes, original_.outputs, {ShadowOptions::Kind::Determined}, replaced);
      const double distance = distance_of(reals_of(without[original_.outputs.front()]), target);
      if (distance < least) causes = {cause};
      least = std::min(least, distance);
    }
    return causes;
  }

  std::vector<Remark> general_causes(const Judgement& judgement) const {
    const Reals unclipped = run(Clipping::AtZero);
    const double signal = std::max(std::sqrt(squares_of(right_)), 1e-30);
    const double slope =
        std::inner_product(unclipped.begin(), unclipped.end(), right_.begin(), 0.0) / signal / signal - 1;
    const double explained = std::hypot(distance_of(own_, run(Clipping::Kept)),
                                        judgement.judge->criterion().typical_deviation * std::sqrt(std::ssize(own_)));
    const auto decibels = [&](double error) { return text("{:.1f}", Distance{error / signal + 0x1p-24}.decibels()); };
    const Remark beyond = remark(Code::BeyondLoss, {decibels(distance_of(own_, right_)), decibels(explained)});
    if (std::fabs(slope) < distance_of(unclipped, right_) / signal / 2) return {beyond};
    return {remark(Code::Scaled, {text("{:.3g}", 1 + slope)}), beyond};
  }

  /// Puts the allowed error of an element under the largest, since the whole may fail where no element does.
  ConversionVerdict failure(const Judgement& judgement, FindingKind kind, std::vector<Remark> causes) const {
    double allowed = 0;
    for (std::size_t i = 0; i < right_.size(); ++i) allowed = std::max(allowed, std::fabs(own_[i] - right_[i]) / 2);
    if (judgement.judge) allowed = std::min(allowed, kSigmas * judgement.judge->criterion().typical_deviation);
    return {INFINITY, std::make_shared<FailedConversion>(sides_.evidence, allowed, kind, std::move(causes))};
  }

  const Conversion& sides_;
  const Window& original_;
  const Window& copy_;
  /// What the reference makes of the copy, and of the original.
  Value result_;
  Reals own_;
  Reals right_;
  bool adds_quantisers_ = false;
  /// The original's weights in place of those whose outliers calibration clipped.
  Edges unclipped_;
  /// The same for those that are the original's, each rounded to its nearest step.
  Edges unrounded_;
  std::vector<std::pair<Weight, WeightMatch>> suspects_;
};

}  // namespace

ConversionVerdict judge_conversion(const Conversion& conversion) { return Stretch(conversion).judge(); }

std::string_view LossShares::cause() const {
  return weights >= std::max(ranges, clipping) ? "weights" : ranges >= clipping ? "ranges" : "clipping";
}

LossShares shares_of_loss(const Conversion& conversion) {
  return is_real_tensor(conversion.evidence.expected.front()) ? Stretch(conversion).sources() : LossShares();
}

}  // namespace nodediff
