#include "driver/mix/search.h"

#include <algorithm>
#include <cmath>

#include "engine/attribution/apportion.h"
#include "engine/evaluate/reference.h"
#include "engine/support/errors.h"
#include "executors/cpu/cpu.h"

namespace nodediff::mix_precision {

Values run_reference(const Graph& model, const Values& inputs) {
  Reference reference(model, cpu::oracle());
  reference.pin(model.inputs, inputs);
  return reference.get(model.outputs);
}

std::vector<Agreement> agreements_of(const Graph& original, const Mixture& mixture, const Known& known,
                                     const Values& actual) {
  std::vector<Agreement> agreements;
  for (std::size_t i = 0; i < mixture.outputs.size(); ++i) {
    const int match = mixture.outputs[i];
    if (match == kAbsent) continue;
    const ValueId output = original.outputs[match];
    agreements.push_back(actual.empty() ? Agreement{original.edges[output].name, kNoAgreement}
                                        : known.metrics.measure(output, known.outputs[match], actual[i].dense()));
  }
  known.release();
  return agreements;
}

std::vector<Agreement> measure(const Graph& original, const Mixture& mixture, const Known& known,
                               const Graph& model) try {
  return agreements_of(original, mixture, known, run_reference(model, inputs_for(mixture, model, known.inputs)));
} catch (const InvalidInputs&) {
  return agreements_of(original, mixture, known, {});
}

double worst_of(const std::vector<Agreement>& agreements) {
  double worst = INFINITY;
  for (const Agreement& agreement : agreements) worst = std::min(worst, decibels_of(agreement));
  return worst;
}

std::optional<double> unless_exact(double decibels) {
  return std::isinf(decibels) ? std::nullopt : std::optional(decibels);
}

Search::Search(const Graph& original, Mixture& mixture, std::span<const Known> samples, std::function<void()> count)
    : original_(original), mixture_(mixture), count_(std::move(count)) {
  for (const Known& sample : samples) samples_.push_back(&sample);
}

Items Search::forced() const {
  Items parts;
  for (std::int32_t i = 0; i < std::ssize(mixture_.parts); ++i) {
    if (mixture_.parts[i].keep_precise) parts.push_back(i);
  }
  return parts;
}

Attempt Search::attempt(const Items& precise, double target) {
  const std::shared_ptr<const Graph> model = mixture_.model(precise);
  double worst = INFINITY;
  double best = -INFINITY;
  for (auto sample = samples_.begin(); sample != samples_.end(); ++sample) {
    count_();
    ++passes_;
    const double sqnr = worst_of(measure(original_, mixture_, **sample, *model));
    worst = std::min(worst, sqnr);
    best = std::max(best, sqnr);
    if (sqnr >= target) continue;
    std::rotate(samples_.begin(), sample, sample + 1);
    break;
  }
  spread_ = std::isfinite(best) ? best - worst : 0;
  const Mixture::Kept kept = mixture_.kept(precise);
  return attempts.emplace_back(Attempt{std::ssize(kept.nodes), kept.work, unless_exact(worst)});
}

std::optional<Items> Search::cheapest(double target, int passes) {
  const std::vector<StretchLoss>& parts = mixture_.parts;
  const auto cost = [&](std::int32_t part) {
    return parts[part].work + mixture_.overhead / static_cast<double>(parts.size());
  };
  Items order;
  for (std::int32_t i = 0; i < std::ssize(parts); ++i) {
    if (!parts[i].keep_precise) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::int32_t part) { return noise_of(parts[part].effect) / cost(part); });
  const auto with_forced = [&](Items chosen) {
    std::ranges::copy(forced(), std::back_inserter(chosen));
    return chosen;
  };
  const auto reaches = [&](const Items& chosen) {
    return attempt(with_forced(chosen), target).sqnr.value_or(INFINITY) >= target;
  };
  if (order.empty()) return std::nullopt;

  // The reducer shrinks a list for as long as it "fails", which here means that it reaches the target.
  Items chosen = shortest_prefix(order, reaches);
  if (chosen.size() == order.size() && !reaches(chosen)) return std::nullopt;
  std::ranges::stable_sort(chosen, {}, cost);
  const int last = passes_ + passes;
  return with_forced(without_spares(chosen, [&](const Items& fewer) { return passes_ < last && reaches(fewer); }));
}

}  // namespace nodediff::mix_precision
