#include <algorithm>

#include "driver/check/check_state.h"
#include "driver/check/explain.h"
#include "driver/isolation/supervisor.h"
#include "driver/reproduce/reproduce.h"
#include "engine/platform/interrupt.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/copy/loss.h"

namespace nodediff {
namespace {

std::string cause_of_stop(const CheckState& check) {
  if (std::string trouble = check.trouble(); !trouble.empty()) return trouble;
  return was_interrupted() ? "the check was interrupted before all was tried"
                           : text("--time {:g} ran out before all was tried", check.request.time);
}

void note_stop(const std::string& cause, Ledger& ledger) {
  ledger.problem() = ledger.problem().empty() ? cause : text("{}; {}", cause, ledger.problem());
  ledger.note(remark(Code::CutShort));
}

Lossy lossiness_of(const CheckState& check) {
  const Loss loss =
      check.copy.graph ? loss_of({whole_window(*check.graph), whole_window(*check.copy.graph)}) : Loss::None;
  // Generated inputs say nothing of how well a quantised copy was calibrated.
  const bool uncalibrated = loss == Loss::Quantised && check.inputs->is_generated();
  return loss == Loss::None ? Lossy::AsFitted : uncalibrated ? Lossy::No : Lossy::Yes;
}

/// Explanations and reproducers add no verdict, so a check is whole although it stops during them.
void explain(CheckState& check) {
  const Stop is_late = [&check] { return check.must_stop(); };
  const bool cut_short = check.was_cut_short();
  for (NamedCandidate& candidate : check.candidates) {
    if (candidate.executor && candidate.samples > 0 && !cut_short &&
        skips_a_body(*check.graph, candidate.result(), check.copy.graph.get()))
      candidate.ledger.note(remark(Code::BranchNotRun));
    if (candidate.executor) {
      if (auto note = default_arithmetic_of(candidate.spec, candidate.executor->traits(), candidate.result()))
        candidate.ledger.note(std::move(*note));
    }
    candidate.executor.reset();
    check.copy.add_to(candidate.ledger);
    explain_findings(check.request, *check.graph, candidate, is_late, lossiness_of(check));
  }
  if (check.stored.samples > 0) explain_findings(check.request, *check.graph, check.stored, is_late);
  if (!check.request.repro.empty()) reproduce(check.request, check.settings, check.candidates, check.stored, is_late);
}

bool has_crashed(const NamedCandidate& candidate) {
  return std::ranges::any_of(candidate.ledger.findings(), [](const Finding& finding) {
    return finding.kind == FindingKind::Crash || finding.kind == FindingKind::Refused;
  });
}

}  // namespace

CheckResult conclude(CheckState& check) {
  if (check.own_reference) check.note(check.own_reference->notes());
  const CheckRequest& request = check.request;
  if (check.was_cut_short()) {
    for (NamedCandidate& candidate : check.candidates) note_stop(cause_of_stop(check), candidate.ledger);
    note_stop(cause_of_stop(check), check.stored.ledger);
  }
  explain(check);
  CheckResult result = std::move(check.result);
  if (check.dead) result.warnings.insert(result.warnings.begin(), *check.dead);
  // Which candidate it was cannot be told, so none of them passes.
  const bool unexplained_restart = !restart_cause().empty() && std::ranges::none_of(check.candidates, has_crashed);
  for (NamedCandidate& candidate : check.candidates) {
    Ledger& ledger = candidate.ledger;
    if (unexplained_restart && !candidate.is_dump() && ledger.problem().empty())
      ledger.problem() = restart_cause() + ", but not when the check was run again";
    if (candidate.samples == 0) ledger.append(Ledger(*check.graph, ledger.problem()));
    if (ledger.status(request.allow_unchecked) == Status::Pass) {
      note_coverage(candidate.is_dump() ? Tried{candidate.samples} : check.tried, check.settings.tolerances, ledger);
      if (!candidate.is_dump() && check.inputs && !check.graph->inputs.empty() && check.inputs->is_generated())
        ledger.note(remark(Code::GeneratedInputs));
    }
    result.candidates.push_back(std::move(ledger).conclude(request.allow_unchecked));
  }
  result.status = status_of(result.candidates);
  if (check.stored.samples > 0) {
    // Nobody asked for the stored outputs to be checked, so what they leave unchecked decides nothing.
    result.candidates.push_back(std::move(check.stored.ledger).conclude(/*allow_unchecked=*/true));
    if (result.candidates.back().status == Status::Diverged) result.status = Status::Diverged;
  }
  return result;
}

}  // namespace nodediff
