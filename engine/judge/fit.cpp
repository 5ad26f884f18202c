#include "engine/judge/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/arithmetic/candidates.h"
#include "engine/arithmetic/emulate.h"
#include "engine/arithmetic/masks.h"
#include "engine/evaluate/chunks.h"
#include "engine/judge/alone.h"

namespace nodediff {
namespace {

using Round = FormulaRow::Round;

/// An arithmetic that is only tried gets this many times the noise that the candidate shows, since the size of its
/// errors is known only roughly. That of an accumulator is known well, and must be met before one is named.
constexpr double kRoughly = 2;
constexpr double kClosely = 0.85;
/// Errors whose cosine with an emulation's is this large share its roundings, if chance cannot explain it.
constexpr double kLeastSimilarity = 0.3;
/// An emulation that leaves less than this share of the error is what the kernel does, and leaves nothing open.
constexpr double kSettled = 0.5;
/// One that makes the errors of so many elements this much larger is not what it does.
constexpr double kRefuted = 1.05;
constexpr std::int64_t kFewestToRefute = 1024;
/// No other variant of a format can explain an error of which one variant makes less than this share.
constexpr double kFarShort = 1.0 / 16;
/// Fewer errors than this have no shape to tell rounding by.
constexpr std::int64_t kFewestForEvidence = 16;
/// No legal formula errs this many times what the plain one is allowed in a window.
constexpr double kBeyondFormulas = 256;

constexpr Allowance kFloat32{"", nullptr, "float32 arithmetic"};

/// How an emulation's change to a right result compares with a candidate's.
struct Similarity {
  /// As shares of the candidate's error: the change, and what it leaves.
  double size = 0;
  double rest = 1;
  bool correlates = false;
};

/// Compares `actual - from` with `emulated - right`, once a gain is taken off both.
Similarity similarity_of(const Tensor& right, const Tensor& emulated, const Tensor& from, const Tensor& actual) {
  if (emulated.shape() != right.shape() || from.shape() != right.shape()) return {};
  const double usual = typical_unmasked(right);
  enum Part : std::size_t { kValue, kChange, kError };
  std::array<std::array<double, 3>, 3> products{};
  const auto add = [&](std::int64_t /*index*/, double value, double changed, double base, double given) {
    // Relative to each element, so that a mask's do not outweigh the rest.
    const double unit = std::fabs(value) + (usual > 0 ? usual : 1);
    const std::array parts{value / unit, (changed - value) / unit, (given - base) / unit};
    if (!std::isfinite(parts[kChange] + parts[kError])) return;
#pragma GCC unroll 9
    for (std::size_t k = 0; k < 9; ++k) products[k / 3][k % 3] += parts[k / 3] * parts[k % 3];
  };
  for_elements(add, right.dense(), emulated.dense(), from.dense(), actual.dense());
  const double errors = products[kError][kError];
  if (!(errors > 0 && products[kChange][kChange] > 0)) return {};
  const auto without_gain = [&](Part a, Part b) {
    return products[a][b] -
           (right.size() > 2 ? products[a][kValue] * products[b][kValue] / products[kValue][kValue] : 0);
  };
  const double chance = std::min(0.95, 4 / std::sqrt(static_cast<double>(right.size())));
  return {std::sqrt(products[kChange][kChange] / errors),
          std::sqrt(std::max(0.0, errors - 2 * products[kChange][kError] + products[kChange][kChange]) / errors),
          without_gain(kChange, kError) > std::max(kLeastSimilarity, chance) *
                                              std::sqrt(without_gain(kChange, kChange) * without_gain(kError, kError))};
}

/// Whether relative errors change from one element to the next, as those of an approximate function do.
bool is_irregular(const Tensor& right, const Tensor& actual) {
  std::int64_t changing = 0;
  double last = 0;
  for (std::int64_t i = 0; i < right.size(); ++i) {
    const double error = real_at(actual, i) / real_at(right, i) - 1;
    changing += std::fabs(error - last) > std::fabs(error) / 8 ? 1 : 0;
    last = error;
  }
  return 4 * changing > right.size();
}

bool is_about_numbers(const Judgement& judgement) {
  return judgement.comparison.fault == FindingKind::Values || judgement.comparison.fault == FindingKind::NonFinite;
}

}  // namespace

/// One search for an arithmetic that fits one answer.
class Fitter::Search {
 public:
  /// With symptoms it is a diagnosis, and takes an approximation that is not permitted only on evidence.
  Search(Fitter& fit, const Arithmetic& permitted, Values actual, Effort effort, const Symptoms* symptoms = nullptr)
      : fit_(fit), conditions_(fit.conditions_), actual_(std::move(actual)), effort_(effort), symptoms_(symptoms) {
    conditions_.arithmetic = permitted;
    best_ = conditions_.fitted;
    if (conditions_.recorded && !fit.alone_) best_ = changed(best_, with_unrounded_inputs(conditions_));
  }

