#include "engine/trial/source.h"

#include "engine/trial/deployment.h"
#include "engine/trial/packer.h"

namespace nodediff {
namespace {

constexpr int kAnyConcurrency = 1 << 20;

auto occupy(std::counting_semaphore<>& slots) {
  slots.acquire();
  return std::unique_ptr<std::counting_semaphore<>, decltype([](auto* held) { held->release(); })>(&slots);
}

/// Plays recorded values back as if it ran.
struct Playback : Executor, Plan {
  explicit Playback(Values played) : values(std::move(played)) {}
  ExecutorTraits traits() const override { return {.fuses = false}; }
  Result<std::unique_ptr<Plan>> prepare(const Window& /*window*/, std::span<const Type> /*inputs*/,
                                        std::span<const Value> /*constants*/) override {
    return std::unique_ptr<Plan>(std::make_unique<Playback>(values));
  }
  Result<Outputs> run(std::span<const Value> /*inputs*/) override { return Outputs{values}; }

  Values values;
};

class Recorded final : private Playback, public Source {
 public:
  Recorded(Values played, Transport transport, const CheckSettings& settings)
      : Playback(std::move(played)), Source(*static_cast<Executor*>(this), settings) {
    is_recording = true;
    conditions_.unseen = conditions_.recorded = transport != Transport::Live;
    conditions_.printed = transport == Transport::Saved;
  }
};

}  // namespace

Source::Source(Executor& executor, const CheckSettings& settings)
    : traits(executor.traits()),
      executor_(executor),
      conditions_{.arithmetic = traits.arithmetic | settings.allowed, .strict = traits.strict},
      stopped_(settings.stopped),
      slots_(traits.concurrency > 0 ? traits.concurrency : kAnyConcurrency) {}

Result<Outputs> Source::run(const Evidence& evidence) {
  Result<std::vector<Outputs>> all = answers(evidence);
  // Of several kernels, the usual one answers last.
  return all ? Result<Outputs>(std::move(all->back())) : all.failure();
}

Result<std::vector<Outputs>> Source::answers(const Evidence& evidence) {
  if (evidence.copy) return answers(*evidence.copy);
  const Window& window = evidence.window;
  if (window.nodes.empty() && !window.untouched && !is_recording)
    return std::vector<Outputs>{{evidence.inputs.empty() ? evidence.constants : evidence.inputs}};
  const auto slot = occupy(slots_);
  ++loads;
  return execute(executor_, evidence);
}

std::vector<std::optional<Outputs>> Source::run_together(std::span<const Evidence* const> windows) {
  auto* packer = dynamic_cast<Packer*>(&executor_);
  if (packer == nullptr) return {};
  const auto slot = occupy(slots_);
  int loaded = 0;
  auto outputs = packer->run_together(windows, loaded);
  loads += loaded;
  return outputs;
}

Subgraph Source::cut(const Structure& structure, const Members& members, const std::vector<char>& bypassed,
                     Quantisers quantisers) const {
  return {cut_window(structure, members, bypassed, quantisers)};
}

std::shared_ptr<Question> Source::ask(const Context& context, Subgraph subgraph) const {
  Conditions within = conditions(subgraph.window.nodes);
  return ask_within_rounding(context, std::move(subgraph.window), std::move(within));
}

std::unique_ptr<Source> Source::inside(NodeId /*owner*/, const Graph& /*body*/, const CheckSettings& settings) const {
  return std::make_unique<Source>(executor_, settings);
}

Conditions Source::conditions(std::span<const NodeId> within) const {
  const std::scoped_lock lock(mutex_);
  Conditions conditions{conditions_.arithmetic, {}, conditions_.unseen, conditions_.recorded, conditions_.printed,
                        conditions_.strict};
  for (const NodeId node : within) {
    if (const auto found = conditions_.fitted.find(node); found != conditions_.fitted.end())
      conditions.fitted.insert(*found);
  }
  return conditions;
}

void Source::learn(NodeId node, const Judgement& judgement) {
  const std::scoped_lock lock(mutex_);
  if (judgement.fitted != NodeArithmetic()) conditions_.fitted[node] = judgement.fitted;
}

std::unique_ptr<Source> recorded_source(Values values, Transport transport, const CheckSettings& settings) {
  return std::make_unique<Recorded>(std::move(values), transport, settings);
}

}  // namespace nodediff
