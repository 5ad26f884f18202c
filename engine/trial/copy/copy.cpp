#include "engine/trial/copy/copy.h"

#include <algorithm>
#include <cmath>

#include "engine/support/errors.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/copy/conversion.h"

namespace nodediff {
namespace {

bool is_reencoded(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind() || expected.dtype() != actual.dtype()) return true;
  return expected.is_tensor() && expected.tensor().shape() != actual.tensor().shape() &&
         expected.tensor().size() == actual.tensor().size();
}

/// The original's evidence, with the copy's window fed from it.
Evidence evidence_for(const Context& context, const Copy& copy, const Subgraph& subgraph) {
  const auto values_in = [&](Reference& reference, std::span<const ValueId> edges) {
    Values values;
    for (const ValueId edge : edges) {
      Value& value = values.emplace_back(copy.converted.edges[edge].constant);
      if (value || !copy.pairing.contains(edge)) continue;
      value = retyped(reference.get(copy.pairing.original_of(edge)), copy.type_of_pair(edge));
    }
    return values;
  };
  Evidence evidence = Evidence::of(subgraph.window, context);
  Evidence converted = Evidence::of(*subgraph.copy, context, values_in);
  // Its types are the converter's to choose.
  converted.window.output_types.clear();
  evidence.copy = std::make_shared<Evidence>(std::move(converted));
  return evidence;
}

/// A lossless copy is held to the original. A lossy one raises two questions: whether it means what the original does,
/// and whether the executor runs it rightly, as it must any model.
class OfCopy final : public Question {
 public:
  OfCopy(const Context& context, const Copy& copy, const Subgraph& subgraph)
      : Question(evidence_for(context, copy, subgraph)),
        copy_(copy),
        loss_(loss_of(subgraph)),
        joined_(subgraph.joined),
        context_{context.graph, context.structure, context.reference, context.settings},
        own_(copy, evidence, context) {
    const std::vector<NodeId>& nodes = evidence.window.nodes;
    tolerated_ = !nodes.empty() && context.settings.tolerances.of(context.graph.nodes[nodes.back()]);
  }

  Judgement judge(const Values& actual, Effort effort) override {
    const Copy::ComparedAnswer reading = copy_.read(evidence, actual);
    const Distance& distance = reading.distance;
    if (reading.incomparable) return {};
    if (loss_ == Loss::None || tolerated_ || std::isinf(distance.relative))
      return against_original(reading.values, effort);
    if (!of_executor_) {
      Conditions conditions = copy_.conditions({});
      conditions.unseen = true;
      of_executor_ = ask_within_rounding(own_.context, evidence.copy->window, conditions);
    }
    // Over many stretches, the losses add up to anything.
    if (!joined_ && has_one_result()) {
      const Copy::ComparedAnswer own = copy_.read(evidence, of_executor_->evidence.expected);
      if (std::isinf(own.distance.relative)) return against_original(own.values, effort);
      if (!conversion_) conversion_ = judge_conversion({context_, own_.context, evidence, loss_, copy_.limits_loss});
      if (conversion_->failure) return (asked_ = conversion_->failure)->judge(own.values, effort);
    }

    const Judgement run = (asked_ = of_executor_)->judge(actual, effort);
    if (!run.passed()) return in_original_terms(run);
    const auto works = [&](NodeId node) { return context_.structure.role(node) != Structure::Role::Constant; };
    Judgement judgement{
        .comparison = {.score = std::max(run.comparison.score, std::optional(conversion_ ? conversion_->score : 0)),
                       .max_abs = distance.max_abs,
                       .max_rel = distance.max_rel},
        .alone = std::ranges::count_if(evidence.window.nodes, works) == 1,
        .resolution = joined_ ? run.resolution : std::nullopt,
        .note = conversion_ ? conversion_->note : std::nullopt,
        .arithmetic = run.arithmetic};
    if (evidence.window.untouched && distance.relative > 0) {
      judgement.note = remark(distance.relative > kSuspiciousLoss ? Code::HighOutputNoise : Code::OutputNoise,
                              {text("{:.1f}", distance.decibels())});
    }
    return judgement;
  }

  Finding describe(const Judgement& judgement) const override {
    if (asked_ == of_executor_) {
      Judgement run = judgement;
      run.edge = evidence.copy->window.outputs[judgement.position];
      Finding finding = asked_->describe(run);
      if (finding.allow.empty()) end_with(finding, remark(Code::CopyIsRight));
      return finding;
    }
    Finding finding = asked_->describe(judgement);
    const auto position = std::ranges::find(evidence.window.outputs, judgement.edge) - evidence.window.outputs.begin();
    if (loss_ != Loss::None && distance_between(evidence.expected[position], judgement.given).overflowed > 0) {
      finding.kind = FindingKind::NonFinite;
      finding.allow.clear();
      set_diagnoses(finding, {remark(Code::OverflowsType, {loss_ == Loss::Float16 ? "float16" : "the narrower type"})});
    }
    return finding;
  }

 private:
  bool has_one_result() const {
    return std::ranges::none_of(evidence.window.nodes, [&](NodeId node) {
      return context_.structure.is_random(node) || context_.graph.nodes[node].op.traits().unordered;
    });
  }

  Judgement in_original_terms(Judgement run) const {
    const std::vector<ValueId>& outputs = evidence.copy->window.outputs;
    run.position = std::ranges::find(outputs, run.edge) - outputs.begin();
    run.edge = copy_.pairing.contains(run.edge) ? copy_.pairing.original_of(run.edge) : evidence.window.outputs.front();
    return run;
  }