  /// The judgement that passed, or else that under the best exact arithmetic.
  Judgement judgement;

  bool fits_exactly() {
    judgement = attempt(best_, INFINITY);
    if (judgement.passed() || !is_open()) return judgement.passed();
    const Arithmetics before = best_;
    for (const std::vector<Adjustment>& group : exact_changes(conditions_)) {
      if (choose_from(group)) return true;
    }
    return best_ != before && (judgement = attempt(best_, tolerance_of_best())).passed();
  }

  enum class Using { Approximations, Anything };

  bool fits_inexactly(Using which = Using::Anything) {
    if (!is_open()) return false;
    std::vector<Adjustment> changes = inexact_changes(conditions_);
    if (which == Using::Approximations && fit_.alone_)
      std::erase_if(changes,
                    [](const Adjustment& change) { return change.allowance == nullptr || change.formula == nullptr; });
    const auto is_new = [&](const Adjustment& change) { return !is_permitted(change) && is_evident(change); };
    // What was permitted has been tried.
    if (symptoms_ != nullptr && !changed_exactly_ && std::ranges::none_of(changes, is_new)) return false;
    std::erase_if(changes, [&](const Adjustment& change) { return !is_permitted(change) && !is_new(change); });
    return fit_.alone_ ? fits_any_of(changes) : fits_in_rounds(changes);
  }

  /// The largest gain that a lone node's passing results could have had, under any arithmetic that it would be tried
  /// in.
  std::optional<double> resolution() {
    const Resolution own = resolution_under(best_);
    std::optional<double> coarsest = own.resolution;
    for (const Adjustment& change : own.resolution ? inexact_changes(conditions_) : std::vector<Adjustment>()) {
      const bool biased = change.formula != nullptr && change.formula->kind == FormulaRow::Kind::Biased;
      const Arithmetics other = changed(best_, change);
      if ((biased || !own.by_slope) && other != best_ && !is_excluded(change))
        coarsest = std::max(coarsest, resolution_under(other).resolution);
    }
    return coarsest;
  }

 private:
  Arithmetics changed(Arithmetics arithmetics, const Adjustment& change) const {
    for (const NodeId node : fit_.nodes_) {
      Site site = fit_.site_of(arithmetics, node);
      change.apply(site);
      if (site.arithmetic != arithmetic_of(arithmetics, node)) arithmetics[node] = site.arithmetic;
    }
    return arithmetics;
  }

  bool is_permitted(const Adjustment& change) const {
    return change.allowance == nullptr || fit_.conditions_.arithmetic.*change.allowance;
  }

  /// Whether another arithmetic could make a difference.
  bool is_open() const {
    const Node& last = context_.graph.nodes[fit_.nodes_.back()];
    return is_about_numbers(judgement) && !(fit_.alone_ && context_.settings.tolerances.of(last));
  }

  /// An exact emulation that matches leaves no room for unknown roundings.
  bool is_excluded(const Adjustment& change) const { return change.format != Format::None && fit_.alone_ && settled_; }

