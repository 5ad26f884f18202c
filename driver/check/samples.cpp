#include <algorithm>

#include "driver/check/check_state.h"
#include "engine/decode/decode.h"
#include "engine/decode/decoder.h"
#include "engine/support/errors.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/dump/dump.h"

namespace nodediff {
namespace {

CheckSettings settings_of_sample(CheckState& check, int number) {
  const int count = check.inputs->count();
  CheckSettings settings = check.settings_for(count > 1 ? text("sample {} of {}", number + 1, count) : "");
  if (number > 0) settings.seed = mix(settings.seed, number);
  return settings;
}

/// Generated inputs that the reference rejects are made again in other sizes.
Sample check_executors_on_valid_inputs(CheckState& check, int number, const CheckSettings& settings) try {
  Sample sample = check.inputs->sample(number);
  SampleOptions options;
  if (!check.request.quick && !check.live().empty()) options.earlier = check.inputs->earlier(number, sample);
  SampleResult checked = check.check_executors(sample, settings, options, *check.oracle);
  for (std::size_t i = 0; NamedCandidate* candidate : check.live()) {
    Ledger& ledger = checked.candidates[i++];
    for (const Annotation& annotation : ledger.annotations()) {
      if (number > 0) annotation.inputs = sample.summaries;
    }
    candidate->add_sample(std::move(ledger), number);
  }
  if (!check.dead) check.dead = checked.dead;
  check.note({}, checked.warnings);
  return sample;
} catch (const InvalidInputs& error) {
  check.inputs->recover(number, error.what());
  return check_executors_on_valid_inputs(check, number, settings);
}

void decode(CheckState& check, const Sample& prompt, int number, const CheckSettings& settings) try {
  require(!std::ranges::all_of(check.candidates, &NamedCandidate::is_dump),
          "--steps needs an executor; a dump cannot decode");
  std::vector<bool> failed;
  for (NamedCandidate& candidate : check.candidates) {
    if (candidate.executor) failed.push_back(!candidate.ledger.findings().empty());
    for (const Annotation& annotation : candidate.ledger.annotations()) annotation.step = annotation.step.value_or(0);
  }
  const auto report = [&](int step, const Values& inputs, SampleResult checked) {
    std::vector<InputSummary> summaries;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      summaries.push_back({prompt.summaries[i].name, describe(inputs[i]), text("step {}", step)});
    for (std::size_t i = 0; NamedCandidate* candidate : check.live()) {
      Ledger& ledger = checked.candidates[i++];
      for (const Annotation& annotation : ledger.annotations()) {
        annotation.step = step;
        annotation.inputs = summaries;
      }
      if (candidate->ledger.problem().empty()) candidate->ledger.problem() = ledger.problem();
      candidate->ledger.add_variant(std::move(ledger), number);
    }
    check.tried.steps = std::max(check.tried.steps, step);
  };
  check_steps(*check.graph, prompt.inputs, check.request.steps, *check.oracle, check.executors(), failed, settings,
              check.copy.graph.get(), report);
} catch (const inputs::NoDecoder& error) {
  require(check.request.inputs.many_models, "{}: {}", check.request.model, error.what());
  check.note({error.what()});
}

}  // namespace

void check_samples(CheckState& check) {
  InputSource& source = *check.inputs;
  if (check.request.steps > 0) source.set_sizes(inputs::kPromptSizes);
  for (int number = 0; number < source.count() && (number == 0 || !check.is_stopped()); ++number) {
    const CheckSettings settings = settings_of_sample(check, number);
    const Sample sample = check_executors_on_valid_inputs(check, number, settings);
    for (auto& [candidate, dump] : check.dumps)
      dump.check(*candidate, number, dump.source == check.inputs ? &sample.inputs : nullptr, *check.oracle, settings);
    if (dump::holds_results(sample.stored, *check.graph))
      check.stored.add_sample(check_stored(*check.graph, sample.stored, sample.inputs, *check.oracle, settings),
                              number);
    if (number == 0) check.result.inputs = sample.summaries;
    check.note(sample.notes, sample.warnings);
    if (check.request.steps > 0) decode(check, sample, number, settings);
  }
  // A later dump may hold more runs than the first.
  for (auto& [candidate, dump] : check.dumps) {
    for (int number = source.count(); number < dump.source->count() && !check.is_stopped(); ++number)
      dump.check(*candidate, number, nullptr, *check.oracle, settings_of_sample(check, number));
  }
}

}  // namespace nodediff
