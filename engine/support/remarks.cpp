#include "engine/support/remarks.h"

#include <algorithm>

namespace nodediff {
namespace {

struct Phrase {
  Code code;
  /// Stored in results, so it never changes.
  std::string_view name;
  /// Each {} takes the next parameter.
  std::string_view words;
  /// What joins it to the diagnosis after it, or else to the one before it.
  std::string_view after = {};
  std::string_view before = ", ";
  bool warning = false;
};

constexpr Phrase kPhrases[]{
    {Code::Mismatch, "mismatch", "{}"},
    {Code::Reported, "reported", "{}"},
    {Code::Failed, "failed", "failed: {}"},
    {Code::Unsteady, "unsteady", "the result changes between identical runs", "; in this one: "},
    {Code::InItem, "in-item", "in item {} of the sequence", ": "},
    {Code::OwnFile, "own-file", "only when the model is loaded from its own file", "", "; "},
    {Code::AfterEarlierRuns, "after-earlier-runs", "right when freshly loaded, wrong after earlier runs", ": "},
    {Code::InputOverwritten, "input-overwritten", "the run overwrote the caller's input '{}'"},
    {Code::Unloadable, "unloadable", "each node loads alone, but the executor cannot load the model: {}"},
    {Code::AllZeros, "all-zeros", "all zeros"},
    {Code::PastHalf, "past-half", "overflow: infinite just where the value exceeds float16's range"},
    {Code::Overflow, "overflow", "overflow: infinite where the value is finite"},
    {Code::NanForNumber, "nan-for-number", "NaN where the value is a number"},
    {Code::NumberForNan, "number-for-nan", "a number where the value is NaN"},
    {Code::FiniteForInfinite, "finite-for-infinite", "finite where the value is infinite"},
    {Code::Scaled, "scaled", "scaled by {}"},
    {Code::Offset, "offset", "offset by {}"},
    {Code::Transposed, "transposed", "the last two axes are transposed"},
    {Code::ChannelsLast, "channels-last", "transposed to channels last"},
    {Code::Shifted, "shifted", "shifted by {} along axis {}"},
    {Code::Biased, "biased", "each error could be rounding, but together they are biased {}"},
    {Code::Noisy, "noisy", "each error could be rounding, but together they are too large"},
    {Code::FiniteToo, "finite-too", "{} finite elements are wrong too", "", "; "},
    {Code::NarrowArithmetic, "narrow-arithmetic", "matches {}; accept it with --allow {}"},
    {Code::NarrowArithmetic, "narrow-arithmetic", "matches {}"},
    {Code::OverflowsType, "overflows-type", "overflows {}"},
    {Code::PoorRanges, "poor-ranges",
     "the error is {} times the values, so the calibrated ranges may not suit these inputs"},
    {Code::Clipped, "clipped", "the calibrated range clips these inputs, with an error of {} times the values"},
    {Code::BeyondLoss, "beyond-loss",
     "the error is larger than rounding explains: the SQNR is {} dB, and should be about {} dB"},
    {Code::CopyIsRight, "copy-is-right", "the reference runs this part of the copy well, so the executor is at fault",
     "", "; "},
    {Code::WrongScale, "wrong-scale", "wrong scale: '{}' is {} times the original's"},
    {Code::DroppedBias, "dropped-bias", "the bias '{}' was dropped"},
    {Code::DroppedNode, "dropped-node", "node '{}' ({}) was dropped"},
    {Code::ZeroedConstant, "zeroed-constant", "the constant '{}' became zero"},
    {Code::ClampedConstant, "clamped-constant", "the constant '{}' is clamped to {}, where the original reaches {}"},
    {Code::SaturatedBias, "saturated-bias", "the bias '{}' saturates int32 in {} elements"},
    {Code::ChangedConstant, "changed-constant",
     "'{}' differs from the original's by more than rounding in {} elements"},
    {Code::TransposedConstant, "transposed-constant", "'{}' is the original's, transposed"},
    {Code::LowAgreement, "low-agreement", "the output's SQNR is {} dB, and {} dB is the least accepted (--min-sqnr)"},
    {Code::OptimiserPass, "optimiser-pass", "the optimiser's pass {} does this; avoid it with {}", "", "; "},
    {Code::InvalidCopy, "invalid-copy", "the converted model is invalid: {}"},
    {Code::RefusedCopy, "refused-copy", "the executor refuses this part of the converted model: {}"},
    {Code::ChangedShape, "changed-shape", "the converted model gives {} the shape {}, where the original gives {}"},
    {Code::OtherToken, "other-token", "at step {} the executor chooses token {}, and the reference {}", "", "; "},
    {Code::OnOwnCache, "on-own-cache",
     "each step is right alone, but on the executor's own cache the error builds up to {} of the values"},
    {Code::FoldedConstant, "folded-constant", "the converted model holds a constant with another value for {}", "",
     "; "},
    {Code::InTraining, "in-training", "the module is in training mode, so call eval() first", ": "},
    {Code::ExportFails, "export-fails", "the export fails on these inputs: {}"},
    {Code::FixedInput, "fixed-input", "the export takes input '{}' only as {}, not as {}"},
    {Code::SwappedInputs, "swapped-inputs", "the export's inputs are swapped: {}", "", "; "},
    {Code::SwappedOutputs, "swapped-outputs", "the export's outputs are swapped: {}"},
    {Code::LeftOpen, "left-open", "ONNX leaves this result of {} open, where PyTorch's is definite", "", "; "},
    {Code::RandomExport, "random-export", "the export draws random numbers, and the module does not"},
    {Code::NarrowerExport, "narrower-export",
     "PyTorch computes this in float64 and the export in {}, whose rounding moves these values by about {} of their "
     "size"},
    {Code::OnlyCompiled, "only-compiled",
     "the export agrees with the module run eagerly, but not with what torch.compile makes of it", ": "},
    {Code::OnlyInExport, "only-in-export", "the module does nothing here, but the export does", "", "; "},
    {Code::InCalls, "in-calls", "PyTorch calls {}", "", "; "},
    {Code::FoldedWith, "folded-with", "the export folds it together with {}, which may differ instead", "", "; "},
    {Code::AfterDecision, "after-decision", "Python reads a tensor's value at {}, which tracing freezes", "", "; "},
    {Code::RightOnFirstInputs, "right-on-first-inputs", "it is right on the first inputs", "", "; "},
    {Code::Frozen, "right-on-first-inputs", "it is right on the first inputs, so tracing may have frozen {}", "", "; "},
    {Code::NotInWholeModel, "not-in-whole-model", "the whole model does not show this", "", "; "},

    {Code::SingleElement, "single-element", "a single element"},
    {Code::InBatchItem, "in-batch-item", "only in batch item {}"},
    {Code::InChannel, "in-channel", "only in channel {}"},
    {Code::AtIndex, "at-index", "only at index {} of {}"},
    {Code::InTail, "in-tail", "only in the tail: the last {} elements"},
    {Code::InRowTails, "in-row-tails", "only in the tail: the last {} of each row"},
    {Code::AtBorder, "at-border", "only at the border"},

    {Code::OpenOrder, "open-order", "the order of its results is left open"},
    {Code::Random, "random", "random, so only shape and type were checked"},
    {Code::Tie, "tie", "a value midway between two results was rounded the other way, which is allowed"},
    {Code::OtherResult, "other-result",
     "the operator allows several results, as on a rounding tie, and the reference chose another"},
    {Code::OpenNan, "open-nan",
     "the specification does not say what it makes of NaN, and the reference chose another result"},
    {Code::LongSum, "long-sum", "a long sum is off by no more than adding in another order explains"},
    {Code::UnsettledShape, "unsettled-shape", "the shape of its result depends on rounding"},
    {Code::Printed, "printed", "the saved values are rounded to {}, and right to that place"},
    {Code::FixedPoint, "fixed-point",
     "its errors fit rescaling quantised values in integer arithmetic, which is allowed"},
    {Code::LateBias, "late-bias", "its errors fit adding the bias after rounding to half precision, which is allowed"},
    {Code::SplitSum, "split-sum", "its errors fit rounding partial sums to half precision, which is allowed"},
    {Code::Winograd, "winograd", "its errors fit a fast convolution algorithm (Winograd or FFT), which is allowed"},
    {Code::Strassen, "strassen", "its errors fit a fast matrix product (Strassen's), which is allowed"},
    {Code::DistributedScale, "distributed-scale",
     "its errors fit dequantising as x * scale - zero * scale, which is allowed"},
    {Code::RangeEnds, "range-ends",
     "its errors fit quantising from a minimum and maximum instead of a scale, which is allowed"},
    {Code::UnroundedAddend, "unrounded-addend",
     "a convolution's result is added without being quantised first, which is more precise, and allowed"},
    {Code::UnshiftedExponent, "unshifted-exponent",
     "its errors fit a softmax that rounds before it subtracts the maximum, which is allowed"},
    {Code::ClampedExponent, "clamped-exponent", "the exponential is clamped near 1e-38, which is allowed"},
    {Code::PolynomialErf, "polynomial-erf", "its tiny errors fit a common approximation of erf, which is allowed"},
    {Code::NarrowIntegers, "narrow-integers", "int64 results come as int32, with the right values"},

    {Code::CarriedWider, "carried-wider",
     "half-precision values are carried between nodes at a higher precision, which is allowed"},
    {Code::TiesTogether, "ties-together",
     "nodes that run together put some values on the other side of a rounding tie, which is allowed"},
    {Code::ShapesTogether, "shapes-together",
     "the shape of a result depends on rounding, so its elements were compared node by node only"},
    {Code::BranchNotRun, "branch-not-run",
     "these inputs never enter some branches or loops, so the nodes inside were not run"},
    {Code::CutShort, "cut-short", "what the check did not reach may hold other faults"},
    {Code::SliceRefused, "slice-refused",
     "the executor would not load some parts cut from the model, so those nodes ran together only in the whole"
     " model"},
    {.code = Code::ShapesFolded,
     .name = "shapes-folded",
     .words = "the executor loads the model only once a simplifier has folded its arithmetic on shapes, so it was "
              "checked that way; the file itself gives: {}",
     .warning = true},
    {Code::Coverage, "coverage", "tried {}; {}"},
    {Code::ByDefault, "by-default", "it uses {} by default, which is accepted; {} turns that off"},
    {Code::GeneratedInputs, "generated-inputs", "the inputs were generated, so confirm with real ones (--inputs)"},
    {Code::FixedTolerance, "fixed-tolerance", "errors within your tolerance passed, whatever their cause"},
    {Code::Accepted, "accepted", "findings that you accepted do not count"},
    {Code::OutputMismatch, "output-mismatch", "'{}' differs outright: {}"},
    {Code::Drift, "drift", "every node is right, yet the outputs drift apart as rounding errors grow"},
    {Code::DriftFlipsChoice, "drift",
     "every node is right, yet the outputs drift apart as rounding errors grow; {} ({}) is the first where they can "
     "flip a choice"},
    {Code::DriftAmplified, "drift",
     "every node is right, yet the outputs drift apart as rounding errors grow; {} ({}) amplifies them most, {} times"},
    {Code::CoarseOutputs, "coarse-outputs",
     "rounding could explain up to {}% at the outputs, so a smaller fault that needs several layers together would "
     "go unseen"},
    {Code::Renamed, "renamed", "not compared, since the name means something else in the converted model: {}"},
    {Code::PairedByValue, "paired-by-value",
     "matched by their values, since their names did not tell which is which: {}"},
    {.code = Code::FixedDimension,
     .name = "fixed-dimension",
     .words = "the converted model fixes {} at {}, where the original leaves it open",
     .warning = true},
    {.code = Code::TrainingMode,
     .name = "training-mode",
     .words = "in training mode, which an export does not follow: {}; call eval() first",
     .warning = true},
    {.code = Code::ClippedTensor,
     .name = "clipped-tensor",
     .words = "the calibrated ranges clip these inputs, first at '{}'; calibrate on data like them, or give --inputs",
     .warning = true},
    {Code::KeepPrecise, "keep-precise", "keep in higher precision: {}"},
    {Code::EvenLoss, "even-loss", "the error is spread evenly: no node stands out to keep in higher precision"},
    {Code::LossInWeights, "loss-in-weights",
     "rounding the weights causes {} of the loss, so more bits or smaller blocks for them would help most"},
    {Code::LossInWholeWeights, "loss-in-per-tensor-weights",
     "rounding the weights causes {} of the loss, and each tensor has a single scale: per-channel scales would help "
     "most"},
    {Code::LossInRanges, "loss-in-ranges",
     "rounding the activations causes {} of the loss, so tighter calibration or 16 bits for them would help most"},
    {Code::LossInClipping, "loss-in-clipping",
     "clipping the activations causes {} of the loss, so calibrating on data like these inputs would help most"},
    {Code::OutputNoise, "output-noise", "at the outputs the SQNR is {} dB"},
    {.code = Code::HighOutputNoise,
     .name = "high-output-noise",
     .words = "at the outputs the SQNR is {} dB",
     .warning = true},
};

const Phrase& phrase_of(Code code) { return *std::ranges::find(kPhrases, code, &Phrase::code); }

/// Phrases of one name say the same with more or less detail, and so differ in their number of parameters.
const Phrase& phrase_of(const Remark& remark) {
  const auto* found = std::ranges::find_if(kPhrases, [&](const Phrase& phrase) {
    return phrase.name == remark.code && std::ranges::count(phrase.words, '{') == std::ssize(remark.parameters);
  });
  return found != std::end(kPhrases) ? *found : phrase_of(Code::Reported);
}

}  // namespace

Remark remark(Code code, std::vector<std::string> parameters) {
  return {std::string(phrase_of(code).name), std::move(parameters)};
}

bool is(const Remark& remark, Code code) { return remark.code == phrase_of(code).name; }

const Remark* find_remark(std::span<const Remark> remarks, Code code) {
  const auto found = std::ranges::find(remarks, phrase_of(code).name, &Remark::code);
  return found != remarks.end() ? &*found : nullptr;
}

bool is_warning(const Remark& remark) { return phrase_of(remark).warning; }

std::string words_of(const Remark& remark) {
  std::string words = remark.place.empty() ? "" : remark.place + ": ";
  std::string_view rest = phrase_of(remark).words;
  for (const std::string& parameter : remark.parameters) {
    const std::size_t gap = rest.find("{}");
    if (gap == std::string_view::npos) break;
    words.append(rest.substr(0, gap)).append(parameter);
    rest.remove_prefix(gap + 2);
  }
  return words.append(rest);
}

void set_diagnoses(Finding& finding, std::vector<Remark> diagnoses) {
  finding.diagnoses = std::move(diagnoses);
  finding.hint.clear();
  std::string_view after;
  for (const Remark& diagnosis : finding.diagnoses) {
    if (!finding.hint.empty()) finding.hint += after.empty() ? phrase_of(diagnosis).before : after;
    finding.hint += words_of(diagnosis);
    after = phrase_of(diagnosis).after;
  }
}

void lead_with(Finding& finding, Remark diagnosis) {
  finding.diagnoses.insert(finding.diagnoses.begin(), std::move(diagnosis));
  set_diagnoses(finding, finding.diagnoses);
}

void end_with(Finding& finding, Remark diagnosis) {
  finding.diagnoses.push_back(std::move(diagnosis));
  set_diagnoses(finding, finding.diagnoses);
}

}  // namespace nodediff