  /// Roundings inside a window that none of its nodes has shown alone are only tried, so their noise must be there.
  double tolerance_of_best() const {
    const auto is_tried = [&](const auto& entry) {
      return entry.second.rounds_result && !conditions_.of(entry.first).rounds_result;
    };
    return !fit_.alone_ && std::ranges::any_of(best_, is_tried) ? kRoughly : INFINITY;
  }

  std::size_t wrong_output() const { return std::ranges::find(fit_.edges_, judgement.edge) - fit_.edges_.begin(); }

  Values without_substitutes(const Arithmetics& arithmetics) const {
    Values values = actual_;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const NodeId maker = values[i].is_tensor() ? context_.graph.edges[fit_.edges_[i]].producer : kAbsent;
      const NodeArithmetic arithmetic = arithmetic_of(arithmetics, maker);
      if (maker == kAbsent || (!conditions_.arithmetic.f16 && !arithmetic.has(Formula::FlushedResults))) continue;
      if (const Value right = emulated(arithmetics, i, arithmetic.has(Formula::FlushedResults)); right.is_tensor())
        values[i] =
            nodediff::without_substitutes(right.tensor(), values[i].tensor(), conditions_.arithmetic, arithmetic);
    }
    return values;
  }

  Judgement attempt(const Arithmetics& arithmetics, double tolerance) const {
    // A later arithmetic is tried in haste, since one that fits does so soon.
    const Effort effort = arithmetics != best_ && effort_ == Effort::Full ? Effort::Hurried : effort_;
    Values values = without_substitutes(arithmetics);
    // An output that has passed need not show the noise of an arithmetic that only others need.
    for (std::size_t i = 0; i < values.size() && tolerance < INFINITY && !judgement.open.empty(); ++i) {
      if (std::ranges::count(judgement.open, i) == 0) values[i] = {};
    }
    return fit_.attempt(arithmetics, values, effort, tolerance);
  }

  bool accept(const Arithmetics& arithmetics, double tolerance) {
    Judgement tried = attempt(arithmetics, tolerance);
    if (!tried.passed()) return false;
    judgement = std::move(tried);
    best_ = arithmetics;
    return true;
  }

  /// An output with every rounding of these arithmetics, or else the reference's.
  Value emulated(const Arithmetics& arithmetics, std::size_t output, bool exactly = true) const {
    const ValueId edge = fit_.edges_[output];
    if (!exactly || arithmetics.empty()) return context_.reference.get(edge);
    if (!fit_.takes_shadows(arithmetics)) {
      const Result<Expected> expected = fit_.evaluate(fit_.site_of(arithmetics, fit_.nodes_[0]), actual_);
      return expected ? expected->values[output] : Value();
    }
    Conditions conditions = conditions_;
    conditions.fitted = arithmetics;
    return run_shadow(context_, conditions, fit_.nodes_, {&edge, 1}, {ShadowOptions::Kind::Rounded})[edge];
  }

  /// Roundings that a kernel does not make would add noise to what is left, and so hide a bias. Those of values from
  /// outside the window are determined, so it shows whether the candidate makes them.
  bool is_refuted(const Arithmetics& other) const {
    const std::size_t output = wrong_output();
    if (!judgement.comparison.departure || other == best_ || actual_[output].tensor().size() < kFewestToRefute)
      return false;
    const auto is_unknown = [&](ValueId edge) {
      return !context_.structure.is_fixed(edge) && context_.structure.is_made_by(fit_.nodes_, edge);
    };
    for (const auto& [node, arithmetic] : other) {
      if (arithmetic != arithmetic_of(best_, node) &&
          (is_sampled(arithmetic) || std::ranges::any_of(context_.graph.nodes[node].inputs, is_unknown)))
        return false;
    }
    const Value without = emulated(best_, output);
    const Value with = emulated(other, output);
    return without.is_tensor() && with.is_tensor() &&
           similarity_of(without.tensor(), with.tensor(), without.tensor(), actual_[output].tensor()).rest > kRefuted;
  }

