#include "driver/converted/trial.h"

#include <algorithm>
#include <cmath>

#include "engine/support/text.h"

namespace nodediff::converted {
namespace {

/// The relative error above which a lossy stretch is judged, and not merely ranked: about 8 units of a float's
/// roundoff, and for integers noise half as large as the signal.
double tolerated_loss(Narrowing narrowing) {
  switch (narrowing) {
    case Narrowing::None:
      return 0;
    case Narrowing::Float32:
      return 1e-4;
    case Narrowing::Float16:
      return 0x1p-8;
    case Narrowing::BFloat16:
      return 0x1p-5;
    case Narrowing::Quantised:
      break;
  }
  return 0.5;
}

Values constants_of(const Window& window) {
  Values constants;
  for (const ValueId edge : window.constants) constants.push_back(window.graph->edges[edge].constant);
  return constants;
}

bool is_reencoded(const Value& expected, const Value& actual) {
  if (expected.kind() != actual.kind() || expected.dtype() != actual.dtype()) return true;
  return expected.is_tensor() && expected.tensor().shape() != actual.tensor().shape() &&
         expected.tensor().size() == actual.tensor().size();
}

}  // namespace

Bench::Bench(const Graph& original, const Graph& converted, const Pairing& pairing, const Values& inputs,
             const Oracle& oracle, Executor& executor, const CheckSettings& settings)
    : original_(original),
      converted_(converted),
      pairing_(pairing),
      oracle_(oracle),
      executor_(executor),
      settings_(settings) {
  run_reference(inputs);
}

void Bench::run_reference(const Values& inputs) {
  std::set<ValueId> kept(original_.inputs.begin(), original_.inputs.end());
  for (const ValueId pair : pairing_.results()) kept.insert(pairing_.original_of(pair));
  for (const Edge& edge : original_.edges) expected_.push_back(edge.constant);
  for (std::size_t i = 0; i < inputs.size(); ++i) expected_[original_.inputs[i]] = inputs[i];
  const auto values_of = [&](const std::vector<ValueId>& edges) {
    Values values;
    for (const ValueId edge : edges) values.push_back(edge != kAbsent ? expected_[edge] : Value());
    return values;
  };
  for (NodeId id = 0; id < std::ssize(original_.nodes); ++id) {
    const Node& node = original_.nodes[id];
    if (original_.is_constant(id) ||
        std::ranges::any_of(node.inputs, [&](ValueId edge) { return edge != kAbsent && !expected_[edge]; }))
      continue;
    const Result<Expected> result = oracle_.evaluate(node, values_of(node.inputs), {.values_only = true});
    if (result) {
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) expected_[node.outputs[i]] = result->values[i].dense();
      }
    } else {
      require(result.failure().kind == Failure::Kind::Unsupported, "node '{}' ({}): {}", node.name, node.op_type,
              result.failure().message);
      // Where the reference lacks an operator, the candidate's value carries on.
      const Window window = window_of(original_, {id});
      const Result<Outputs> outputs = execute(executor_, window, values_of(window.inputs), constants_of(window));
      for (std::size_t i = 0; outputs && i < window.outputs.size(); ++i)
        expected_[window.outputs[i]] = outputs->values[i].dense();
    }
    for (const ValueId edge : node.inputs) {
      if (edge != kAbsent && !kept.contains(edge) && original_.edges[edge].readers.back() == id &&
          !original_.edges[edge].constant)
        expected_[edge] = {};
    }
  }
}

DType Bench::converted_type(ValueId pair) const {
  const auto seen = seen_types_.find(pair);
  return seen != seen_types_.end() ? seen->second : converted_.edges[pair].type.dtype;
}

Value Bench::observed(const Window& window, std::size_t output, const Value& value) {
  ValueId edge = window.outputs[output];
  const DType wanted = expected_[pairing_.original_of(edge)].dtype();
  seen_types_[edge] = value.dtype();
  Value actual = value.dense();
  // A runtime may skip the rounding before a last Cast, and with it an overflow that other runtimes will have.
  const NodeId producer = converted_.edges[edge].producer;
  if (producer != kAbsent && converted_.nodes[producer].op.traits().cast) {
    edge = converted_.nodes[producer].inputs.front();
    if (edge != kAbsent && is_half(converted_.edges[edge].type.dtype))
      actual = retyped(actual, converted_.edges[edge].type.dtype);
  }
  return retyped(actual, wanted);
}

