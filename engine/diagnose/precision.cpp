#include "engine/diagnose/precision.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/judge/node_judge.h"
#include "engine/judge/window_judge.h"
#include "engine/reference/approximations.h"
#include "engine/reference/masks.h"

namespace nodediff {
namespace {

/// An emulation matches when it leaves at most this share of the error.
constexpr double kResidual = 0.25;
/// Flushing is exact, and an epsilon that is merely too small must not pass for one that was flushed.
constexpr double kResidualOfFlush = 1.0 / 16;
/// Rounding touches most elements, so its typical error is near its RMS. Below this share, a few outliers make it.
constexpr double kSpreadOut = 1.0 / 16;
/// Truncating errs twice as much as rounding, so it cannot explain what rounding leaves this far short of.
constexpr double kFarShort = 1.0 / 8;
/// A kernel may round fewer or more often than the emulation, and errors grow with the root of that count. An
/// accumulator may also be split into partial sums, each of which errs far less than one long sum.
constexpr double kLeastOfUsual = 1.0 / 4;
constexpr double kLeastOfAccumulator = 1.0 / 64;
constexpr double kMostOfUsual = 2;
/// A lone sum has only operands and a result to round, as the emulation does. More comes from its accumulator.
constexpr double kMostOfLoneSum = 1.25;

using Reals = std::vector<double>;

const Allowance& allowance_of(bool Arithmetic::* flag) {
  return *std::ranges::find(kAllowances, flag, &Allowance::flag);
}

Narrow format_of(const Allowance& allowance) {
  return allowance.flag == &Arithmetic::tf32   ? Narrow::Tf32
         : allowance.flag == &Arithmetic::bf16 ? Narrow::BFloat16
                                               : Narrow::Float16;
}

/// Which way the elements that differ from the right ones do so.
struct Votes {
  double nonzero = 0;
  double differing = 0;
  double upward = 0;
  double outward = 0;

  /// Rounding errors touch many elements, and lean neither up nor away from zero.
  bool look_like_rounding() const {
    return differing > nonzero / 8 &&
           std::max(std::fabs(upward), std::fabs(outward)) <= differing / 2 + 2 * std::sqrt(differing);
  }
};

class Inquest {
 public:
  Inquest(const Scene& scene, const Conditions& conditions, const std::vector<NodeId>& nodes, ValueId edge,
          const Tensor& actual)
      : scene_(scene),
        conditions_(conditions),
        nodes_(nodes),
        edge_(edge),
        actual_(actual),
        expected_(scene.reference.get(edge).tensor()),
        restored_(with_masks_restored(expected_, actual)),
        right_(expected_.to_reals()),
        given_(restored_.to_reals()),
        usual_size_(typical_unmasked(expected_)),
        error_(distance(given_, right_)) {}

  /// The strong test: doing what the approximation does gives these very errors.
  const Allowance* by_emulation(std::span<const Ruling> wrong) const {
    if (has_nonfinite(deviation(restored_, expected_))) return nullptr;
    // Nothing is wrong but masks that float16 cannot hold.
    if (restored_.bytes() != actual_.bytes() && error_ < 0x1p-20) return accepted(&Arithmetic::f16);
    for (const auto flag : {&Arithmetic::tf32, &Arithmetic::f16, &Arithmetic::bf16}) {
      if (flag == &Arithmetic::tf32 && !any_node(is_product)) continue;
      for (const auto mode : {Narrowing::Mode::Nearest, Narrowing::Mode::Truncate}) {
        const Reals emulated = emulate(conditions_, {format_of(allowance_of(flag)), mode, is_representable(flag)});
        const Allowance* found = distance(emulated, given_) <= kResidual * error_ ? accepted(flag) : nullptr;
        if (found != nullptr) return found;
        if (distance(emulated, right_) < kFarShort * error_) break;
      }
    }
    if (any_node([&](const Node& node) { return is_exact_gelu(scene_.graph, node); }) &&
        distance(emulate(&Arithmetic::gelu_tanh, 0), given_) <= kResidual * error_)
      return accepted(&Arithmetic::gelu_tanh);
    if (matches_int8_activations()) return accepted(&Arithmetic::int8_activations);
    return holds_halves() && matches_flushing(wrong) ? accepted(&Arithmetic::flush) : nullptr;
  }

