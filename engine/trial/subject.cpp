#include "engine/trial/subject.h"

namespace nodediff {
namespace {

constexpr int kAnyConcurrency = 1 << 20;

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

class Recorded final : private Playback, public Subject {
 public:
  Recorded(Values played, Origination origination, const CheckSettings& settings)
      : Playback(std::move(played)), Subject(*static_cast<Executor*>(this), settings) {
    is_recording = true;
    conditions_.recorded = conditions_.printed = origination == Origination::Saved;
  }
};

}  // namespace

Subject::Subject(Executor& executor, const CheckSettings& settings)
    : traits(executor.traits()),
      executor_(executor),
      conditions_{.arithmetic = traits.arithmetic | settings.allowed},
      slots_(traits.concurrency > 0 ? traits.concurrency : kAnyConcurrency) {}

Result<Outputs> Subject::run(const Evidence& evidence) {
  if (evidence.copy) return run(*evidence.copy);
  const Window& window = evidence.window;
  if (window.nodes.empty() && !window.untouched && !is_recording)
    return Outputs{evidence.inputs.empty() ? evidence.constants : evidence.inputs};
  slots_.acquire();
  const std::unique_ptr<std::counting_semaphore<>, decltype([](auto* slots) { slots->release(); })> slot(&slots_);
  return execute(executor_, window, evidence.inputs, evidence.constants);
}

Excerpt Subject::cut(const Structure& structure, const Members& members, const std::vector<char>& healed,
                     Quantisers quantisers) const {
  return {cut_window(structure, members, healed, quantisers)};
}

std::shared_ptr<Question> Subject::ask(const Scene& scene, Excerpt excerpt) const {
  Conditions within = conditions(excerpt.window.nodes);
  return ask_within_rounding(scene, std::move(excerpt.window), std::move(within));
}

std::unique_ptr<Subject> Subject::inside(NodeId /*owner*/, const Graph& /*body*/, const CheckSettings& settings) const {
  return std::make_unique<Subject>(executor_, settings);
}

Conditions Subject::conditions(std::span<const NodeId> within) const {
  const std::scoped_lock lock(mutex_);
  Conditions conditions{conditions_.arithmetic, {}, conditions_.recorded, conditions_.printed};
  for (const NodeId node : within) {
    if (const auto found = conditions_.gains.find(node); found != conditions_.gains.end())
      conditions.gains.insert(*found);
  }
  return conditions;
}

void Subject::set_gain(NodeId node, double gain) {
  const std::scoped_lock lock(mutex_);
  conditions_.gains[node] = gain;
}

std::unique_ptr<Subject> recorded_subject(Values values, Origination origination, const CheckSettings& settings) {
  return std::make_unique<Recorded>(std::move(values), origination, settings);
}

}  // namespace nodediff
