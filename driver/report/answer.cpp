#include "driver/report/answer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/summary.h"
#include "engine/arithmetic/allowances.h"
#include "engine/diagnose/agreement.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Texts = std::vector<std::string>;

/// In decibels. Only the user can say whether an error of over 0.1% will do, however legal it is.
constexpr double kBeyondDoubt = 60;
/// A fault that leaves the outputs so much better than they are makes under a quarter of their error.
constexpr double kMinorPart = 12;

struct Remedy {
  Code diagnosis;
  std::string_view step;
};

constexpr std::string_view kConvertAgain = "the conversion changed the model, so fix that and convert it again";
constexpr std::string_view kMix = "keep those nodes in higher precision; 'nodediff mix' writes such a model";
constexpr std::string_view kCalibrate = "calibrate again, on data like these inputs";

/// The first row that a finding has a diagnosis of applies.
constexpr Remedy kRemedies[]{
    {Code::InTraining, "call eval() on the module, and export it again"},
    {Code::OnlyCompiled, "the export is right; check what torch.compile makes of the module"},
    {Code::FixedInput, "export it again, with open dimensions for that input"},
    {Code::SwappedInputs, "export it again, with input_names in the order of the arguments"},
    {Code::SwappedOutputs, "export it again, with output_names in the order of the results"},
    {Code::OverflowsType, kMix},
    {Code::ZeroedConstant, kMix},
    {Code::ClampedConstant, kMix},
    {Code::Clipped, kCalibrate},
    {Code::PoorRanges, kCalibrate},
    {Code::WrongScale, kConvertAgain},
    {Code::DroppedBias, kConvertAgain},
    {Code::DroppedNode, kConvertAgain},
    {Code::ChangedConstant, kConvertAgain},
    {Code::TransposedConstant, kConvertAgain},
    {Code::FoldedConstant, kConvertAgain},
    {Code::ChangedShape, kConvertAgain},
    {Code::InvalidCopy, kConvertAgain},
    {Code::LowAgreement, "run it in higher precision; if that error is acceptable, lower --min-sqnr"},
};

bool says(const Finding& finding, Code code) { return find_remark(finding.diagnoses, code) != nullptr; }

bool is_fault(const Cause& cause) { return cause.worst->kind != FindingKind::Precision; }

bool misses_outputs(const Cause& cause) { return cause.effect && !cause.effect->sqnr && cause.all_measured; }

bool ends_a_run(const Finding& finding) {
  return (finding.kind == FindingKind::Crash && !is_hidden(finding)) || says(finding, Code::FixedInput);
}

/// Whether it was found on inputs that the outputs were not measured on.
bool needs_other_inputs(const Finding& finding) {
  return !finding.trigger.empty() || (finding.sample == 0 && !finding.inputs.empty());
}

class Answering {
 public:
  Answering(const CheckResult& result, const CandidateResult& candidate)
      : result_(result), candidate_(candidate), causes_(causes_to_show(candidate.findings)) {
    for (const Agreement& output : candidate.outputs) decibels_ = std::min(decibels_, decibels_of(output));
  }

  Answer answer() const {
    Answer answer = !causes_.empty() ? of_findings() : candidate_.status == Status::Pass ? of_pass() : of_doubt();
    answer.outputs = outputs_text(candidate_);
    if (answer.outputs.empty())
      answer.outputs = result_.quick ? "not measured, since --quick never runs the whole model" : "not measured";
    // A run that failed gave nothing to measure, and the others must not stand for it.
    if (!candidate_.outputs.empty() && std::ranges::any_of(candidate_.findings, ends_a_run))
      answer.outputs += ", where the model ran";
    return answer;
  }

 private:
  bool has(Code code) const { return find_remark(candidate_.remarks, code) != nullptr; }

  std::string unchecked_text() const {
    const std::int64_t unchecked = count_nodes(candidate_, Verdict::Unchecked);
    return unchecked == 0 ? "" : counted(unchecked, "node") + " went unchecked";
  }

