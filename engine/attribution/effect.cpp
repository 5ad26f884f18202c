#include "engine/attribution/effect.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>

#include "engine/diagnose/agreement.h"
#include "engine/evaluate/chunks.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Each effect costs a pass of the reference from the finding to the outputs. So many are always measured, and more
/// until the passes have handled so many bytes, which takes about a second.
constexpr int kAlwaysMeasured = 6;
constexpr std::size_t kAffordableBytes = std::size_t{1} << 30U;
/// Evaluating the smallest node takes about as long as handling this much.
constexpr std::size_t kBytesPerNode = 1 << 14;
/// An output that is so many decibels better than a fault would leave it, a quarter of the error, lacks that fault.
constexpr double kNotShown = 12;

/// Counts the work that an oracle does, in a unit that is the same on every run.
class Meter final : public Oracle {
 public:
  explicit Meter(const Oracle& source) : source_(source) {}

  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    Result<Expected> expected = source_.evaluate(node, inputs, rounding);
    bytes_ += kBytesPerNode;
    for (const Value& input : inputs) bytes_ += input.byte_size();
    if (expected) {
      for (const Value& output : expected->values) bytes_ += output.byte_size();
    }
    return expected;
  }

  std::size_t bytes() const { return bytes_; }

 private:
  const Oracle& source_;
  mutable std::atomic<std::size_t> bytes_ = 0;
};

/// Gives nothing where the reference has no values, rejects those that a fault has led to, or lacks the memory: the
/// verdicts stand without it.
template <class Work>
std::optional<Agreement> if_computable(const Work& work) {
  try {
    return work();
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

/// A finding that has wrong values of the right form.
struct Fault {
  const Finding* finding;
  std::optional<Agreement>* effect;
  /// One per output of its window, in the reference's types.
  Values actual;
  double decibels = INFINITY;
  /// How many of its kind have a larger error.
  int turn = 0;
};

/// Carries a finding's wrong values to the outputs through nodes that are right.
std::optional<Agreement> effect_of(const Context& context, const OutputMetrics& metrics, const Oracle& oracle,
                                   const Fault& fault) {
  const Graph& graph = context.graph;
  const Window& window = fault.finding->evidence->window;
  Reference altered(graph, oracle);
  std::vector<bool> changed(graph.edges.size());
  for (const ValueId output : window.outputs) changed[output] = true;
  const auto is_changed = [&](ValueId edge) { return edge != kAbsent && changed[edge]; };
  // A path may leave the window and enter it again. What lies behind that was computed from right values.
  std::vector<bool> stale(graph.edges.size());
  const auto is_stale = [&](ValueId edge) { return edge != kAbsent && stale[edge]; };
  std::vector<ValueId> unchanged;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (std::ranges::none_of(node.inputs, is_changed)) continue;
    if (context.structure.is_random(id)) return std::nullopt;
    std::ranges::remove_copy_if(node.inputs, std::back_inserter(unchanged), is_changed);
    const bool outside = !std::ranges::binary_search(window.nodes, id);
    for (const ValueId output : node.outputs) {
      if (output == kAbsent) continue;
      changed[output] = true;
      stale[output] = outside || std::ranges::any_of(node.inputs, is_stale);
    }
  }
  altered.pin(unchanged, context.reference.get(unchanged));
  for (std::size_t i = 0; i < window.outputs.size(); ++i) {
    const ValueId output = window.outputs[i];
    if (!stale[output] || graph.edges[output].name == fault.finding->tensor) altered.pin(output, fault.actual[i]);
  }

  std::vector<ValueId> outputs;
  std::ranges::copy_if(graph.outputs, std::back_inserter(outputs), is_changed);
  const Values actual = altered.get(outputs);
  std::optional<Agreement> worst;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Agreement agreement = metrics.measure(outputs[i], context.reference.get(outputs[i]), actual[i]);
    if (!worst || decibels_of(agreement) < decibels_of(*worst)) worst = std::move(agreement);
  }
  return worst.value_or(Agreement{.cosine = 1});
}

