#include "driver/check/optimiser_passes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "driver/isolation/supervisor.h"
#include "engine/diagnose/agreement.h"
#include "engine/search/reduce.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/deployment.h"

namespace nodediff {
namespace {

constexpr const char* kDisabled = "optimization.disable_specified_optimizers";

/// ONNX Runtime cannot list its passes, and ignores a name that it lacks. The first that helps is blamed, so those that
/// only clear the way for others come last.
// clang-format off
constexpr std::string_view kPasses[]{
    "Pad_Fusion", "ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "ConvActivationFusion", "ConvAddActivationFusion",
    "FuseReluClip", "DivMulFusion", "NotWhereFusion", "LabelEncoderFusion", "GatherToSliceFusion", "GatherToSplitFusion",
    "GatherSliceToSplitFusion", "ReshapeFusion", "WhereDummyDq",
    "GemmActivationFusion", "GemmSumFusion", "GemmTransposeFusion", "MatMulActivationFusion", "MatMulScaleFusion",
    "MatmulTransposeFusion", "MatMul_BatchNormalization_Fusion", "MatMulNBitsFusion", "MatMulAddFusion",
    "AttentionFusion", "GroupQueryAttentionFusion", "EmbedLayerNormFusion", "SkipLayerNormFusion", "BiasGeluFusion",
    "BiasSoftmaxFusion", "BiasDropoutFusion", "GeluApproximation", "FastGeluFusion", "QuickGeluFusion",
    "SimplifiedLayerNormFusion", "GeluFusion", "GeluFusionL1", "GeluFusionL2", "LayerNormFusion", "LayerNormFusionL1",
    "LayerNormFusionL2",
    "ClipQuantRewrite", "ReluQuantRewrite", "DoubleQDQPairsRemover", "QDQPropagationTransformer", "WeightBiasQuantization",
    "QDQFinalCleanupTransformer", "DynamicQuantizeMatMulFusion", "MatMulIntegerToFloatFusion",
    "Avx2WeightS8ToU8Transformer", "QDQS8ToU8Transformer", "QDQSelectorActionTransformer",
    "NchwcTransformer", "NhwcTransformer", "TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider",
    "FuseFp16InitializerToFp32NodeTransformer", "CastChainElimination", "CastElimination", "ExpandElimination",
    "NoopElimination", "PreShapeNodeElimination", "UnsqueezeElimination", "EliminateDropout", "EliminateSlice",
    "EliminateIdentity", "CommonSubexpressionElimination", "ConstantSharing", "ConstantFolding"};
// clang-format on

/// A fault has gone once its error falls four times.
constexpr double kGone = 12;
/// Seconds. A finding that hangs would cost the whole timeout on each try.
constexpr double kPatience = 10;

double worst_decibels(const Values& expected, const Values& actual) {
  double worst = INFINITY;
  for (std::size_t i = 0; i < std::min(expected.size(), actual.size()); ++i) {
    if (expected[i]) worst = std::min(worst, decibels_of(agreement_between(expected[i], actual[i])));
  }
  return worst;
}

std::string names_of(const Items& passes) {
  std::vector<std::string> names;
  for (const std::int32_t pass : passes) names.emplace_back(kPasses[pass]);
  return join(names, ";");
}

Spec without(Spec spec, const Items& passes) {
  std::string& disabled = spec.keys[kDisabled];
  disabled += (disabled.empty() ? "" : ";") + names_of(passes);
  return spec;
}

bool goes_away(const CheckRequest& request, const Spec& spec, const Finding& finding, const Stop& stop) try {
  if (stop && stop()) return false;
  const Evidence& evidence = *finding.evidence;
  const double timeout = finding.kind == FindingKind::Crash ? kPatience : request.timeout;
  const std::unique_ptr<Executor> executor = make_candidate(spec, request.inject, timeout, stop);
  const Result<std::vector<Outputs>> answers = execute(*executor, evidence);
  if (!answers) return false;
  if (evidence.actual.empty()) return true;
  const double before = worst_decibels(evidence.expected, evidence.actual);
  return std::ranges::all_of(*answers, [&](const Outputs& answer) {
    return worst_decibels(evidence.expected, answer.values) > before + kGone;
  });
} catch (const Error&) {
  return false;
} catch (const Unsupported&) {
  return false;
}

/// Those that were blamed before are tried first, since a model repeats its patterns.
Items passes_to_blame(const StillFails& helps, const std::vector<Items>& known) {
  if (const auto again = std::ranges::find_if(known, helps); again != known.end()) return *again;
  Items all(std::size(kPasses));
  std::iota(all.begin(), all.end(), 0);
  if (!helps(all)) return {};
  return without_spares(shortest_suffix(shortest_prefix(all, helps), helps), helps);
}

}  // namespace

void blame_passes(const CheckRequest& request, const Spec& spec, const std::vector<Annotation>& findings,
                  const Stop& stop) {
  if (spec.name != "ort" || spec.get("opt") == "none") return;
  std::vector<Items> known;
  for (const Annotation& annotation : findings) {
    const Finding& finding = annotation.finding;
    if (finding.scope == Scope::Node || finding.kind == FindingKind::Nondeterministic || !finding.evidence ||
        finding.evidence->copy)
      continue;
    const Items passes =
        passes_to_blame([&](const Items& off) { return goes_away(request, without(spec, off), finding, stop); }, known);
    if (stop && stop()) return;
    if (passes.empty()) continue;
    if (std::ranges::count(known, passes) == 0) known.push_back(passes);
    annotation.pass = names_of(passes);
    // It is advice, so the hint stays as it is.
    annotation.diagnoses.push_back(
        remark(Code::OptimiserPass, {finding.pass, "-c " + shell_quote(without(spec, passes).to_string())}));
  }
}

}  // namespace nodediff
