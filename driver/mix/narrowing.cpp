#include <algorithm>
#include <numeric>

#include "driver/mix/mixture.h"
#include "driver/mix/statistics.h"
#include "driver/mix/survey.h"
#include "engine/attribution/apportion.h"
#include "engine/diagnose/agreement.h"
#include "engine/ir/ops/elementwise.h"
#include "engine/support/text.h"

namespace nodediff::mix_precision {
namespace {

/// Raising masks must cost less than this noise, which is 100 dB.
constexpr double kHarmlessNoise = 1e-10;
/// A precise node needs Casts, which its work does not show.
constexpr double kOverhead = 0.25;

bool is_periodic(const Node& node) {
  using enum op::Unary::Kind;
  const auto* unary = node.op.get_if<op::Unary>();
  return unary != nullptr && (unary->kind == Sin || unary->kind == Cos || unary->kind == Tan);
}

/// Whether rounding this operand can move the result by far more than a rounding: an angle, an index or a setting.
bool needs_exactly(const Node& node, std::size_t operand) {
  const OpTraits& traits = node.op.traits();
  if (is_periodic(node) || traits.discretises || traits.decider || (traits.cast && !is_real(*traits.cast))) return true;
  return node.op_type == "Range" || (operand > 0 && !traits.elementwise && !traits.moves && !traits.product);
}

/// The nodes that compute such operands from positions and sizes. Samples cannot vouch for them: a half type holds the
/// positions of a short text exactly, and not those of a long one.
std::vector<bool> position_arithmetic(const Graph& graph, const std::vector<DType>& types) {
  std::vector<bool> counted(graph.edges.size());
  std::vector<bool> fixed(graph.edges.size());
  for (const Node& node : graph.nodes) {
    const bool converts = node.op.traits().cast.has_value();
    bool any = node.op_type == "Range";
    bool all = true;
    for (const ValueId input : node.inputs) {
      if (input == kAbsent) continue;
      any = any || counted[input] || (converts && (types[input] == DType::Int64 || types[input] == DType::Int32));
      all = all && (counted[input] || fixed[input] || graph.edges[input].constant || !is_real(types[input]));
    }
    // A table that is read at the inputs' indices, such as an embedding, gives values and no positions.
    const bool looks_up = node.op_type == "Gather" && graph.edges[node.inputs[0]].constant;
    for (const ValueId output : node.outputs) {
      if (output == kAbsent || !is_real(types[output]) || is_periodic(node)) continue;
      counted[output] = any && all;
      fixed[output] = !any && all && !looks_up;
    }
  }
  std::vector<bool> needed(graph.edges.size());
  std::vector<bool> nodes(graph.nodes.size());
  for (NodeId id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const bool feeds = std::ranges::any_of(node.outputs, [&](ValueId edge) { return edge != kAbsent && needed[edge]; });
    nodes[id] = feeds;
    for (std::size_t i = 0; i < node.inputs.size() && !node.op.traits().reads_shape; ++i) {
      const ValueId input = node.inputs[i];
      if (input == kAbsent || !((counted[input] && needs_exactly(node, i)) || (feeds && is_real(types[input]))))
        continue;
      needed[input] = true;
      nodes[id] = true;
    }
  }
  return nodes;
}

class Narrowing final : public Mixture {
 public:
  Narrowing(const Graph& graph, std::span<const Known> samples, NarrowingRules rules, NoiseOfModel noise)
      : half_(rules.half),
        headroom_(rules.headroom),
        pins_(std::move(rules.pins)),
        survey_(half_),
        noise_(std::move(noise)) {
    for (const Known& sample : samples) {
      survey_.run(graph, sample.inputs);
      sample.release();
    }
    narrower_.emplace(graph, survey_.types, half_);
    overhead = kOverhead;
    inputs.resize(graph.inputs.size());
    outputs.resize(graph.outputs.size());
    std::iota(inputs.begin(), inputs.end(), 0);
    std::iota(outputs.begin(), outputs.end(), 0);
    for (const auto& [node, work] : survey_.work) total_work_ += work;
    total_work_ = std::max(total_work_, 1.0);
    collect(graph);
    if (unreached_ > 0)
      warnings.push_back(text("{} in branches that no sample took stay in float32", counted(unreached_, "node")));
  }

  std::shared_ptr<const Graph> model(const Items& precise) override {
    return narrower_->narrowed(narrowed(precise), raises_masks_);
  }

