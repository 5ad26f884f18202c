#include "engine/trial/copy.h"

#include <algorithm>
#include <cmath>

#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/audit.h"

namespace nodediff {
namespace {

bool is_reencoded(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind() || expected.dtype() != actual.dtype()) return true;
  return expected.is_tensor() && expected.tensor().shape() != actual.tensor().shape() &&
         expected.tensor().size() == actual.tensor().size();
}

/// The original's evidence, with the copy's window fed from it.
Evidence evidence_for(const Scene& scene, const Copy& copy, const Excerpt& excerpt) {
  const auto values_in = [&](Reference& reference, std::span<const ValueId> edges) {
    Values values;
    for (const ValueId edge : edges) {
      Value& value = values.emplace_back(copy.converted.edges[edge].constant);
      if (value || !copy.pairing.contains(edge)) continue;
      value = retyped(reference.get(copy.pairing.original_of(edge)), copy.type_of_pair(edge));
    }
    return values;
  };
  Evidence evidence = Evidence::of(excerpt.window, scene);
  Evidence converted = Evidence::of(*excerpt.copy, scene, values_in);
  // Its types are the converter's to choose.
  converted.window.output_types.clear();
  evidence.copy = std::make_shared<Evidence>(std::move(converted));
  return evidence;
}

/// A lossless stretch is held to rounding, like any window. A lossy one is first held to what its types and scales
/// explain.
class OfCopy final : public Question {
 public:
  OfCopy(const Scene& scene, const Copy& copy, const Excerpt& excerpt)
      : Question(evidence_for(scene, copy, excerpt)),
        copy_(copy),
        loss_(loss_of(excerpt)),
        joined_(excerpt.joined),
        local_(scene.graph, scene.reference.oracle),
        scene_{scene.graph, scene.structure, loss_ == Loss::None ? scene.reference : local_, scene.settings} {
    const std::vector<NodeId>& nodes = evidence.window.nodes;
    by_loss_ = loss_ != Loss::None && (nodes.empty() || !scene.settings.tolerances.of(scene.graph.nodes[nodes.back()]));
  }

  Judgement judge(const Values& actual, Effort effort) override {
    const Copy::Reading reading = copy_.read(evidence, actual);
    const Distance& distance = reading.distance;
    if (reading.incomparable) return {};
    const bool lossy = by_loss_ && !std::isinf(distance.relative);
    // Rounding may flip a discrete result, and over many stretches it adds up to anything.
    const bool unbounded = joined_ || !is_real(reading.values.front().dtype());
    const auto in_original_form = [&](const Values& values) { return copy_.read(evidence, values).values; };
    const Audit audit = lossy && !unbounded
                            ? audit_loss(scene_.reference.oracle, evidence, loss_, reading.values, in_original_form)
                            : Audit();
    if (lossy && audit.score <= 1) {
      const auto works = [&](NodeId node) { return scene_.structure.role(node) != Structure::Role::Constant; };
      Judgement judgement{
          .comparison = {.score = audit.score, .max_abs = distance.max_abs, .max_rel = distance.max_rel},
          .alone = std::ranges::count_if(evidence.window.nodes, works) == 1,
          .note = audit.note};
      if (evidence.window.untouched && distance.relative > 0) {
        judgement.note = remark(distance.relative > kSuspiciousLoss ? Code::HighOutputNoise : Code::OutputNoise,
                                {text("{:.1f}", distance.decibels())});
      }
      return judgement;
    }
    if (audit.conviction) rounding_ = audit.conviction;
    if (!rounding_) rounding_ = ask_rounding(lossy);
    return rounding_->judge(reading.values, effort);
  }

  Finding describe(const Judgement& judgement) const override {
    Finding finding = rounding_->describe(judgement);
    const Distance distance = distance_between(evidence.expected[position_of(judgement.edge)], judgement.given);
    if (loss_ != Loss::None && distance.overflowed > 0) {
      finding.kind = FindingKind::NonFinite;
      set_diagnoses(finding, {remark(Code::OverflowsType, {loss_ == Loss::Float16 ? "float16" : "the narrower type"})});
    }
    return finding;
  }

 private:
  std::size_t position_of(ValueId edge) const {
    return std::ranges::find(evidence.window.outputs, edge) - evidence.window.outputs.begin();
  }