  /// Makes the change of the group that comes nearest to the candidate, if any is like it. Gives whether one passed.
  bool choose_from(const std::vector<Adjustment>& group) {
    const std::size_t output = wrong_output();
    if (!is_real_tensor(actual_[output])) return false;
    const Tensor given = actual_[output].tensor();
    std::vector<Arithmetics> tried{best_};
    std::optional<Arithmetics> chosen;
    Value right;
    Tensor nearest;
    double least = INFINITY;
    Format hopeless = Format::None;
    for (const Adjustment& change : group) {
      const Arithmetics other = changed(best_, change);
      if (std::ranges::count(tried, other) > 0 || (change.format != Format::None && change.format == hopeless))
        continue;
      if (!fit_.alone_ && change.allowance == nullptr) continue;
      const bool shows_grid = fit_.alone_ && change.rounds_results;
      if (shows_grid && !is_representable(given.dense(), change.format)) continue;
      tried.push_back(other);
      const bool sampled = fit_.takes_shadows(other);
      const bool was_settled = std::exchange(settled_, settled_ || change.format != Format::None);
      if (!sampled && !is_refuted(other) && accept(other, INFINITY)) return true;
      settled_ = was_settled;
      if (!right) right = emulated(best_, output);
      const Value value = emulated(other, output);
      if (!right.is_tensor() || !value.is_tensor()) continue;
      const Similarity similarity = similarity_of(right.tensor(), value.tensor(), right.tensor(), given);
      // Truncating mostly shrinks, as many a fault does. If what it leaves is like rounding to nearest, it is not
      // there.
      if (change.truncates && (similarity.rest > kSettled ||
                               (nearest && similarity_of(right.tensor(), nearest, value.tensor(), given).correlates)))
        continue;
      // Shadows flush or not at random, which would excuse any error like it. So it is named only if little is left.
      if (sampled && change.allowance == &Arithmetic::flush && !is_permitted(change) && similarity.rest > kFarShort)
        continue;
      if (!nearest) nearest = value.tensor();
      if (similarity.size > 0 && similarity.size < kFarShort && &change == &group.front()) hopeless = change.format;
      if (!((similarity.correlates && similarity.rest < std::numbers::sqrt2) || shows_grid) || similarity.rest >= least)
        continue;
      least = similarity.rest;
      chosen = other;
      changed_exactly_ = changed_exactly_ || !is_permitted(change);
      settled_ = least < kSettled || (settled_ && change.format == Format::None);
      if (sampled && least < kFarShort) break;
    }
    if (chosen) best_ = std::move(*chosen);
    return false;
  }

  /// Whether several nodes compute the edge, and the formula applies to the last of them but for moves and casts.
  bool applies_last(const FormulaRow& formula, ValueId edge) const {
    const Structure& structure = context_.structure;
    const auto varies = [&](NodeId id) { return structure.role(id) == Structure::Role::Varying; };
    if (!structure.is_made_by(fit_.nodes_, edge) || std::ranges::count_if(fit_.nodes_, varies) < 2) return false;
    const Node& node = *structure.producer(edge);
    if (node.op.traits().moves || node.op.traits().cast) return applies_last(formula, node.inputs[0]);
    return formula.applies(fit_.site_of(best_, context_.graph.edges[edge].producer));
  }

