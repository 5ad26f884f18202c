#include "engine/attribution/losses.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/analysis/work.h"
#include "engine/attribution/apportion.h"
#include "engine/diagnose/agreement.h"
#include "engine/ir/ops/quantized.h"
#include "engine/support/errors.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/copy/conversion.h"

namespace nodediff {
namespace {

/// A stretch stands out when it adds this many times the noise of the median one: 6 dB.
constexpr double kStandsOut = 4;
/// About a second of the reference, in multiply-adds. Reading or writing a byte takes as long as so many of them, and
/// the smallest node as long as so many.
constexpr double kAffordableWork = 6e10;
constexpr double kWorkPerByte = 10;
constexpr double kWorkPerNode = 2e5;
constexpr double kFewestPasses = 6;
constexpr double kMostPasses = 256;

/// Whether it has quantised matrices or filters with a single scale.
bool has_per_tensor_weights(const Window& window) {
  return std::ranges::any_of(window.nodes, [&](NodeId id) {
    const Node& node = window.graph->nodes[id];
    const auto constant = [&](std::size_t input) {
      return input < node.inputs.size() && node.inputs[input] != kAbsent
                 ? window.graph->edges[node.inputs[input]].constant
                 : Value();
    };
    const auto* product = node.op.get_if<op::IntegerProduct>();
    if (product == nullptr && !node.op.traits().dequantize) return false;
    const Value codes = constant(product != nullptr ? product->b.data : 0);
    const Value scale = constant(product != nullptr ? std::min(product->b.scale, product->b.zero) : 1);
    return codes && scale && codes.tensor().rank() > 1 && scale.tensor().size() == 1;
  });
}

/// Whether the error of this stretch is that of a finding which no narrow type explains.
bool is_fault(const StretchLoss& loss, std::span<const Finding> findings) {
  return loss.keep_precise && !loss.overflow && std::ranges::any_of(findings, [&](const Finding& finding) {
           const auto says = [&](Code code) { return find_remark(finding.diagnoses, code) != nullptr; };
           return finding.tensor == loss.tensor && finding.kind == FindingKind::Values && !says(Code::ZeroedConstant) &&
                  !says(Code::ClampedConstant) && !says(Code::SaturatedBias);
         });
}

class Ranking {
 public:
  Ranking(const Context& context, const Copy& copy, std::vector<StretchLoss>& losses, std::optional<int> passes)
      : context_(context), copy_(copy), metrics_(context.graph, context.reference.get(context.graph.inputs)) {
    const double pass = weigh_nodes();
    passes_ = passes.value_or(static_cast<int>(std::clamp(kAffordableWork / pass, kFewestPasses, kMostPasses)));
    std::map<std::string_view, StretchLoss*> by_tensor;
    for (StretchLoss& loss : losses) by_tensor.emplace(loss.tensor, &loss);
    for (const ValueId pair : copy.pairing.results()) {
      const auto entry = by_tensor.extract(context.graph.edges[copy.pairing.original_of(pair)].name);
      if (entry) study(*entry.mapped(), copy.pairing.stretch_to(pair));
    }
    std::ranges::stable_sort(stretches_, {}, [&](const Lossy& one) {
      return context.graph.edges[one.subgraph.window.outputs.front()].producer;
    });
  }

  /// Gives the remark on the main cause, for a quantised copy.
  std::optional<Remark> measure() {
    std::vector<double> guesses;
    for (const Lossy& stretch : stretches_) guesses.push_back(noise_of(stretch.loss->sqnr));
    const int total = std::min(passes_, static_cast<int>(guesses.size()));
    int done = 0;
    const auto noise_of_group = [&](const Items& group) {
      context_.settings.report("effects", done++, total);
      return noise_with(group);
    };
    const std::vector<double> noises = apportion(guesses, noise_of_group, passes_);

    LossShares all{0, 0, 0};
    double per_tensor = 0;
    for (std::size_t i = 0; i < noises.size(); ++i) {
      const Lossy& stretch = stretches_[i];
      stretch.loss->effect = decibels_of_noise(noises[i]);
      if (!stretch.shares) continue;
      all.weights += noises[i] * stretch.shares->weights;
      all.ranges += noises[i] * stretch.shares->ranges;
      all.clipping += noises[i] * stretch.shares->clipping;
      if (has_per_tensor_weights(*stretch.subgraph.copy)) per_tensor += noises[i] * stretch.shares->weights;
    }
    const double largest = std::max({all.weights, all.ranges, all.clipping});
    if (largest == 0) return std::nullopt;
    const Code of_weights = 2 * per_tensor > all.weights ? Code::LossInWholeWeights : Code::LossInWeights;
    const Code code = largest == all.weights  ? of_weights
                      : largest == all.ranges ? Code::LossInRanges
                                              : Code::LossInClipping;
    return remark(code, {text("{:.0f}%", 100 * largest / (all.weights + all.ranges + all.clipping))});
  }

