#include "engine/trial/question.h"

#include <algorithm>

#include "engine/diagnose/describe.h"
#include "engine/ir/elements.h"
#include "engine/judge/fit.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/deployment.h"

namespace nodediff {
namespace {

/// Many runtimes have no int64. Gives whether any value was one of theirs.
bool widen_integers(const Values& expected, Values& actual) {
  bool widened = false;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!actual[i].is_tensor() || actual[i].dtype() != DType::Int32 || expected[i].dtype() != DType::Int64) continue;
    actual[i] = convert(actual[i].tensor().dense(), DType::Int64);
    widened = true;
  }
  return widened;
}

bool has_several_results(const Structure& structure, NodeId node) {
  return structure.is_random(node) || structure.graph.nodes[node].op.traits().unordered;
}

class WithinRounding final : public Question {
 public:
  WithinRounding(const Context& context, Window window, Conditions conditions, const Expected* known)
      : Question(Evidence::of(std::move(window), context)),
        context_(context),
        conditions_(std::move(conditions)),
        nodes_(evidence.window.nodes) {
    const bool alone = last_stands_alone();
    if (alone) {
      const Node& last = context.graph.nodes[nodes_.back()];
      auto expected = known ? *known : context.reference.oracle.evaluate(last, context.reference.get(last.inputs), {});
      if (!expected) throw Unsupported(expected.failure().message);
      alone_.emplace(context, nodes_.back(), std::move(*expected), conditions_);
    }
    if (!alone || nodes_.size() > 1) together_.emplace(context, nodes_, evidence.window.outputs, conditions_);
  }

  Judgement judge(const Values& given, Effort effort) override {
    Values actual = given;
    const bool widened = !conditions_.strict && widen_integers(evidence.expected, actual);
    Judgement judgement;
    if (alone_) {
      const Node& last = context_.graph.nodes[nodes_.back()];
      judgement = alone_->judge(pick(last.outputs, evidence.window.outputs, actual), effort);
      if (!judgement.passed() && together_ && last.op.traits().unordered)
        unsupported("node '{}' may give its results in any order, and its input is not known", last.name);
    }
    if (together_ && !(alone_ && judgement.passed())) judgement = together_->judge(actual, effort);
    if (widened && judgement.passed() && !judgement.benign_reason)
      judgement.benign_reason = judgement.note = remark(Code::NarrowIntegers);
    return judgement;
  }

  Finding describe(const Judgement& judgement) const override {
    const bool elementwise = judgement.alone && context_.graph.nodes[nodes_.back()].op.traits().elementwise;
    const Values operands = elementwise ? context_.reference.get(context_.graph.nodes[nodes_.back()].inputs) : Values();
    return describe_failure(*judgement.judge, judgement.given, operands, [&](const Symptoms& symptoms) {
      const Allowance* found = alone_ ? alone_->diagnose(judgement, symptoms) : nullptr;
      return found == nullptr && together_ ? together_->diagnose(judgement, symptoms) : found;
    });
  }

 private:
  /// Whether only the last node gives outputs, and no node before it matters.
  bool last_stands_alone() const {
    if (nodes_.empty()) return false;
    const auto before = std::span(nodes_).first(nodes_.size() - 1);
    for (const NodeId id : before) {
      if (conditions_.unseen && has_several_results(context_.structure, id))
        unsupported("node '{}' may give any of several results, and its own is not known",
                    context_.graph.nodes[id].name);
    }
    const auto from_last = [&](ValueId edge) { return context_.graph.edges[edge].producer == nodes_.back(); };
    const auto varies = [&](NodeId id) { return context_.structure.role(id) == Structure::Role::Varying; };
    return std::ranges::all_of(evidence.window.outputs, from_last) &&
           (std::ranges::none_of(before, varies) || has_several_results(context_.structure, nodes_.back()));
  }

  Context context_;
  Conditions conditions_;
  const std::vector<NodeId>& nodes_;
  mutable std::optional<Fitter> alone_;
  mutable std::optional<Fitter> together_;
};

class WithinCriteria final : public Question {
 public:
  WithinCriteria(Evidence asked, std::vector<Criterion> criteria)
      : Question(std::move(asked)), criteria_(std::move(criteria)) {}

  Judgement judge(const Values& actual, Effort /*effort*/) override {
    Judgement judgement{.alone = evidence.window.nodes.size() == 1};
    for (std::size_t i = 0; i < criteria_.size() && judgement.passed(); ++i) {
      judgement.edge = evidence.window.outputs[i];
      judgement.position = i;
      judgement.given = actual[i];
      judgement.judge = std::make_shared<Judge>(evidence.expected[i], criteria_[i]);
      judgement.comparison.merge(judgement.judge->compare(actual[i]));
    }
    return judgement;
  }

  Finding describe(const Judgement& judgement) const override {
    Finding finding = describe_failure(*judgement.judge, judgement.given);
    // An edge that comes several times stands for the items of a sequence.
    if (std::ranges::count(evidence.window.outputs, judgement.edge) > 1)
      lead_with(finding, remark(Code::InItem, {std::to_string(judgement.position)}));
    return finding;
  }

 private:
  std::vector<Criterion> criteria_;
};

}  // namespace

Evidence Evidence::of(Window window, const std::function<Values(std::span<const ValueId>)>& values_of) {
  Evidence evidence{.inputs = values_of(window.inputs)};
  const Values constants = values_of(window.constants);
  // Only a tensor can be an initializer.
  for (std::size_t i = 0; const ValueId edge : std::exchange(window.constants, {})) {
    (constants[i].is_tensor() ? window.constants : window.inputs).push_back(edge);
    (constants[i].is_tensor() ? evidence.constants : evidence.inputs).push_back(constants[i]);
    ++i;
  }
  evidence.expected = values_of(window.outputs);
  window.output_types.clear();
  for (const Value& value : evidence.expected) window.output_types.push_back(value ? type_of(value) : Type());
  evidence.window = std::move(window);
  return evidence;
}

Evidence Evidence::of(Window window, const Context& context, const ValuesIn& values_in) {
  const ValuesIn read =
      values_in ? values_in : [](Reference& from, std::span<const ValueId> edges) { return from.get(edges); };
  Evidence evidence =
      of(std::move(window), [&](std::span<const ValueId> edges) { return read(context.reference, edges); });
  if (context.deployment != nullptr) context.deployment->apply(evidence, read, context.warm);
  return evidence;
}

std::shared_ptr<Question> ask_to_run(Evidence evidence) { return ask_within(std::move(evidence), {}); }

std::shared_ptr<Question> ask_within_rounding(const Context& context, Window window, Conditions conditions,
                                              const Expected* known) {
  return std::make_shared<WithinRounding>(context, std::move(window), std::move(conditions), known);
}

std::shared_ptr<Question> ask_within(Evidence evidence, std::vector<Criterion> criteria) {
  return std::make_shared<WithinCriteria>(std::move(evidence), std::move(criteria));
}

Values pick(std::span<const ValueId> edges, std::span<const ValueId> known, std::span<const Value> values) {
  Values picked;
  for (const ValueId edge : edges) {
    const auto at = std::ranges::find(known, edge);
    picked.push_back(edge == kAbsent || at == known.end() ? Value() : values[at - known.begin()]);
  }
  return picked;
}

}  // namespace nodediff
