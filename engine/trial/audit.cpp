#include "engine/trial/audit.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/weights.h"

namespace nodediff {
namespace {

using Refund = Rehearsal::Refund;
using Nudge = Rehearsal::Nudge;
using Reals = std::vector<double>;

/// Rounding moves a value by half a nudge at most, and by 0.29 of one in RMS.
constexpr double kRmsOfNudge = 0.6;
/// The largest of many errors varies more than their RMS does.
constexpr double kPeakOfNudge = 1.5;
/// A small tensor may move little by chance, so an error is unexplained only after this many nudged runs.
constexpr int kNudges = 12;
/// An executor may round what the model does not, such as the activations of a product with quantised weights.
constexpr double kExecutorsShare = 2;
/// The error of a long sum in float32, relative to the signal.
constexpr double kFloat32Noise = 1e-4;
/// However well explained, noise of half the signal leaves a tensor useless.
constexpr double kUselessLoss = 0.5;
/// Putting something right is evidence if it leaves no more than this share of the error.
constexpr double kMended = 0.75;
/// Each suspect costs a run of the stretch.
constexpr int kMostSuspects = 24;

/// With 0 for what is not finite, which the caller has compared already.
Reals reals_of(const Values& values) {
  Reals reals = values.front().tensor().dense().to_reals();
  std::ranges::replace_if(reals, [](double value) { return !std::isfinite(value); }, 0);
  return reals;
}

double norm_of(const Reals& values) { return std::sqrt(squares_of(values)); }

double distance_of(const Reals& a, const Reals& b) {
  if (a.size() != b.size()) return INFINITY;
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

/// Three measures of an error. The norm and the slope are relative to the signal.
struct Extent {
  double norm = 0;
  double peak = 0;
  double slope = 0;
};

/// Fails by a tolerance, so as to list the worst elements, and names the audit's causes.
class Conviction final : public Question {
 public:
  Conviction(const Evidence& asked, double allowed, FindingKind kind, std::vector<Remark> causes)
      : Question(asked),
        within_(ask_within_tolerance(asked, {{.atol = allowed}})),
        kind_(kind),
        causes_(std::move(causes)) {}

  Judgement judge(const Values& actual, Effort effort) override { return within_->judge(actual, effort); }

  Finding describe(const Judgement& judgement) const override {
    Finding finding = within_->describe(judgement);
    finding.kind = kind_;
    set_diagnoses(finding, causes_);
    return finding;
  }

 private:
  std::shared_ptr<Question> within_;
  FindingKind kind_;
  std::vector<Remark> causes_;
};

class Auditor {
 public:
  Auditor(const Oracle& oracle, const Evidence& evidence, const InOriginalForm& in_original_form)
      : oracle_(oracle),
        evidence_(evidence),
        in_original_form_(in_original_form),
        copy_(oracle, *evidence.copy),
        right_(reals_of(evidence.expected)),
        signal_(std::max(norm_of(right_), 1e-30)) {}

  /// Throws Unsupported where the reference cannot run the copy.
  Audit audit(Loss loss, const Reals& actual) {
    study_copy();
    const bool modelled = copy_.is_modelled();
    Audit audit{.score = modelled ? score_of(actual) : INFINITY};
    if (modelled && audit.score > 1) {
      allow_for_ranges();
      audit.score = score_of(actual);
    }
    const bool unexplained = modelled && audit.score > 1 && score_of(own_) > 1;
    std::vector<Remark> causes = faulty_weights(loss, unexplained);
    // What is clipped inside a node cannot be given back, so there the outputs alone prove nothing.
    if (unexplained && causes.empty() && !hides_clipping_) causes = dropped_node();
    const bool proven = unexplained && !hides_clipping_ && loss == Loss::Quantised;
    if (proven && causes.empty()) causes = general_causes(actual);
    if (!causes.empty()) return convict(actual, FindingKind::Values, std::move(causes));
    if (loss != Loss::Quantised) return audit;
    if (modelled && !unexplained && audit.score > kExecutorsShare)
      return convict(actual, FindingKind::Values, {beyond(actual), remark(Code::CopyIsRight)});

    audit.score = std::min(audit.score / kExecutorsShare, 1.0);
    const double relative = distance_of(actual, right_) / signal_;
    if (!modelled || unexplained) audit.score = relative / kUselessLoss;
    if (relative <= kSuspiciousLoss) return audit;
    const std::string figure = text("{:.2g}", relative);
    const bool clips = sources().cause() == "clipping";
    if (relative > kUselessLoss)
      return convict(actual, FindingKind::Precision, {remark(clips ? Code::Clipped : Code::PoorRanges, {figure})});
    const Window& window = evidence_.window;
    if (clips) audit.note = remark(Code::ClippedTensor, {window.graph->edges[window.outputs.front()].name});
    return audit;
  }

  Sources sources() {
    const Graph& graph = *evidence_.copy->window.graph;
    const auto any_node = [&](const auto& holds) {
      return std::ranges::any_of(evidence_.copy->window.nodes, [&](NodeId id) { return holds(graph.nodes[id]); });
    };
    if (!any_node([&](const Node& node) { return node.op.traits().step && !copy_.is_fixed(node.inputs[0]); }))
      return {};
    if (own_.empty()) own_ = run({});
    const Reals unrounded = run({.refund = Refund::Rounding});
    const Reals unclipped = run({.refund = Refund::AllButRelu});
    const double with_clipping = std::pow(distance_of(unrounded, right_), 2);
    // A range that ends at 6 may stand for a Clip.
    const double rest = std::min(with_clipping, std::pow(distance_of(unclipped, right_), 2));
    Sources sources{rest, std::pow(distance_of(own_, unrounded), 2), with_clipping - rest};
    if (any_node([&](const Node& node) { return copy_.hides_rounding(node); })) {
      const double of_weights = distance_of(run({.nudge = Nudge::Weights}), own_);
      const double of_all = distance_of(run({.nudge = Nudge::All}), own_);
      sources.weights = of_all > of_weights ? rest * std::pow(of_weights / of_all, 2) : rest;
      sources.ranges += rest - sources.weights;
    }
    const double total = sources.weights + sources.ranges + sources.clipping;
    if (!(total > 0) || std::isinf(total)) return {};
    return {sources.weights / total, sources.ranges / total, sources.clipping / total};
  }

  /// Puts the allowed error of an element under the largest, since the whole may convict where no element does.
  Audit convict(const Reals& actual, FindingKind kind, std::vector<Remark> causes) const {
    double largest = 0;
    for (std::size_t i = 0; i < actual.size(); ++i) largest = std::max(largest, std::fabs(actual[i] - right_[i]));
    const double allowed = std::min(nudges_.peak / 2, largest / 2);
    return {INFINITY, std::make_shared<Conviction>(evidence_, allowed, kind, std::move(causes))};
  }

 private:
  Reals run(const Rehearsal::Variant& variant, const Rehearsal::Observer& observer = {}) const {
    Reals values = reals_of(in_original_form_(copy_.run(variant, observer)));
    if (values.size() != right_.size()) unsupported("the shape of the result depends on rounding");
    return values;
  }

  void study_copy() {
    std::vector<Weight> weights;
    own_ = run({}, [&](const Node& node, const Values& operands, const Values& results) {
      collect_weights(copy_, *evidence_.copy->window.graph, node, operands, results, weights);
      // A range that is taken from the values themselves clips none.
      if (!copy_.hides_rounding(node) || results.size() > 1) return;
      const Reals codes = results[0].tensor().dense().to_reals();
      const auto lowest = std::ranges::count(codes, lowest_of(results[0].dtype()));
      const bool is_relu = lowest * 10 > std::ssize(codes);
      hides_clipping_ |= std::ranges::count(codes, highest_of(results[0].dtype())) > 0 || (lowest > 0 && !is_relu);
    });
    for (const Weight& weight : weights) {
      std::optional<WeightMatch> match = compare_weight(weight, evidence_);
      if (!match) continue;
      if (match->kind > WeightMatch::Kind::Clipped) {
        suspects_.push_back(std::move(*match));
        continue;
      }
      clips_weights_ |= match->kind == WeightMatch::Kind::Clipped;
      hides_clipping_ |= match->kind == WeightMatch::Kind::Clipped && weight.edge == kAbsent;
      if (weight.codes && weight.edge != kAbsent) originals_[weight.edge] = match->original;
    }
    std::ranges::stable_sort(suspects_, {}, &WeightMatch::kind);
    suspects_.resize(std::min<std::size_t>(suspects_.size(), kMostSuspects));
  }

  /// An element may lie anywhere between what it is with and without the rounding and clipping that can be undone.
  void allow_for_ranges() {
    below_.assign(right_.size(), 0);
    above_ = below_;
    std::vector<Rehearsal::Variant> variants{{Refund::Rounding}, {Refund::AllButRelu}, {Refund::All}};
    for (std::size_t i = 0, count = clips_weights_ ? variants.size() : 0; i < count; ++i)
      variants.push_back({.refund = variants[i].refund, .replaced = originals_});
    for (const Rehearsal::Variant& variant : variants) {
      const Reals values = run(variant);
      if (variant.refund == Refund::AllButRelu && variant.replaced.empty()) unclipped_ = values;
      for (std::size_t i = 0; i < values.size(); ++i) {
        below_[i] = std::min(below_[i], values[i] - own_[i]);
        above_[i] = std::max(above_[i], values[i] - own_[i]);
      }
    }
  }

  template <class ErrorAt>
  Extent extent_of(const ErrorAt& error_at) const {
    Extent extent;
    for (std::size_t i = 0; i < right_.size(); ++i) {
      const double error = error_at(i);
      extent.norm += error * error;
      extent.peak = std::max(extent.peak, std::fabs(error));
      extent.slope += error * right_[i];
    }
    return {std::sqrt(extent.norm) / signal_, extent.peak, extent.slope / signal_ / signal_};
  }

  Extent unexplained_part(const Reals& values) const {
    return extent_of([&](std::size_t i) {
      const double error = values[i] - right_[i];
      return below_.empty() ? error : std::clamp(0.0, error + below_[i], error + above_[i]);
    });
  }

  double score_of(const Reals& values) {
    const Extent error = unexplained_part(values);
    for (;; ++nudged_) {
      const double few = 1 / std::sqrt(static_cast<double>(right_.size()));
      // Rounding to a coarse grid shrinks a signal by about the power of its noise, a twelfth of a nudge's.
      const double slope = nudges_.slope + nudges_.norm * nudges_.norm / 4;
      const double score = std::max({error.norm / ((kRmsOfNudge + few) * nudges_.norm + kFloat32Noise),
                                     error.peak / (kPeakOfNudge * nudges_.peak + kFloat32Noise * signal_ * few),
                                     std::fabs(error.slope) / (slope + kFloat32Noise)});
      // Clipping is the likelier cause of a large error, and is tried first.
      if (score <= 1 || nudged_ >= (below_.empty() ? 2 : kNudges)) return score;
      // What is given back for clipping meets the weights' errors too.
      const bool refunds = !unclipped_.empty() && nudged_ % 2 == 1;
      const Reals moved =
          run({refunds ? Refund::AllButRelu : Refund::Nothing, Nudge::All, static_cast<std::uint64_t>(nudged_)});
      const Extent nudge = extent_of([&](std::size_t i) { return moved[i] - (refunds ? unclipped_ : own_)[i]; });
      nudges_ = {std::max(nudges_.norm, nudge.norm), std::max(nudges_.peak, nudge.peak),
                 std::max(nudges_.slope, std::fabs(nudge.slope))};
    }
  }

  /// A weight is at fault if the original's in its place mends the result. A rewrite that changed it would break.
  std::vector<Remark> faulty_weights(Loss loss, bool unexplained) const {
    std::vector<Remark> causes;
    std::optional<double> before;
    for (const WeightMatch& suspect : suspects_) {
      if (!unexplained && suspect.kind != WeightMatch::Kind::Damaged) break;
      if (suspect.edge == kAbsent) {
        if (unexplained && suspect.kind == WeightMatch::Kind::Damaged) causes.push_back(suspect.diagnosis);
        continue;
      }
      Rehearsal::Variant variant{.refund = Refund::AllButRelu, .replaced = originals_};
      if (!before) before = distance_of(run(variant), right_);
      if (*before <= 2 * roundoff_of(loss) * signal_) break;
      variant.replaced[suspect.edge] = suspect.original;
      if (distance_of(run(variant), right_) <= kMended * *before) causes.push_back(suspect.diagnosis);
    }
    return causes;
  }

  /// Looks for a node or a bias without which the original does what the copy does.
  std::vector<Remark> dropped_node() const {
    const Graph& graph = *evidence_.window.graph;
    const Rehearsal original(oracle_, evidence_);
    const Reals target = run({.refund = Refund::AllButRelu, .replaced = originals_});
    double least = distance_of(right_, target) / 2;
    std::vector<Remark> causes;
    for (int tried = 0; const NodeId id : evidence_.window.nodes) {
      const Node& node = graph.nodes[id];
      const auto varying = std::ranges::count_if(node.inputs, [&](ValueId edge) { return !original.is_fixed(edge); });
      const bool biased = node.inputs.size() > 2 && node.inputs[2] != kAbsent && graph.edges[node.inputs[2]].constant &&
                          (node.op.traits().product || node.op_type.ends_with("Normalization"));
      Rehearsal::Variant variant;
      Remark cause = remark(Code::DroppedNode, {node.name, node.op_type});
      if (varying == 1 && node.op.traits().elementwise && !node.op.traits().cast && node.outputs.size() == 1) {
        variant.skipped = id;
        if (node.op_type == "Add")
          cause = remark(Code::DroppedBias, {graph.edges[node.inputs[original.is_fixed(node.inputs[0]) ? 0 : 1]].name});
      } else if (biased) {
        const Edge& bias = graph.edges[node.inputs[2]];
        variant.replaced[node.inputs[2]] = Tensor::zeros(bias.constant.dtype(), bias.constant.tensor().shape());
        cause = remark(Code::DroppedBias, {bias.name});
      } else {
        continue;
      }
      if (tried++ == kMostSuspects) break;
      try {
        const double distance = distance_of(reals_of(original.run(variant)), target);
        if (distance < least) causes = {cause};
        least = std::min(least, distance);
      } catch (const Unsupported&) {
        // The node changed a type or a shape, so the copy cannot have lost it.
        continue;
      }
    }
    return causes;
  }

  Remark beyond(const Reals& actual) const {
    const auto decibels = [](double relative) { return text("{:.1f}", Distance{relative}.decibels()); };
    return remark(Code::BeyondLoss, {decibels(distance_of(actual, right_) / signal_),
                                     decibels(nudges_.norm / std::sqrt(12.0) + kFloat32Noise)});
  }

  std::vector<Remark> general_causes(const Reals& actual) const {
    const Reals unclipped = run({.refund = Refund::AllButRelu});
    const Extent error = extent_of([&](std::size_t i) { return unclipped[i] - right_[i]; });
    if (std::fabs(error.slope) < error.norm / 2) return {beyond(actual)};
    return {remark(Code::Scaled, {text("{:.3g}", 1 + error.slope)}), beyond(actual)};
  }

  const Oracle& oracle_;
  const Evidence& evidence_;
  const InOriginalForm& in_original_form_;
  Rehearsal copy_;
  Reals right_;
  double signal_;
  /// What the reference makes of the copy, and how far below and above that it may be for its ranges.
  Reals own_;
  Reals unclipped_;
  Reals below_;
  Reals above_;
  /// The most that the nudged runs so far have moved it.
  Extent nudges_;
  int nudged_ = 0;
  /// The original's constants, by the edges of the quantised weights that agree with them.
  std::map<ValueId, Tensor> originals_;
  std::vector<WeightMatch> suspects_;
  bool clips_weights_ = false;
  bool hides_clipping_ = false;
};

bool is_auditable(const Evidence& evidence) {
  return evidence.expected.size() == 1 && evidence.expected[0].is_tensor() && is_real(evidence.expected[0].dtype());
}

}  // namespace

Audit audit_loss(const Oracle& oracle, const Evidence& evidence, Loss loss, const Values& actual,
                 const InOriginalForm& in_original_form) {
  const double relative = distance_between(evidence.expected.front(), actual.front()).relative;
  const double limit = loss == Loss::Float32     ? kFloat32Noise
                       : loss == Loss::Quantised ? kUselessLoss
                                                 : roundoff_of(loss);
  Audit by_size{relative / limit};
  if (relative == 0 || !is_auditable(evidence) || loss == Loss::Float32 ||
      (loss != Loss::Quantised && relative <= limit))
    return by_size;
  Auditor auditor(oracle, evidence, in_original_form);
  try {
    return auditor.audit(loss, reals_of(actual));
  } catch (const Unsupported&) {
    if (loss != Loss::Quantised || relative <= limit) return by_size;
    return auditor.convict(reals_of(actual), FindingKind::Precision,
                           {remark(Code::PoorRanges, {text("{:.2g}", relative)})});
  }
}

std::string_view Sources::cause() const {
  return weights >= std::max(ranges, clipping) ? "weights" : ranges >= clipping ? "ranges" : "clipping";
}

Sources sources_of_loss(const Oracle& oracle, const Evidence& evidence, const InOriginalForm& in_original_form) {
  return is_auditable(evidence) ? Auditor(oracle, evidence, in_original_form).sources() : Sources();
}

}  // namespace nodediff