Trial Bench::run(Stretch stretch, bool judged) {
  Trial trial{.stretch = std::move(stretch)};
  const Window& window = trial.stretch.converted;
  trial.narrowing = narrowing_of(trial.stretch);
  const auto known = [&](ValueId edge) { return static_cast<bool>(expected_[edge]); };
  if (!std::ranges::all_of(trial.stretch.original.outputs, known) ||
      !std::ranges::all_of(window.inputs, [&](ValueId pair) { return known(pairing_.original_of(pair)); })) {
    trial.unchecked = "neither the reference nor the candidate can run the original up to here";
    return trial;
  }
  Values inputs;
  for (const ValueId pair : window.inputs) {
    const Value& value = expected_[pairing_.original_of(pair)];
    inputs.push_back(retyped(value, converted_type(pair)));
    if (converted_.edges[pair].producer == kAbsent || fit_in(value, converted_type(pair)) != Fit::Overflows) continue;
    trial.fed_overflow = true;
    trial.unchecked = text("its input overflows {}", name_of(converted_type(pair)));
    return trial;
  }

  ++runs_;
  const Values constants = constants_of(window);
  const Result<Outputs> outputs = !window.nodes.empty() || window.untouched
                                      ? execute(executor_, window, inputs, constants)
                                      : Outputs{inputs.empty() ? constants : inputs};
  if (!outputs) {
    trial.distance.relative = INFINITY;
    if (outputs.failure().kind == Failure::Kind::Unsupported) trial.unchecked = outputs.failure().message;
    if (trial.unchecked.empty()) trial.finding = Finding{.kind = FindingKind::Crash, .hint = outputs.failure().message};
    return trial;
  }
  Values actual;
  for (std::size_t i = 0; i < window.outputs.size(); ++i) {
    const ValueId pair = window.outputs[i];
    if (!pairing_.contains(pair)) continue;
    const Value& expected = expected_[pairing_.original_of(pair)];
    actual.push_back(observed(window, i, outputs->values[i]));
    const Distance distance = distance_between(expected, actual.back());
    trial.distance = {std::max(trial.distance.relative, distance.relative),
                      trial.distance.overflowed + distance.overflowed};
    const Fit fit = fit_in(expected, converted_type(pair));
    trial.incomparable = !pairing_.is_output(pair) && (is_reencoded(expected, actual.back()) || fit == Fit::Sentinels ||
                                                       (fit == Fit::Overflows && distance.overflowed == 0));
  }
  if (judged && !trial.incomparable) judge(trial, actual);
  return trial;
}

void Bench::judge(Trial& trial, const Values& actual) const {
  const Window& window = trial.stretch.original;
  CheckSettings settings = settings_;
  settings.progress = {};
  settings.keep_evidence = false;
  Values inputs;
  for (const ValueId edge : window.inputs) inputs.push_back(expected_[edge]);

  const Narrowing narrowing = trial.narrowing;
  const bool fixed = settings.tolerances.of(original_.nodes[window.nodes.back()]).has_value();
  const bool broken = std::isinf(trial.distance.relative);
  if (narrowing != Narrowing::None && !fixed && !broken) {
    // Rounding may flip a discrete result, and over a whole model it adds up to anything.
    if (trial.distance.relative <= tolerated_loss(narrowing) || !is_real(actual.front().dtype()) || window.untouched)
      return;
    settings.allowed =
        settings.allowed | Arithmetic{.f16 = narrowing == Narrowing::Float16, .bf16 = narrowing == Narrowing::BFloat16};
    // The rounding of its inputs is not the fault of a stretch, however much that magnifies it.
    for (const ValueId pair : trial.stretch.converted.inputs) {
      const std::size_t at = std::ranges::find(window.inputs, pairing_.original_of(pair)) - window.inputs.begin();
      if (at < inputs.size()) inputs[at] = retyped(retyped(inputs[at], converted_type(pair)), inputs[at].dtype());
    }
  }
  Result<std::optional<Finding>> verdict = check_outputs(window, inputs, actual, oracle_, settings);
  if (!verdict) {
    trial.unchecked = verdict.failure().message;
    return;
  }
  trial.finding = std::move(*verdict);
  if (!trial.finding || narrowing == Narrowing::None) return;
  if (trial.distance.overflowed > 0) {
    trial.finding->kind = FindingKind::NonFinite;
    trial.finding->hint = narrowing == Narrowing::Float16 ? "overflows float16" : "overflows the narrower type";
  } else if (narrowing == Narrowing::Quantised && !fixed && !broken) {
    trial.finding->kind = FindingKind::Precision;
    trial.finding->hint =
        text("the error is {:.2g} times the signal, so the ranges may not suit these inputs", trial.distance.relative);
  }
}

Trial Bench::run_whole() {
  Stretch stretch{whole_window(original_), whole_window(converted_)};
  stretch.original.outputs.clear();
  for (const ValueId output : converted_.outputs) {
    if (pairing_.contains(output)) stretch.original.outputs.push_back(pairing_.original_of(output));
  }
  if (stretch.original.nodes.empty()) return {.unchecked = "the model has no nodes"};
  return run(std::move(stretch));
}

}  // namespace nodediff::converted