std::optional<Fault> fault_of(const Context& context, const Source& source, const Annotation& annotation) {
  const Finding& finding = annotation.finding;
  if (!finding.evidence || finding.wrong == 0) return std::nullopt;
  const Evidence& evidence = *finding.evidence;
  if (evidence.window.graph != &context.graph) return std::nullopt;
  Fault fault{&finding, &annotation.effect, source.as_outputs(evidence, evidence.actual)};
  if (fault.actual.size() != evidence.expected.size()) return std::nullopt;
  for (std::size_t i = 0; i < fault.actual.size(); ++i) {
    if (compare_form(evidence.expected[i], fault.actual[i]).fault) return std::nullopt;
    fault.decibels = std::min(fault.decibels, decibels_of(agreement_between(evidence.expected[i], fault.actual[i])));
  }
  return fault;
}

/// The largest error of each kind of finding, then the second largest of each, and so on.
std::vector<Fault> faults_by_interest(const Context& context, const Source& source, Ledger& ledger) {
  std::vector<Fault> faults;
  for (const Annotation& annotation : ledger.annotations()) {
    if (std::optional<Fault> fault = fault_of(context, source, annotation)) faults.push_back(std::move(*fault));
  }
  std::ranges::stable_sort(faults, {}, &Fault::decibels);
  std::map<std::string, int> turns;
  for (Fault& fault : faults) {
    const Finding& finding = *fault.finding;
    fault.turn = turns[finding.allow.empty() ? join(finding.ops, " ") : finding.allow]++;
  }
  std::ranges::stable_sort(faults, {}, &Fault::turn);
  return faults;
}

/// For two values that have no SQNR.
std::string mismatch_of(const Value& expected, const Value& actual) {
  if (const Comparison form = compare_form(expected, actual); form.fault) return form.mismatch;
  return is_numeric(expected.dtype()) ? "it is NaN or infinite where the reference's is not, or the reverse"
                                      : "its text is not the reference's";
}

/// Whether the outputs of the whole model, on the same inputs, rule out that the fault occurred in it.
bool is_ruled_out(const Finding& finding, const std::vector<Agreement>& outputs) {
  if (finding.kind == FindingKind::Crash)
    return !outputs.empty() && finding.evidence && !finding.evidence->window.untouched;
  // A fault that comes and goes may well show in the next run.
  if (!finding.effect || finding.kind == FindingKind::Nondeterministic || finding.kind == FindingKind::State)
    return false;
  const auto output = std::ranges::find(outputs, finding.effect->name, &Agreement::name);
  return output != outputs.end() && decibels_of(*output) > decibels_of(*finding.effect) + kNotShown &&
         (decibels_of(*finding.effect) > kNoAgreement || decibels_of(*output) > kNotShown);
}

}  // namespace

void measure_effects(const Context& context, const Source& source, const WholeRun& whole, Ledger& ledger) {
  const OutputMetrics metrics(context.graph, context.reference.get(context.graph.inputs));
  for (std::size_t i = 0; i < whole.edges.size(); ++i) {
    const ValueId edge = whole.edges[i];
    const auto agreement =
        if_computable([&] { return metrics.measure(edge, context.reference.get(edge), whole.actual[i]); });
    if (!agreement) continue;
    ledger.outputs().push_back(*agreement);
    if (agreement->sqnr == kNoAgreement)
      ledger.note(
          remark(Code::OutputMismatch, {agreement->name, mismatch_of(context.reference.get(edge), whole.actual[i])}));
  }
  const Meter meter(context.reference.oracle);
  for (int measured = 0; const Fault& fault : faults_by_interest(context, source, ledger)) {
    if (measured++ >= kAlwaysMeasured && meter.bytes() > kAffordableBytes) break;
    *fault.effect = if_computable([&] { return effect_of(context, metrics, meter, fault); });
  }
  for (const Annotation& each : ledger.annotations()) {
    // It says nothing of what is wrong, so the hint stays as it is.
    if (is_ruled_out(each.finding, ledger.outputs())) each.diagnoses.push_back(remark(Code::NotInWholeModel));
  }
}

}  // namespace nodediff