  /// The order of a kernel's own roundings is unknown. Then every value must be one of that format, and the errors
  /// must look like roundings and have their size.
  const Allowance* by_likeness(const Symptoms& symptoms) const {
    const Tensor errors = deviation(restored_, expected_);
    // A step's results lie on a grid of their own, which would pass for that of a narrow format.
    if (has_nonfinite(errors) || typical_movement(errors, expected_, false) < kSpreadOut * rms_unmasked(errors) ||
        any_node([](const Node& node) { return node.op.traits().step; }))
      return nullptr;
    const Votes votes = count_votes();
    if (const Allowance* found = votes.look_like_rounding() ? narrow_format() : nullptr) return found;
    // A float16 sum stalls where its terms vanish beside it, and then it leans.
    if (any_node(is_sum) && is_representable(&Arithmetic::f16) && votes.differing > votes.nonzero / 2 &&
        has_size_of(&Arithmetic::f16_accumulate, kLeastOfAccumulator)) {
      if (const Allowance* found = accepted(&Arithmetic::f16_accumulate)) return found;
    }
    if (any_node(is_sum) && !is_half(actual_.dtype()) && votes.outward < -votes.differing / 4)
      return accepted(&Arithmetic::truncating);
    // Among other nodes, or in a normalisation, too many faults would pass for it.
    const auto is_other = [&](const Node& node) {
      return !node.op.traits().elementwise && !(nodes_.size() == 1 && node.op.name() == "Softmax");
    };
    return !symptoms.confined && any_node(is_elementary) && !any_node(is_other) ? accepted(&Arithmetic::fast_math)
                                                                                : nullptr;
  }

 private:
  static bool is_product(const Node& node) { return node.op.traits().product; }
  static bool is_sum(const Node& node) {
    const std::string_view name = node.op.name();
    return is_product(node) || name == "Reduce" || name == "Cumulative" || name == "AveragePool" ||
           name == "GlobalPool";
  }

  template <class Holds>
  bool any_node(const Holds& holds) const {
    return std::ranges::any_of(nodes_, [&](NodeId node) { return holds(scene_.graph.nodes[node]); });
  }

  bool holds_halves() const {
    const auto is_float16 = [&](const Edge& edge) {
      return edge.type.dtype == DType::Float16 || (edge.constant && edge.constant.dtype() == DType::Float16);
    };
    return conditions_.arithmetic.f16 || actual_.dtype() == DType::Float16 ||
           std::ranges::any_of(scene_.graph.edges, is_float16);
  }

  double rms_unmasked(const Tensor& errors) const { return typical_movement(errors, expected_, true); }

  /// Relative to each element, so that a mask's do not outweigh the rest.
  double distance(const Reals& a, const Reals& b) const {
    double squares = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const double share = (a[i] - b[i]) / (std::fabs(right_[i]) + (usual_size_ > 0 ? usual_size_ : 1));
      squares += std::isfinite(share) ? share * share : 0;
    }
    return std::sqrt(squares / static_cast<double>(a.size()));
  }

  Votes count_votes() const {
    Votes votes;
    for (std::size_t i = 0; i < right_.size(); ++i) {
      votes.nonzero += right_[i] != 0 ? 1 : 0;
      if (given_[i] == right_[i] || std::isnan(given_[i] - right_[i])) continue;
      votes.differing += 1;
      votes.upward += given_[i] > right_[i] ? 1 : -1;
      votes.outward += std::fabs(given_[i]) > std::fabs(right_[i]) ? 1 : -1;
    }
    return votes;
  }

  Conditions widened(bool Arithmetic::* flag) const {
    Conditions wider = conditions_;
    wider.arithmetic.*flag = true;
    return wider;
  }

  Reals emulate(const Conditions& under, const Narrowing& narrowing, int index = 0) const {
    const Value value = run_shadow(scene_, under, nodes_, {&edge_, 1}, index, narrowing)[edge_];
    if (!value.is_tensor() || value.tensor().shape() != expected_.shape()) return right_;
    return convert(value.tensor(), expected_.dtype()).to_reals();
  }

  Reals emulate(bool Arithmetic::* flag, int index) const {
    const Conditions wider = widened(flag);
    return emulate(wider, narrowing_of(wider.arithmetic, index), index);
  }

  bool is_representable(bool Arithmetic::* flag) const {
    return flag != &Arithmetic::tf32 && identical(narrowed(actual_, format_of(allowance_of(flag))), actual_);
  }

  bool has_size_of(bool Arithmetic::* flag, double least, double most = INFINITY) const {
    // Rounding to the type that a tensor has anyway does nothing, so the shadow that jitters stands in for it.
    const double usual = distance(emulate(flag, is_half(actual_.dtype()) ? 1 : 0), right_);
    return error_ > least * usual && !(error_ >= most * usual);
  }