 private:
  struct Lossy {
    StretchLoss* loss;
    Subgraph subgraph;
    /// If it is quantised.
    std::optional<LossShares> shares;
  };

  /// Gives the cost of a pass.
  double weigh_nodes() {
    double cost = 0;
    for (NodeId id = 0; id < std::ssize(context_.graph.nodes); ++id) {
      const Node& node = context_.graph.nodes[id];
      work_.push_back(0);
      if (context_.structure.role(id) != Structure::Role::Varying) continue;
      const Values inputs = context_.reference.get(node.inputs);
      work_.back() = work_of(node, inputs, context_.reference.get(node.outputs));
      cost += work_.back() + kWorkPerNode;
      for (const Value& input : inputs) cost += kWorkPerByte * static_cast<double>(input.byte_size());
    }
    const double total = std::max(std::accumulate(work_.begin(), work_.end(), 0.0), 1.0);
    for (double& work : work_) work /= total;
    return cost;
  }

  void study(StretchLoss& loss, Subgraph subgraph) {
    for (const NodeId node : subgraph.window.nodes) loss.work += work_[node];
    for (const NodeId node : subgraph.copy->nodes) loss.candidate_nodes.push_back(copy_.converted.nodes[node].name);
    if (loss.overflow || copy_.overflowing_input(context_, *subgraph.copy)) {
      loss.cause = "overflow";
      loss.effect = kNoAgreement;
      return;
    }
    const bool faulty = loss.cause == kFaultCause;
    if (!faulty) loss.cause = "rounding";
    if (!loss.sqnr) return;
    std::optional<LossShares> shares;
    if (!faulty && loss_of(subgraph) == Loss::Quantised) {
      const auto question = copy_.ask(context_, subgraph);
      const CopyContext own(copy_, question->evidence, context_);
      shares = shares_of_loss({context_, own.context, question->evidence, Loss::Quantised});
      loss.cause = shares->cause();
    }
    stretches_.push_back({&loss, std::move(subgraph), shares});
  }

  /// At the worst output, with these stretches from the copy and all else from the original.
  double noise_with(const Items& group) const {
    const Graph& graph = context_.graph;
    std::vector<bool> changed(graph.edges.size());
    std::vector<bool> read(graph.edges.size());
    for (const std::int32_t i : group) {
      const Subgraph& subgraph = stretches_[i].subgraph;
      changed[subgraph.window.outputs.front()] = true;
      for (const ValueId input : subgraph.window.inputs) read[input] = true;
    }
    const auto is_changed = [&](ValueId edge) { return edge != kAbsent && changed[edge]; };
    for (const Node& node : graph.nodes) {
      if (std::ranges::none_of(node.inputs, is_changed)) continue;
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) read[input] = true;
      }
      for (const ValueId output : node.outputs) {
        if (output != kAbsent) changed[output] = true;
      }
    }
    std::vector<ValueId> unchanged = graph.inputs;
    for (ValueId edge = 0; edge < std::ssize(graph.edges); ++edge) {
      if (read[edge] && !changed[edge]) unchanged.push_back(edge);
    }
    Reference altered(graph, context_.reference.oracle);
    altered.pin(unchanged, context_.reference.get(unchanged));