  Judgement against_original(const Values& values, Effort effort) {
    if (!of_original_) {
      Conditions conditions = copy_.conditions(evidence.window.nodes);
      // No node pass has seen the nodes inside a stretch.
      conditions.unseen = evidence.window.nodes.size() > 1;
      of_original_ = ask_within_rounding(context_, evidence.window, conditions);
    }
    return (asked_ = of_original_)->judge(values, effort);
  }

  const Copy& copy_;
  Loss loss_;
  bool joined_;
  /// The user gave a tolerance for it.
  bool tolerated_ = false;
  Context context_;
  CopyContext own_;
  std::optional<ConversionVerdict> conversion_;
  std::shared_ptr<Question> of_original_;
  std::shared_ptr<Question> of_executor_;
  /// The one that was last asked.
  std::shared_ptr<Question> asked_;
};

}  // namespace

Copy::Copy(Executor& executor, const Graph& original_graph, const Graph& converted_graph, const CheckSettings& settings)
    : LiveSource(executor, settings),
      original(original_graph),
      converted(converted_graph),
      structure(converted),
      pairing(original, converted) {}

CopyContext::CopyContext(const Copy& copy, const Evidence& evidence, const Context& original)
    : reference(copy.converted, original.reference.oracle),
      context{copy.converted, copy.structure, reference, original.settings} {
  reference.pin(evidence.copy->window.inputs, evidence.copy->inputs);
  reference.pin(evidence.copy->window.constants, evidence.copy->constants);
}

Subgraph Copy::cut(const Structure& wiring, const Members& members, const std::vector<char>& bypassed,
                   Quantisers quantisers) const {
  return pairing.join(wiring, cut_window(wiring, members, bypassed, quantisers).nodes, bypassed);
}

Subgraph Copy::whole(const Graph& graph) const {
  Subgraph subgraph{whole_window(graph), whole_window(converted), true};
  subgraph.window.outputs.clear();
  for (const ValueId output : converted.outputs) {
    if (pairing.contains(output)) subgraph.window.outputs.push_back(pairing.original_of(output));
  }
  return subgraph;
}

std::shared_ptr<Question> Copy::ask(const Context& context, Subgraph subgraph) const {
  if (const auto type = overflowing_input(context, *subgraph.copy))
    unsupported("its input overflows {}", name_of(*type));
  return std::make_shared<OfCopy>(context, *this, subgraph);
}

std::unique_ptr<Source> Copy::inside(NodeId owner, const Graph& body, const CheckSettings& settings) const {
  const Node& node = original.nodes[owner];
  for (const ValueId pair : pairing.results()) {
    const NodeId producer = converted.edges[pair].producer;
    if (producer == kAbsent || original.edges[pairing.original_of(pair)].producer != owner) continue;
    const Node& counterpart = converted.nodes[producer];
    if (counterpart.op_type != node.op_type || loss_of(pairing.stretch_to(pair)) != Loss::None) continue;
    for (std::size_t i = 0; i < std::min(node.bodies.size(), counterpart.bodies.size()); ++i) {
      try {
        if (node.bodies[i].get() != &body) continue;
        auto inner = std::make_unique<Copy>(executor_, body, *counterpart.bodies[i], settings);
        inner->limits_loss = limits_loss;
        return inner;
      } catch (const MachineTrouble&) {
        throw;
      } catch (const Error&) {
        // The body reads other tensors than the original's, so the verdict on its owner must do.
        return nullptr;
      }
    }
  }
  return nullptr;
}

DType Copy::type_of_pair(ValueId pair) const {
  const auto seen = seen_types_.find(pair);
  return seen != seen_types_.end() ? seen->second : converted.edges[pair].type.dtype;
}

std::optional<DType> Copy::overflowing_input(const Context& context, const Window& stretch) const {
  for (const ValueId pair : stretch.inputs) {
    if (converted.edges[pair].producer != kAbsent &&
        context.reference.dtype(pairing.original_of(pair)) != DType::Undefined &&
        fit_in(context.reference.get(pairing.original_of(pair)), type_of_pair(pair)) == RangeFit::Overflows)
      return type_of_pair(pair);
  }
  return std::nullopt;
}

Copy::ComparedAnswer Copy::read(const Evidence& evidence, const Values& actual) const {
  ComparedAnswer reading;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const ValueId pair = evidence.copy->window.outputs[i];
    if (!pairing.contains(pair)) continue;
    const Value& expected = evidence.expected[reading.values.size()];
    Value value = actual[i].dense();
    // A runtime may skip the rounding before a last Cast, and with it an overflow that other runtimes will have.
    const NodeId producer = converted.edges[pair].producer;
    const bool cast = producer != kAbsent && converted.nodes[producer].op.traits().cast;
    const DType before = cast ? converted.edges[converted.nodes[producer].inputs.front()].type.dtype : DType::Undefined;
    if (is_half(before)) value = retyped(value, before);
    value = reading.values.emplace_back(retyped(value, expected.dtype()));

    const Distance distance = distance_between(expected, value);
    reading.distance.merge(distance);
    const RangeFit fit = fit_in(expected, actual[i].dtype());
    reading.incomparable = actual.size() == 1 && !pairing.is_output(pair) &&
                           (is_reencoded(expected, value) || fit == RangeFit::Sentinels ||
                            (fit == RangeFit::Overflows && distance.overflowed == 0));
  }
  return reading;
}

}  // namespace nodediff