  /// Too many faults would pass for an approximation whose errors are only bounded.
  bool is_evident(const Adjustment& change) const {
    const Value& actual = actual_[wrong_output()];
    if (!is_real_tensor(actual) || changed(best_, change) == best_) return false;
    const Tensor given = actual.tensor().dense();
    const Format declared = format_of(given.dtype());
    const auto discretises = [&](NodeId node) { return context_.is_discretiser(node); };
    // A discretiser's results lie on a grid of their own, which would pass for that of a narrow format.
    if (change.formula == nullptr)
      return given.size() >= kFewestForEvidence &&
             (changed_exactly_ ||
              (change.format > declared && change.rounds_results && !symptoms_->confined &&
               is_representable(given, change.format) && std::ranges::none_of(fit_.nodes_, discretises)));
    const auto is_pointwise = [&](NodeId id) {
      const Node& node = context_.graph.nodes[id];
      return node.op.traits().elementwise || (fit_.alone_ && node.inputs.size() == 1);
    };
    switch (change.formula->formula) {
      case Formula::NarrowOperations:
        return !fit_.takes_shadows(best_) || declared < Format::Float16 || given.size() < kFewestForEvidence;
      case Formula::HalfAccumulator:
        // Among other roundings, bfloat16's would hide too much, unless the sum comes last. A row's sum is seen through
        // its factor.
        if (!conditions_.unseen && is_half(given.dtype()) && applies_last(*change.formula, judgement.edge)) return true;
        if (fit_.takes_shadows(best_)) return fit_.alone_ && declared == Format::Float16;
        return (is_representable(given, std::max(declared, Format::Float16)) ||
                has_row_factors(context_.graph.nodes[fit_.nodes_[0]]));
      case Formula::FastMath:
        return !symptoms_->transformed && !symptoms_->confined && declared <= Format::Float32 &&
               std::ranges::all_of(fit_.nodes_, is_pointwise) &&
               is_irregular(judgement.judge->expected().tensor(), given);
      default:
        return !symptoms_->transformed && !symptoms_->confined;
    }
  }

  /// Each is tried alone, and then with those before it that do not exclude it.
  bool fits_any_of(const std::vector<Adjustment>& changes) {
    Arithmetics together = best_;
    for (const Adjustment& change : changes) {
      const Arithmetics other = changed(best_, change);
      if (other == best_ || is_excluded(change)) continue;
      const bool named = !is_permitted(change) && change.allowance == &Arithmetic::f16_accumulate;
      const double tolerance =
          named && !fit_.takes_shadows(best_) && fit_.evaluated_.front().second.budgets[0].terms ? kClosely : kRoughly;
      if (accept(other, change.allowance != nullptr || change.formula != nullptr ? tolerance : INFINITY)) return true;
      // Two ways to add up a whole product exclude each other.
      if (change.formula != nullptr && change.formula->kind != FormulaRow::Kind::Biased) continue;
      const Arithmetics all = changed(together, change);
      if (all != other && is_permitted(change) && accept(all, tolerance)) return true;
      together = all;
    }
    return false;
  }

  /// A window cannot try each formula at each node, so it takes all of a round at once.
  bool fits_in_rounds(std::vector<Adjustment> changes) {
    for (const std::vector<Adjustment>& group : exact_changes(conditions_)) {
      if (!group.empty() && group.front().formula != nullptr && group.front().allowance == nullptr &&
          !is_refuted(changed(best_, group.front())))
        changes.insert(changes.begin(), group.front());
    }
    const std::vector<NodeId> suspects = context_.structure.ancestors(fit_.nodes_, {&judgement.edge, 1});
    // The least error can flip a choice, so there the score says nothing of its size.
    const bool far_out = !judgement.after_choice && judgement.comparison.score > kBeyondFormulas;
    Arithmetics wider = best_;
    for (const Round round : {Round::First, Round::Unseen, Round::Second, Round::Allowed, Round::Last}) {
      if ((round == Round::Unseen && !conditions_.unseen) ||
          (far_out && (round == Round::First || round == Round::Second)))
        continue;
      const Adjustment* first = nullptr;
      for (const Adjustment& change : changes) {
        if ((change.formula != nullptr ? change.formula->round : Round::Last) != round) continue;
        const Arithmetics before = std::exchange(wider, changed(wider, change));
        const auto differs = [&](NodeId id) { return arithmetic_of(before, id) != arithmetic_of(wider, id); };
        if (std::ranges::any_of(suspects, differs)) first = &change;
      }
      const Arithmetics known = best_;
      if (first == nullptr || !accept(wider, round == Round::Last ? kRoughly : tolerance_of_best())) continue;
      judgement.arithmetic = names_in(changed(known, *first));
      if (first->formula != nullptr && first->formula->note)
        judgement.benign_reason = judgement.note = remark(*first->formula->note);
      return true;
    }
    return false;
  }