  Answer of_doubt() const {
    const std::string why = was_cut_short(candidate_)                                 ? "the check was cut short"
                            : checked_nothing(candidate_)                             ? "nothing was checked"
                            : candidate_.problem.empty() && !unchecked_text().empty() ? unchecked_text()
                                                                                      : "the check is incomplete";
    return {.cause = "not known, since " + why,
            .next = "do not take this as a pass; remove the obstacle below, and check again"};
  }

  /// What keeps a pass from vouching for the whole model, and what to do about each.
  std::vector<std::pair<std::string, std::string_view>> gaps() const {
    std::vector<std::pair<std::string, std::string_view>> gaps;
    if (has(Code::Accepted) || count_nodes(candidate_, Verdict::Diverged) > 0)
      gaps.emplace_back("there are findings that you accepted", "see that they still do no harm");
    if (!unchecked_text().empty()) gaps.emplace_back(unchecked_text(), "check those nodes in another way");
    if (result_.quick) gaps.emplace_back("nodes were not run together", "check again without --quick");
    if (has(Code::BranchNotRun)) gaps.emplace_back("some branches or loops never ran", "give inputs that reach them");
    if (has(Code::ShapesFolded))
      gaps.emplace_back("the file loads only once simplified", "simplify it, and check that");
    if (has(Code::FixedTolerance))
      gaps.emplace_back("your tolerance passes any error within it", "see that the tolerance suits your use");
    return gaps;
  }

  Answer of_pass() const {
    Texts limits;
    Texts steps;
    for (const auto& [limit, step] : gaps()) {
      limits.push_back(limit);
      steps.emplace_back(step);
    }
    Answer answer{.cause = "no fault was found", .next = "nothing needs fixing"};
    if (!limits.empty()) {
      answer = {.cause = "nothing failed, but " + join(limits, ", and "),
                .next = "this pass is partial: " + join(steps, "; ")};
    } else if (decibels_ > kNoAgreement && decibels_ < INFINITY) {
      answer.cause += candidate_.losses.empty() ? "; that is rounding" : "; that is what the conversion loses";
    }
    if (limits.empty() && decibels_ < kBeyondDoubt) {
      answer.next = "decide whether that error is acceptable";
      if (!candidate_.losses.empty()) answer.next += "; 'nodediff mix' can lower it";
    } else if (limits.empty() && !(candidate_.warnings.empty() && result_.warnings.empty())) {
      answer.next = "read the warnings before you rely on this";
    }
    if (const Remark* generated = find_remark(candidate_.remarks, Code::GeneratedInputs))
      answer.next += "; " + words_of(*generated);
    return answer;
  }

  std::string place_of(const Cause& cause) const {
    if (is_export(candidate_) && !module_text(*cause.worst).empty()) return module_text(*cause.worst);
    // Several findings are listed by name just below, and a PyTorch call's name is its operator's.
    if (candidate_.findings.size() == 1 && candidate_.spec != kTorchSpec) return chain_text(*cause.worst);
    return pattern_text(*cause.worst) +
           (cause.findings.size() > 1 ? text(" and {} more like it", cause.findings.size() - 1) : "");
  }

  /// How it bears on the error that was measured at the outputs; empty if it is what they show.
  std::string bearing_of(const Cause& cause) const {
    const Finding& finding = *cause.worst;
    const std::string inputs = needs_other_inputs(finding)                 ? "other inputs that were tried"
                               : result_.samples > 1 || finding.sample > 0 ? text("sample {}", finding.sample)
                                                                           : "these inputs";
    if (is_hidden(finding)) return ", which the whole model does not show on " + inputs;
    if (misses_outputs(cause)) return ", which does not reach the outputs on " + inputs;
    if (!finding.trigger.empty()) return ", " + trigger_text(finding);
    if (finding.step > 0) return ", " + step_text(finding);
    if (needs_other_inputs(finding) || finding.sample > 0) return ", on " + inputs;
    const bool minor = cause.effect && cause.all_measured && decibels_of(*cause.effect) > decibels_ + kMinorPart;
    return minor && result_.samples == 1 ? ", which makes little of that error" : "";
  }

