#include "importers/synthesis/generator.h"

#include <algorithm>

#include "engine/support/text.h"
#include "importers/synthesis/draw.h"
#include "importers/synthesis/signature.h"

namespace nodediff::synthesis {
namespace {

constexpr int kAttempts = 12;
/// A pattern is broken at one place, but at times left whole or broken at two.
constexpr double kShareLeftWhole = 0.2;
constexpr double kShareBrokenTwice = 0.2;

std::uint64_t seed_from(Dice& dice) { return dice.integer(0, std::int64_t{1} << 62); }

/// Optimisers match on versions, so all are tried; most often those that exporters write.
int any_opset(Dice& dice) {
  return static_cast<int>(dice.chance(0.6) ? dice.pick({13, 17, 18, 19, 21})
                                           : dice.integer(kOldestOpset + dice.pick({0, 4}), 25));
}

DType any_graph_dtype(Dice& dice) {
  using enum DType;
  return dice.chance(0.64) ? Float32
                           : dice.pick({Float16, Float16, Float16, Float16, Float64, Float64, Int32, Int64, Undefined});
}

}  // namespace

Names known_operators() {
  Names names;
  for (const auto& [name, recipe] : operator_recipes()) names.push_back(name);
  return names;
}

Generator::Generator(const Oracle& oracle, Names op_types, int nodes)
    : oracle_(oracle), op_types_(std::move(op_types)), is_restricted_(!op_types_.empty()), nodes_(nodes) {
  const Names known = known_operators();
  for (const std::string& op_type : op_types_) {
    if (!operator_recipes().contains(op_type))
      fail("--ops: there is no operator '{}' that can be generated{}", op_type, suggestion(op_type, known));
  }
  for (const auto& [name, recipe] : operator_recipes()) {
    if (!is_restricted_ && recipe.weight != kOnRequest) op_types_.push_back(name);
  }
  std::ranges::sort(op_types_);
  for (const auto& [name, pattern] : pattern_recipes()) patterns_.insert(patterns_.end(), pattern.weight, &pattern);
}

bool Generator::is_wanted(const std::string& op_type) const {
  return !is_restricted_ || std::ranges::binary_search(op_types_, op_type);
}

/// 0 for a pattern that needs operators which are not wanted.
std::int64_t Generator::places_in(const Recipe& pattern) {
  const auto [entry, added] = places_.try_emplace(&pattern);
  const Filter wanted = [&](const std::string& op_type, int /*opset*/, DType /*dtype*/) { return is_wanted(op_type); };
  constexpr int kEnough = 4;
  for (int attempt = 0, made = 0; added && attempt < 20 * kAttempts && made < kEnough; ++attempt) {
    Draw draw(attempt, {oracle_, wanted});
    if (!draw.try_pattern(pattern, {})) continue;
    ++made;
    entry->second = std::max(entry->second, draw.places());
  }
  return entry->second;
}

std::optional<Sketch> Generator::draw_node(std::uint64_t seed, const std::string& op_type, int opset,
                                           DType dtype) const {
  const Filter only = [&](const std::string& type, int /*opset*/, DType of) { return type != op_type || of == dtype; };
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Draw draw(mix(seed, attempt), {.oracle = oracle_, .filter = only, .opset = opset, .dtype = dtype, .lone = true});
    if (draw.try_operator(operator_recipes().at(op_type))) return draw.finish();
  }
  return std::nullopt;
}

std::optional<Sketch> Generator::draw_lone(Dice& dice, const Filter& filter) const {
  const Recipe* recipe = &operator_recipes().at(dice.pick(op_types_));
  const std::vector<int> opsets = opsets_of(recipe->name);
  const Signature* newest = opsets.empty() ? nullptr : signature_of(recipe->name, opsets.back());
  // An operator with many attributes and inputs has more to get wrong.
  if (newest == nullptr || (newest->attributes.size() + newest->inputs.size() < 4 && dice.chance(0.5)))
    return std::nullopt;
  for (int attempt = 0; attempt < kAttempts / 2; ++attempt) {
    const auto version = std::max(dice.integer(0, std::ssize(opsets) - 1), dice.integer(0, std::ssize(opsets) - 1));
    Draw draw(
        seed_from(dice),
        {.oracle = oracle_, .filter = filter, .opset = opsets[version], .lone = true, .symbolic = dice.chance(0.06)});
    if (draw.try_operator(*recipe)) return draw.finish();
  }
  return std::nullopt;
}

std::optional<Sketch> Generator::draw_several(Dice& dice, const Filter& filter, std::int64_t nodes,
                                              double pattern_share) {
  Draw draw(seed_from(dice), {oracle_, filter, any_opset(dice), any_graph_dtype(dice), false, dice.chance(0.15)});
  for (int attempt = 0; draw.node_count() < nodes && attempt < kAttempts * (nodes + 1); ++attempt) {
    if (!dice.chance(pattern_share)) {
      const Recipe& recipe = is_restricted_ ? operator_recipes().at(dice.pick(op_types_)) : any_operator(dice);
      if (recipe.weight > 0) draw.try_operator(recipe);
      continue;
    }
    const Recipe& pattern = *dice.pick(patterns_);
    const std::int64_t places = places_in(pattern);
    const std::int64_t bends = dice.chance(kShareLeftWhole) ? 0 : dice.chance(kShareBrokenTwice) ? 2 : 1;
    // The same pattern again, or those that seldom fit would seldom be seen.
    for (int again = 0; places > 0 && again < 3; ++again) {
      if (draw.try_pattern(pattern, dice.several(bends, 0, places - 1))) break;
    }
  }
  return draw.node_count() >= nodes ? std::optional(draw.finish()) : std::nullopt;
}

std::optional<Sketch> Generator::draw(std::uint64_t seed, const Filter& filter) {
  const Filter both = [&](const std::string& op_type, int opset, DType dtype) {
    return is_wanted(op_type) && filter(op_type, opset, dtype);
  };
  Dice dice(seed);
  const double kind = dice.real(0, 1);
  for (int attempt = 0; attempt < 4 * kAttempts; ++attempt) {
    std::optional<Sketch> sketch;
    if (nodes_ > 1) {
      sketch = draw_several(dice, both, nodes_, 0.15);
    } else if (nodes_ == 1 || kind < 0.5 || attempt > 2) {
      sketch = draw_lone(dice, both);
    } else {
      sketch = kind < 0.85 ? draw_several(dice, both, dice.pick({2, 2, 2, 4}), 0.9)
                           : draw_several(dice, both, dice.integer(3, 12), 0.15);
    }
    if (!sketch) continue;
    sketch->warm = dice.chance(0.05);
    return sketch;
  }
  return std::nullopt;
}

}  // namespace nodediff::synthesis