  std::vector<std::string> names_in(const Arithmetics& arithmetics) const {
    std::vector<std::string> names;
    for (const auto& [node, arithmetic] : arithmetics)
      std::ranges::copy(names_of(fit_.site_of(arithmetics, node)), std::back_inserter(names));
    return names;
  }

  Resolution resolution_under(const Arithmetics& arithmetics) const {
    if (fit_.takes_shadows(arithmetics)) return {fit_.shadows_of(arithmetics).resolution(actual_)};
    const Site site = fit_.site_of(arithmetics, fit_.nodes_[0]);
    const Result<Expected> expected = fit_.evaluate(site, actual_);
    return expected ? resolution_of(site, *expected, actual_) : Resolution();
  }

  friend class Fitter;

  Fitter& fit_;
  const Context& context_ = fit_.context_;
  Conditions conditions_;
  Values actual_;
  Effort effort_;
  const Symptoms* symptoms_;
  Arithmetics best_;
  /// The candidate shares the roundings of an exact change that is not permitted.
  bool changed_exactly_ = false;
  bool settled_ = false;
};

Fitter::Fitter(const Context& context, std::vector<NodeId> nodes, std::vector<ValueId> outputs, Conditions conditions)
    : context_(context), nodes_(std::move(nodes)), edges_(std::move(outputs)), conditions_(std::move(conditions)) {}

Fitter::Fitter(const Context& context, NodeId node, Expected expected, Conditions conditions)
    : Fitter(context, {node}, context.graph.nodes[node].outputs, std::move(conditions)) {
  alone_ = true;
  conditions_.fitted.clear();
  evaluated_.emplace_back(NodeArithmetic(), std::move(expected));
}

Site Fitter::site_of(const Arithmetics& arithmetics, NodeId node) const {
  return {context_, nodes_, node, arithmetic_of(arithmetics, node)};
}

bool Fitter::takes_shadows(const Arithmetics& arithmetics) const {
  return !alone_ || std::ranges::any_of(evaluated_.front().second.budgets, &Budget::composite) ||
         is_sampled(arithmetic_of(arithmetics, nodes_[0]));
}

Result<Expected> Fitter::evaluate(const Site& site, const Values& actual) {
  const NodeArithmetic part = evaluated_part(site.arithmetic);
  const auto known = std::ranges::find(evaluated_, part, &std::pair<NodeArithmetic, Expected>::first);
  if (known != evaluated_.end()) return known->second;
  const bool fits = actual[0].is_tensor() && !compare_form(evaluated_.front().second.values[0], actual[0]).fault;
  Result<Expected> expected = emulate_alone(site, fits ? actual[0].tensor().dense() : Tensor());
  // One that was fitted to this answer serves no other.
  if (expected && expected->budgets[0].fitted == 0) evaluated_.emplace_back(part, *expected);
  return expected;
}

ShadowJudge& Fitter::shadows_of(const Arithmetics& arithmetics) {
  const auto known =
      std::ranges::find(shadows_, arithmetics, [](const ShadowJudge& judge) { return judge.conditions().fitted; });
  if (known != shadows_.end()) return *known;
  Conditions conditions = conditions_;
  conditions.fitted = arithmetics;
  return shadows_.emplace_back(context_, nodes_, edges_, std::move(conditions));
}