  std::string words_for(const Cause& cause) const {
    const Finding& finding = *cause.worst;
    if (says(finding, Code::LowAgreement)) return "errors that add up to more than is accepted";
    const std::string place = place_of(cause);
    const std::string bearing = bearing_of(cause);
    if (const Allowance* allowance = find_allowance(finding.allow))
      return text("an approximation in {} that the model does not ask for: {}{}", place, allowance->words, bearing);
    if (!is_fault(cause)) return text("lost precision in {}{}", place, bearing);
    if (says(finding, Code::OverflowsType)) return text("an overflow in {}{}", place, bearing);
    if (finding.kind != FindingKind::Values)
      return text("a fault in {} ({}){}", place, fault_text({.kind = finding.kind}), bearing);
    return text("a fault{} in {}{}", bearing.empty() ? ", not rounding," : "", place, bearing);
  }

  std::string step_for(const Cause& cause) const {
    const Finding& finding = *cause.worst;
    for (const Remedy& remedy : kRemedies) {
      if (says(finding, remedy.diagnosis)) return std::string(remedy.step);
    }
    if (is_stored(candidate_)) return "do not rely on the outputs that are stored with the model; check what made them";
    if (is_export(candidate_)) return "change that code or the exporter's options, and export it again";
    std::string step = is_hidden(finding) || misses_outputs(cause)
                           ? "other inputs may show it, so check real ones before you ship"
                           : "do not ship before it is fixed";
    if (!finding.pass.empty()) step = "switch off the optimiser's pass " + brief(finding.pass, 100);
    if (!finding.save_next.empty()) return step + "; to narrow it, save more tensors";
    if (!finding.reproduce.empty()) return step + "; report it with the reproducer";
    if (finding.nodes.empty() || candidate_.spec == kTorchSpec) return step;
    return step + "; --repro DIR writes a small model for a bug report";
  }

  /// Empty if no finding names an allowance.
  std::string step_for_allowances() const {
    std::set<std::string> names;
    for (const Cause& cause : causes_) {
      if (!cause.worst->allow.empty()) names.insert(brief(cause.worst->allow, 40));
    }
    if (names.empty()) return "";
    const std::string list = join(Texts(names.begin(), names.end()), ",");
    const bool in_python = is_export(candidate_) || candidate_.spec == kTorchSpec;
    return text("if the approximation is acceptable, add {}; if not, turn it off",
                in_python ? text("allow=\"{}\"", list) : "--allow " + list);
  }

  /// It names the first cause, and the first of the other sort, so that lost precision never hides a fault.
  Answer of_findings() const {
    const Cause& first = causes_.front();
    const auto other = std::ranges::find(causes_, !is_fault(first), is_fault);
    Texts causes{words_for(first)};
    if (other != causes_.end()) causes.push_back("also " + words_for(*other));
    if (const auto more = std::ssize(causes_) - std::ssize(causes); more > 0)
      causes.push_back(counted(more, "more cause") + " below");
    if (was_cut_short(candidate_)) causes.emplace_back("the check was cut short, so there may be others");

    auto due = std::ranges::find_if(causes_, is_fault);
    if (due == causes_.end())
      due = std::ranges::find_if(causes_, [](const Cause& cause) { return cause.worst->allow.empty(); });
    Texts steps{due != causes_.end() ? step_for(*due) : "", step_for_allowances()};
    std::erase(steps, "");
    return {.cause = join(causes, "; "), .next = join(steps, "; ")};
  }

  const CheckResult& result_;
  const CandidateResult& candidate_;
  std::vector<Cause> causes_;
  /// Of the worst output.
  double decibels_ = INFINITY;
};

}  // namespace

Answer answer_of(const CheckResult& result, const CandidateResult& candidate) {
  return Answering(result, candidate).answer();
}

}  // namespace nodediff
