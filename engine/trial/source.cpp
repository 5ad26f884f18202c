#include "engine/trial/source.h"

#include "engine/trial/deployment.h"
#include "engine/trial/trial.h"

namespace nodediff {
namespace {

constexpr int kAnyConcurrency = 1 << 20;

auto occupy(std::counting_semaphore<>& slots) {
  slots.acquire();
  return std::unique_ptr<std::counting_semaphore<>, decltype([](auto* held) { held->release(); })>(&slots);
}

}  // namespace

Source::Source(ExecutorTraits declared, const CheckSettings& settings)
    : traits(std::move(declared)),
      conditions_{.arithmetic = traits.arithmetic | settings.allowed, .strict = traits.strict},
      stopped_(settings.stopped) {}

Result<Outputs> Source::run(const Evidence& evidence) {
  Result<std::vector<Outputs>> all = answers(evidence);
  // Of several kernels, the usual one answers last.
  return all ? Result<Outputs>(std::move(all->back())) : all.failure();
}

Subgraph Source::cut(const Structure& structure, const Members& members, const std::vector<char>& bypassed,
                     Quantisers quantisers) const {
  return {cut_window(structure, members, bypassed, quantisers)};
}

std::shared_ptr<Question> Source::ask(const Context& context, Subgraph subgraph) const {
  Conditions within = conditions(subgraph.window.nodes);
  return ask_within_rounding(context, std::move(subgraph.window), std::move(within));
}

std::unique_ptr<Source> Source::inside(NodeId /*owner*/, const Graph& /*body*/,
                                       const CheckSettings& /*settings*/) const {
  return nullptr;
}

Stretch Source::run_stretch(const Context& /*context*/, std::size_t /*number*/) {
  throw std::logic_error("this source plans no stretches");
}

Conditions Source::conditions(std::span<const NodeId> within) const {
  const std::scoped_lock lock(mutex_);
  Conditions conditions = conditions_;
  for (const NodeId node : within) {
    if (const auto found = fitted_.find(node); found != fitted_.end()) conditions.fitted.insert(*found);
  }
  return conditions;
}

void Source::learn(NodeId node, const Judgement& judgement) {
  const std::scoped_lock lock(mutex_);
  if (judgement.fitted != NodeArithmetic()) fitted_[node] = judgement.fitted;
}

void Source::assume(Arithmetics fitted) {
  const std::scoped_lock lock(mutex_);
  fitted_ = std::move(fitted);
}

LiveSource::LiveSource(Executor& executor, const CheckSettings& settings)
    : Source(executor.traits(), settings),
      executor_(executor),
      slots_(traits.concurrency > 0 ? traits.concurrency : kAnyConcurrency) {}

Result<std::vector<Outputs>> LiveSource::answers(const Evidence& evidence) {
  if (evidence.copy) return answers(*evidence.copy);
  const Window& window = evidence.window;
  if (window.nodes.empty() && !window.untouched)
    return std::vector<Outputs>{{evidence.inputs.empty() ? evidence.constants : evidence.inputs}};
  const auto slot = occupy(slots_);
  ++loads;
  return execute(executor_, evidence);
}

std::vector<std::optional<Outputs>> LiveSource::run_together(std::span<const Evidence* const> windows) {
  const auto slot = occupy(slots_);
  int loaded = 0;
  auto outputs = executor_.run_together(windows, loaded);
  loads += loaded;
  return outputs;
}

std::unique_ptr<Source> LiveSource::inside(NodeId /*owner*/, const Graph& /*body*/,
                                           const CheckSettings& settings) const {
  return std::make_unique<LiveSource>(executor_, settings);
}

}  // namespace nodediff