  Kept kept(const Items& precise) const override {
    const std::unordered_set<const Node*> narrow = narrowed(precise);
    Kept kept;
    for (const Member& member : members_) {
      if (narrow.contains(member.node) || member.vanishes) continue;
      kept.nodes.push_back(member.node->name);
      kept.work += survey_.work.at(member.node) / total_work_;
    }
    return kept;
  }

  std::optional<Headroom> headroom(const Items& precise) const override {
    if (half_ != DType::Float16) return std::nullopt;
    const std::unordered_set<const Node*> narrow = narrowed(precise);
    std::optional<Headroom> least;
    for (const Member& member : members_) {
      if (!narrow.contains(member.node) || member.vanishes) continue;
      for (const auto* edges : {&member.node->inputs, &member.node->outputs}) {
        for (const ValueId edge : *edges) {
          const Survey::Range* range = range_of(*member.graph, edge);
          if (range == nullptr || range->largest == 0 || member.graph->edges[edge].constant) continue;
          const double factor = -lowest_of(half_) / range->largest;
          if (!least || factor < least->factor) least = Headroom{member.graph->edges[edge].name, factor};
        }
      }
    }
    return least;
  }

  void settle() override {
    const bool has_masks = std::ranges::any_of(survey_.ranges, [](const auto& seen) { return seen.second.holds_mask; });
    raises_masks_ = has_masks && noise_(*narrower_->narrowed({}, true)) < kHarmlessNoise;
    if (raises_masks_) notes.push_back(text("masks add {:g}, which {} can hold", mask_value(half_), name_of(half_)));
    for (Member& member : members_) {
      member.overflows = overflows(member);
      if (member.part == kAbsent) continue;
      StretchLoss& part = parts[member.part];
      part.overflow = member.overflows;
      part.keep_precise = member.overflows || !member.rule.empty();
      part.cause = member.overflows ? "overflow" : part.keep_precise ? member.rule : "rounding";
      if (member.overflows) part.effect = kNoAgreement;
    }
  }

  void rank(int passes) override {
    Items free;
    std::vector<double> guesses;
    for (std::int32_t i = 0; i < std::ssize(parts); ++i) {
      if (parts[i].keep_precise) continue;
      free.push_back(i);
      guesses.push_back(noise_of(parts[i].sqnr));
    }
    const auto alone = [&](const Items& group) {
      Items precise(parts.size());
      std::iota(precise.begin(), precise.end(), 0);
      for (const std::int32_t member : group) precise[free[member]] = kAbsent;
      std::erase(precise, kAbsent);
      return noise_(*model(precise));
    };
    const std::vector<double> noises = apportion(guesses, alone, passes);
    for (std::size_t i = 0; i < free.size(); ++i) parts[free[i]].effect = decibels_of_noise(noises[i]);
  }

 private:
  /// A node that was seen to read or give float32.
  struct Member {
    const Graph* graph;
    const Node* node;
    bool can_narrow;
    /// It only moves or converts, so it follows its neighbours.
    bool follows;
    /// It leaves no trace in the model, or none in float32.
    bool vanishes;
    /// The rule that keeps it in float32 whatever the samples show, if there is one.
    std::string_view rule;
    bool overflows = false;
    std::int32_t part = kAbsent;
  };

  const Survey::Range* range_of(const Graph& graph, ValueId edge) const {
    const auto found = edge != kAbsent ? survey_.ranges.find(&graph.edges[edge]) : survey_.ranges.end();
    return found != survey_.ranges.end() ? &found->second : nullptr;
  }