    std::vector<ValueId> outputs;
    std::ranges::copy_if(graph.outputs, std::back_inserter(outputs), is_changed);
    const Values expected = context_.reference.get(outputs);
    try {
      for (const std::int32_t i : group) run_copy(stretches_[i].subgraph, altered);
      const Values actual = altered.get(outputs);
      double noise = 0;
      for (std::size_t i = 0; i < outputs.size(); ++i)
        noise = std::max(noise, noise_of(metrics_.measure(outputs[i], expected[i], actual[i]).sqnr));
      return noise;
    } catch (const InvalidInputs&) {
      // The loss has led to an index or a shape that is invalid.
      return noise_of(kNoAgreement);
    }
  }

  void run_copy(const Subgraph& subgraph, Reference& altered) const {
    // The original's result is about to be replaced, so the right one may stand in for it.
    altered.pin(subgraph.window.outputs, context_.reference.get(subgraph.window.outputs));
    const Context context{context_.graph, context_.structure, altered, context_.settings};
    if (copy_.overflowing_input(context, *subgraph.copy)) throw InvalidInputs("an input overflows");
    const auto question = copy_.ask(context, subgraph);
    const Evidence& evidence = question->evidence;
    const Values results = CopyContext(copy_, evidence, context).reference.get(evidence.copy->window.outputs);
    altered.pin(subgraph.window.outputs, copy_.read(evidence, results).values);
  }

  const Context& context_;
  const Copy& copy_;
  OutputMetrics metrics_;
  int passes_ = 0;
  /// By node of the original, as shares of 1.
  std::vector<double> work_;
  /// Those that have a finite loss, in the original's order.
  std::vector<Lossy> stretches_;
};

/// Marks the fewest that make half of all the noise, as far as they stand out. Gives whether the noise is spread, so
/// that none makes half of it.
bool mark_outstanding(std::vector<StretchLoss>& losses) {
  std::vector<StretchLoss*> noisy;
  double total = 0;
  for (StretchLoss& loss : losses) {
    loss.keep_precise = loss.keep_precise || loss.overflow;
    if (!loss.sqnr || !loss.effect || loss.cause == kFaultCause) continue;
    noisy.push_back(&loss);
    total += noise_of(loss.effect);
  }
  double kept = 0;
  for (StretchLoss* loss : noisy) {
    if (kept >= total / 2 || noise_of(loss->effect) < kStandsOut * noise_of(noisy[noisy.size() / 2]->effect)) break;
    loss->keep_precise = true;
    kept += noise_of(loss->effect);
  }
  return !noisy.empty() && noise_of(noisy.front()->effect) < total / 2;
}

}  // namespace

void sort_by_effect(std::vector<StretchLoss>& losses) {
  std::ranges::stable_sort(losses, {}, [](const StretchLoss& loss) {
    return std::pair(loss.effect.value_or(INFINITY), loss.overflow ? -INFINITY : loss.sqnr.value_or(INFINITY));
  });
  double after = 0;
  for (auto loss = losses.rbegin(); loss != losses.rend(); ++loss) {
    loss->restored = decibels_of_noise(after);
    after += noise_of(loss->effect);
  }
}

std::vector<Remark> rank_losses(const Context& context, const Copy& copy, Ledger& ledger, std::optional<int> passes) {
  std::vector<StretchLoss>& losses = ledger.losses();
  if (losses.empty()) return {};
  for (StretchLoss& loss : losses) {
    if (is_fault(loss, ledger.findings())) loss.cause = kFaultCause;
  }
  std::optional<Remark> source;
  try {
    source = Ranking(context, copy, losses, passes).measure();
  } catch (const std::runtime_error&) {
    // The reference lacks an operator of the copy, or the memory. The verdicts stand, and the losses go by their SQNR.
    for (StretchLoss& loss : losses) loss.effect.reset();
  }
  sort_by_effect(losses);
  const bool spread = mark_outstanding(losses);
  // Beside a fault, advice on rounding would point the wrong way.
  if (losses.front().cause == kFaultCause) return {};

  std::vector<std::string> nodes;
  for (const StretchLoss& loss : losses) {
    for (const std::string& node : loss.nodes) {
      if (loss.keep_precise && loss.cause != kFaultCause && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
    }
  }
  std::vector<Remark> advice;
  if (!nodes.empty()) advice.push_back(remark(Code::KeepPrecise, {first_few(nodes)}));
  if (nodes.empty() && spread) advice.push_back(remark(Code::EvenLoss));
  if (source) advice.push_back(*source);
  return advice;
}

}  // namespace nodediff