  const Allowance* narrow_format() const {
    struct Guess {
      bool Arithmetic::* flag;
      double least;
      double most;
      bool applies;
    };
    const bool sums = any_node(is_sum);
    // Half operands are exact, so what is narrow in their sum can only be the accumulator.
    const bool operands = !sums || actual_.dtype() != DType::Float16;
    const double most = sums && nodes_.size() == 1 ? kMostOfLoneSum : kMostOfUsual;
    for (const Guess& guess : {Guess{&Arithmetic::f16, kLeastOfUsual, most, operands},
                               Guess{&Arithmetic::bf16, kLeastOfUsual, kMostOfUsual, true},
                               Guess{&Arithmetic::f16_accumulate, kLeastOfAccumulator, kMostOfUsual, sums},
                               Guess{&Arithmetic::f16, kLeastOfUsual, INFINITY, true},
                               Guess{&Arithmetic::bf16, kLeastOfUsual, INFINITY, true}}) {
      if (!guess.applies || !is_representable(guess.flag) || !has_size_of(guess.flag, guess.least, guess.most))
        continue;
      if (const Allowance* found = accepted(guess.flag)) return found;
    }
    return nullptr;
  }

  /// The size of the groups that share a scale is the runtime's own choice.
  bool matches_int8_activations() const {
    const Node& node = scene_.graph.nodes[scene_.graph.edges[edge_].producer];
    if (!has_only_weights_quantised(scene_, node)) return false;
    Values inputs = scene_.reference.get(node.inputs);
    const Tensor activations = convert(inputs[0].tensor(), DType::Float32).declared_as(inputs[0].tensor().declared());
    return std::ranges::any_of(Shape{32, 64, 128, 256, 16, activations.size()}, [&](std::int64_t group) {
      inputs[0] = in_int8_groups(activations, group);
      const auto result =
          scene_.reference.oracle.evaluate(node, inputs, {.carrier = DType::Float32, .values_only = true});
      return result && distance(result->values[0].tensor().to_reals(), given_) <= kResidual * error_;
    });
  }

  /// A kernel may flush its operands, its results or both, and only the few elements that it touches tell.
  bool matches_flushing(std::span<const Ruling> wrong) const {
    const Reals emulated = emulate(&Arithmetic::flush, 0);
    const Reals given = flushed(restored_).to_reals();
    const Reals stored = flushed(expected_).to_reals();
    double error = 0;
    double residual = 0;
    for (const Ruling& ruling : wrong) {
      const std::int64_t i = ruling.index;
      const double left = std::min(std::fabs(given[i] - emulated[i]), std::fabs(given_[i] - stored[i]));
      error = std::hypot(error, given_[i] - right_[i]);
      residual = std::hypot(residual, left);
    }
    return residual <= (is_half(actual_.dtype()) ? kResidual : kResidualOfFlush) * error;
  }

  /// By the judge that a check with this allowance would use.
  const Allowance* accepted(bool Arithmetic::* flag) const {
    if (conditions_.arithmetic.*flag) return nullptr;
    const auto passes = [&] {
      const Node& node = scene_.graph.nodes[nodes_.back()];
      if (nodes_.size() > 1)
        return WindowJudge(scene_, nodes_, {edge_}, widened(flag)).judge({actual_}, Effort::Hurried).passed();
      auto expected = scene_.reference.oracle.evaluate(node, scene_.reference.get(node.inputs), {});
      Values actual(node.outputs.size());
      actual[std::ranges::find(node.outputs, edge_) - node.outputs.begin()] = actual_;
      return expected && NodeJudge(scene_, nodes_.back(), std::move(*expected), widened(flag)).judge(actual).passed();
    };
    return passes() ? &allowance_of(flag) : nullptr;
  }

  const Scene& scene_;
  const Conditions& conditions_;
  const std::vector<NodeId>& nodes_;
  ValueId edge_;
  Tensor actual_;
  Tensor expected_;
  Tensor restored_;
  Reals right_;
  Reals given_;
  double usual_size_;
  double error_;
};

}  // namespace

const Allowance* explain_precision(const Scene& scene, const Conditions& conditions, const std::vector<NodeId>& nodes,
                                   ValueId edge, const Tensor& actual, const Symptoms& symptoms) {
  if (!is_real(actual.dtype()) || !std::ranges::binary_search(nodes, scene.graph.edges[edge].producer)) return nullptr;
  const Inquest inquest(scene, conditions, nodes, edge, actual.dense());
  const Allowance* found = inquest.by_emulation(symptoms.wrong);
  return found != nullptr || symptoms.transformed ? found : inquest.by_likeness(symptoms);
}

}  // namespace nodediff