  void collect(const Graph& graph) {
    const auto seen = survey_.types.find(&graph);
    if (seen == survey_.types.end()) {
      unreached_ += std::ssize(graph.nodes);
      return;
    }
    const std::vector<bool> counts = position_arithmetic(graph, seen->second);
    // bfloat16 has the range of float32.
    const std::vector<bool> statistics =
        half_ == DType::Float16 ? normalisation_statistics(graph) : std::vector<bool>(graph.nodes.size());
    const auto rule_for = [&](NodeId id) -> std::string_view {
      if (pins_.contains(&graph.nodes[id])) return "request";
      if (counts[id]) return "positions";
      return statistics[id] ? "normalisation" : "";
    };
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      const Node& node = graph.nodes[id];
      for (const auto& body : node.bodies) collect(*body);
      const auto is_single = [&](ValueId edge) { return range_of(graph, edge) != nullptr; };
      if (!survey_.work.contains(&node) || !node.bodies.empty() ||
          (std::ranges::none_of(node.inputs, is_single) && std::ranges::none_of(node.outputs, is_single)))
        continue;
      const OpTraits& traits = node.op.traits();
      const bool looks_up = node.op_type == "Gather" && graph.edges[node.inputs[0]].constant;
      const bool follows =
          (traits.moves && !looks_up) || traits.cast || traits.reads_shape || node.op_type == "ConstantOfShape";
      const bool vanishes = traits.cast || traits.reads_shape || node.op_type == "Identity";
      Member member{&graph, &node, narrower_->can_narrow(graph, id), follows, vanishes, rule_for(id)};
      if (member.can_narrow && !follows) add_part(member);
      members_.push_back(member);
    }
  }

  void add_part(Member& member) {
    const Node& node = *member.node;
    double noise = 0;
    for (const auto* edges : {&node.inputs, &node.outputs}) {
      for (const ValueId edge : *edges) {
        if (const Survey::Range* range = range_of(*member.graph, edge)) noise += range->noise;
      }
    }
    member.part = static_cast<std::int32_t>(parts.size());
    const ValueId output = *std::ranges::find_if(node.outputs, [](ValueId edge) { return edge != kAbsent; });
    parts.push_back({.nodes = {node.name},
                     .tensor = member.graph->edges[output].name,
                     .sqnr = decibels_of_noise(noise),
                     .work = survey_.work.at(&node) / total_work_});
  }

  bool overflows(const Member& member) const {
    const auto is_too_large = [&](ValueId edge) {
      const Survey::Range* range = range_of(*member.graph, edge);
      if (range == nullptr) return false;
      const double room = member.graph->edges[edge].constant ? 1 : headroom_;
      return range->largest * room > -lowest_of(half_) || (range->holds_mask && !raises_masks_);
    };
    return std::ranges::any_of(member.node->inputs, is_too_large) ||
           std::ranges::any_of(member.node->outputs, is_too_large);
  }

  /// A node that follows stays in float32 only between precise ones, where narrowing it would add two Casts and a loss.
  std::unordered_set<const Node*> narrowed(const Items& precise) const {
    std::vector<bool> is_precise(parts.size());
    for (const std::int32_t part : precise) is_precise[part] = true;
    std::unordered_set<const Node*> narrow;
    const auto is_narrow = [&](const Member& member, NodeId id) {
      return id != kAbsent && narrow.contains(&member.graph->nodes[id]);
    };
    const auto is_free = [](const Member& member) {
      return member.follows && member.can_narrow && !member.overflows && member.rule.empty();
    };
    for (const Member& member : members_) {
      const auto is_half = [&](ValueId edge) {
        return range_of(*member.graph, edge) != nullptr && is_narrow(member, member.graph->edges[edge].producer);
      };
      const bool narrows = member.part != kAbsent
                               ? !is_precise[member.part]
                               : is_free(member) && std::ranges::any_of(member.node->inputs, is_half);
      if (narrows) narrow.insert(member.node);
    }
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      const auto is_wanted_precise = [&](ValueId edge) {
        if (range_of(*member->graph, edge) == nullptr) return false;
        return std::ranges::count(member->graph->outputs, edge) > 0 ||
               std::ranges::any_of(member->graph->edges[edge].readers, [&](NodeId reader) {
                 return !is_narrow(*member, reader) && !member->graph->nodes[reader].op.traits().reads_shape;
               });
      };
      if (is_free(*member) && std::ranges::none_of(member->node->outputs, is_wanted_precise))
        narrow.insert(member->node);
    }
    return narrow;
  }

  DType half_;
  double headroom_;
  Pins pins_;
  Survey survey_;
  NoiseOfModel noise_;
  std::optional<Narrower> narrower_;
  std::vector<Member> members_;
  double total_work_ = 0;
  std::int64_t unreached_ = 0;
  bool raises_masks_ = false;
};

}  // namespace

std::unique_ptr<Mixture> narrowing(const Graph& graph, std::span<const Known> samples, NarrowingRules rules,
                                   NoiseOfModel noise) {
  return std::make_unique<Narrowing>(graph, samples, std::move(rules), std::move(noise));
}

}  // namespace nodediff::mix_precision