Judgement Fitter::attempt(const Arithmetics& arithmetics, const Values& actual, Effort effort, double tolerance) {
  if (!alone_) return shadows_of(arithmetics).judge(actual, effort, tolerance);
  const bool sampled = takes_shadows(arithmetics);
  const Site site = site_of(sampled ? Arithmetics() : arithmetics, nodes_[0]);
  const Result<Expected> expected = evaluate(site, actual);
  if (!expected) throw Unsupported(expected.failure().message);
  Values left = actual;
  Judgement judgement = judge_alone(site, *expected, left, conditions_.printed, tolerance);
  if (!sampled || !is_about_numbers(judgement) || context_.settings.tolerances.of(site.node())) return judgement;
  const bool beyond_shadows = judgement.beyond_shadows;
  judgement = shadows_of(arithmetics).judge(left, effort, tolerance);
  judgement.beyond_shadows = beyond_shadows || judgement.unsettled_shape;
  if (judgement.unsettled_shape) judgement.benign_reason = remark(Code::UnsettledShape);
  return judgement;
}

Judgement Fitter::judge(const Values& actual, Effort effort) {
  const std::scoped_lock lock(mutex_);
  Search search(*this, conditions_.arithmetic, actual, alone_ ? Effort::Full : effort);
  const bool passed = search.fits_exactly() || search.fits_inexactly();
  Judgement& judgement = search.judgement;
  judgement.alone = alone_;
  if (passed && judgement.arithmetic.empty()) judgement.arithmetic = search.names_in(search.best_);
  if (!passed || !alone_) return std::move(judgement);

  const Site site = site_of(search.best_, nodes_[0]);
  if (!context_.structure.is_random(site.id)) judgement.resolution = search.resolution();
  for (const FormulaRow& row : formulas()) {
    if (row.note && site.arithmetic.has(row.formula)) judgement.benign_reason = remark(*row.note);
  }
  judgement.fitted = site.arithmetic;
  judgement.fitted.gain = judgement.comparison.gain;
  // A kernel that is right to a unit in the last place, and not to half of one, makes more noise than its store.
  constexpr double kShareNearTies = 0.125;
  if (site.arithmetic.formulas.none() && !takes_shadows(search.best_) &&
      judgement.comparison.differing > kShareNearTies)
    judgement.fitted.excess = std::sqrt(2 * judgement.comparison.differing) * roundoff_of(site.result_format());
  return std::move(judgement);
}

const Allowance* Fitter::diagnose(const Judgement& failed, const Symptoms& symptoms) {
  const std::scoped_lock lock(mutex_);
  const auto output = std::ranges::find(edges_, failed.edge) - edges_.begin();
  if (output == std::ssize(edges_) || !is_real_tensor(failed.given)) return nullptr;
  Values actual(edges_.size());
  actual[output] = failed.given;
  std::vector<std::pair<const Allowance*, Search>> searches;
  searches.reserve(std::size(kAllowances));
  for (const Allowance& allowance : kAllowances) {
    if (conditions_.arithmetic.*allowance.flag) continue;
    Search search(*this, conditions_.arithmetic | allowance.arithmetic(), actual, Effort::Explaining, &symptoms);
    if (search.fits_exactly()) return &allowance;
    searches.emplace_back(&allowance, std::move(search));
  }
  // An approximation that explains the errors alone is likelier than unknown roundings, or than one that
  // needs a legal formula too.
  for (const Search::Using which : {Search::Using::Approximations, Search::Using::Anything}) {
    for (auto& [allowance, search] : searches) {
      if (search.fits_inexactly(which)) return allowance;
    }
    if (!alone_) break;
  }
  // Nothing allows this, since a model that asks for float64 means it.
  if (!alone_ || failed.given.dtype() != DType::Float64 || failed.comparison.max_rel < 0x1p-30) return nullptr;
  const Judge& strict = *failed.judge;
  const PerElement as_float32 = [&](std::int64_t i) {
    return 0x1p29 * strict.budget_at(i) + spacing_of(Format::Float32, real_at(strict.expected().tensor(), i));
  };
  return !symptoms.transformed &&
                 Judge(strict.expected(), {.reach = {.bias = as_float32}}).compare(failed.given).passed()
             ? &kFloat32
             : nullptr;
}

}  // namespace nodediff
