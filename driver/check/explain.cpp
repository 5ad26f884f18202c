#include "driver/check/explain.h"

#include <algorithm>
#include <cmath>

#include "driver/check/optimiser_passes.h"
#include "driver/options/config.h"
#include "driver/report/causes.h"
#include "driver/report/summary.h"
#include "engine/arithmetic/allowances.h"
#include "engine/diagnose/agreement.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/copy/loss.h"
#include "executors/faulty/faulty.h"

namespace nodediff {
namespace {

void warn_of_idle_faults(const CheckRequest& request, Ledger& ledger) {
  const CandidateResult& result = ledger.result();
  for (const std::string& word : request.inject) {
    const std::string node = faulty::Fault::parse(word).node;
    const auto names_it = [&](const Finding& finding) {
      return std::ranges::count(finding.nodes, node) + std::ranges::count(finding.candidate_nodes, node) > 0;
    };
    const auto entry = std::ranges::find(result.nodes, node, &NodeResult::name);
    if (result.runs > 0 && entry != result.nodes.end() && entry->verdict != Verdict::Unchecked &&
        std::ranges::none_of(result.findings, names_it))
      ledger.warnings().push_back(
          text("--inject {} changed nothing, or no more than is allowed, on these inputs", word));
  }
}

/// Takes the accepted findings out, and leaves a note for each rule that met one.
void accept_findings(const std::vector<Acceptance>& rules, Ledger& ledger) {
  std::ptrdiff_t place = 0;
  for (const Acceptance& rule : rules) {
    const auto is_met = [&](const Finding& finding) {
      return find_acceptance(rules, ledger.result().label, finding) == &rule;
    };
    std::vector<std::string> accepted;
    for (const Finding& finding : ledger.accept(is_met)) accepted.push_back(chain_text(finding));
    if (accepted.empty()) continue;
    ledger.notes().insert(ledger.notes().begin() + place++,
                          text("accepted {} ({}){}{}", counted(std::ssize(accepted), "finding"), list_text(accepted, 3),
                               rule.reason.empty() ? "" : ": ", rule.reason));
  }
}

/// With noise of a third of the signal, an output is of no use however legal each rounding was.
constexpr double kLeastSqnr = 10;

/// Its quantisers turn any rounding into whole steps, so its outputs drift in float32 too.
bool requantises(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [&](const Node& node) { return node.op.traits().discretises && is_quantised(graph, node); });
}

bool is_narrower(const CandidateResult& result) {
  return std::ranges::any_of(result.arithmetic,
                             [](const std::string& name) { return find_allowance(name) != nullptr; });
}

void require_agreement(double least, const Agreement& output, Ledger& ledger) {
  const double decibels = decibels_of(output);
  if (decibels < least) {
    Finding finding{.kind = FindingKind::Precision, .scope = Scope::Stretch, .tensor = output.name, .effect = output};
    if (decibels > kNoAgreement) finding.score = std::pow(10, (least - decibels) / 20);
    // Rounded down, so that it never reads as enough.
    const std::string figure = decibels > kNoAgreement ? text("{:.1f}", std::floor(10 * decibels) / 10) : "-inf";
    set_diagnoses(finding, {remark(Code::LowAgreement, {figure, text("{}", least)})});
    ledger.add(std::move(finding));
  }
}

void require_agreement(double least, const Graph& graph, Ledger& ledger) {
  const CandidateResult& result = ledger.result();
  for (const Agreement& output : result.outputs) require_agreement(least, output, ledger);
  for (const ValueId output : graph.outputs) {
    const std::string& name = graph.edges[output].name;
    if (result.problem.empty() && !is_stored(result) && std::ranges::count(result.outputs, name, &Agreement::name) == 0)
      ledger.problem() = text("--min-sqnr cannot be applied: output '{}' of the whole model was not compared", name);
  }
}

}  // namespace

void explain_findings(const CheckRequest& request, const Graph& graph, NamedCandidate& candidate, const Stop& stop,
                      Lossy lossy) {
  Ledger& ledger = candidate.ledger;
  const CandidateResult& result = ledger.result();
  warn_of_idle_faults(request, ledger);
  // Any other finding is the likelier cause of a poor output.
  const bool unexplained = result.findings.empty();
  if (!result.findings.empty()) accept_findings(acceptances_of(request, graph), ledger);
  blame_passes(request, candidate.spec, ledger.annotations(), stop);
  if (request.min_sqnr) {
    require_agreement(*request.min_sqnr, graph, ledger);
  } else if (unexplained && (lossy == Lossy::Yes || (lossy == Lossy::AsFitted && is_narrower(result)))) {
    const bool drifts = lossy == Lossy::AsFitted && requantises(graph);
    for (const Agreement& output : result.outputs) {
      // An index or a truth value has no noise to speak of.
      const DType dtype = graph.edges[graph.find_edge(output.name)].type.dtype;
      if (is_real(dtype) && (!drifts || decibels_of(output) <= kNoAgreement))
        require_agreement(kLeastSqnr, output, ledger);
    }
  }
  for (const Annotation& each : ledger.annotations()) each.group = group_of(each.finding);
}

}  // namespace nodediff