  std::shared_ptr<Question> ask_rounding(bool lossy) {
    const Window& window = evidence.window;
    Conditions conditions = copy_.conditions(window.nodes);
    // No node pass has seen the sums inside a stretch.
    conditions.recorded = window.nodes.size() > 1;
    if (loss_ == Loss::None) return ask_within_rounding(scene_, window, conditions);
    local_.pin(window.inputs, evidence.inputs);
    local_.pin(window.constants, evidence.constants);
    if (lossy) {
      conditions.arithmetic =
          conditions.arithmetic | Arithmetic{.f16 = loss_ == Loss::Float16, .bf16 = loss_ == Loss::BFloat16};
      // The rounding of its inputs is not the fault of a stretch, however much that magnifies it.
      for (std::size_t i = 0; const ValueId pair : evidence.copy->window.inputs) {
        const ValueId edge = copy_.pairing.original_of(pair);
        const Value& fed = evidence.copy->inputs[i++];
        if (std::ranges::count(window.inputs, edge) > 0) local_.pin(edge, retyped(fed, local_.dtype(edge)));
      }
    }
    return ask_within_rounding(scene_, window, conditions);
  }

  const Copy& copy_;
  Loss loss_;
  bool joined_;
  /// It is lossy, and the user gave no tolerance for it.
  bool by_loss_ = false;
  Reference local_;
  Scene scene_;
  std::shared_ptr<Question> rounding_;
};

}  // namespace

Copy::Copy(Executor& executor, const Graph& original_graph, const Graph& converted_graph, const CheckSettings& settings)
    : Subject(executor, settings), original(original_graph), converted(converted_graph), pairing(original, converted) {
  // A band of a lossy copy could be held to nothing.
  traits.fuses = traits.fuses && loss_of(whole(original)) == Loss::None;
}

Excerpt Copy::cut(const Structure& structure, const Members& members, const std::vector<char>& healed,
                  Quantisers quantisers) const {
  return pairing.join(structure, cut_window(structure, members, healed, quantisers).nodes, healed);
}

Excerpt Copy::whole(const Graph& graph) const {
  Excerpt excerpt{whole_window(graph), whole_window(converted), true};
  excerpt.window.outputs.clear();
  for (const ValueId output : converted.outputs) {
    if (pairing.contains(output)) excerpt.window.outputs.push_back(pairing.original_of(output));
  }
  return excerpt;
}

std::shared_ptr<Question> Copy::ask(const Scene& scene, Excerpt excerpt) const {
  if (const auto type = overflowing_input(scene, *excerpt.copy)) unsupported("its input overflows {}", name_of(*type));
  return std::make_shared<OfCopy>(scene, *this, excerpt);
}

std::unique_ptr<Subject> Copy::inside(NodeId owner, const Graph& body, const CheckSettings& settings) const {
  const Node& node = original.nodes[owner];
  for (const ValueId pair : pairing.results()) {
    const NodeId producer = converted.edges[pair].producer;
    if (producer == kAbsent || original.edges[pairing.original_of(pair)].producer != owner) continue;
    const Node& twin = converted.nodes[producer];
    if (twin.op_type != node.op_type || loss_of(pairing.stretch_to(pair)) != Loss::None) continue;
    for (std::size_t i = 0; i < std::min(node.bodies.size(), twin.bodies.size()); ++i) {
      try {
        if (node.bodies[i].get() == &body) return std::make_unique<Copy>(executor_, body, *twin.bodies[i], settings);
      } catch (const Error&) {
        // The body reads other tensors than the original's, so the verdict on its owner must do.
        return nullptr;
      }
    }
  }
  return nullptr;
}

DType Copy::type_of_pair(ValueId pair) const {
  const auto seen = seen_types.find(pair);
  return seen != seen_types.end() ? seen->second : converted.edges[pair].type.dtype;
}

std::optional<DType> Copy::overflowing_input(const Scene& scene, const Window& stretch) const {
  for (const ValueId pair : stretch.inputs) {
    if (converted.edges[pair].producer != kAbsent &&
        scene.reference.dtype(pairing.original_of(pair)) != DType::Undefined &&
        fit_in(scene.reference.get(pairing.original_of(pair)), type_of_pair(pair)) == Fit::Overflows)
      return type_of_pair(pair);
  }
  return std::nullopt;
}

Copy::Reading Copy::read(const Evidence& evidence, const Values& actual) const {
  Reading reading;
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
    const Fit fit = fit_in(expected, actual[i].dtype());
    reading.incomparable =
        actual.size() == 1 && !pairing.is_output(pair) &&
        (is_reencoded(expected, value) || fit == Fit::Sentinels || (fit == Fit::Overflows && distance.overflowed == 0));
  }
  return reading;
}

}  // namespace nodediff
