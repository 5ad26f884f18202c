#include <algorithm>

#include "engine/support/errors.h"
#include "engine/support/text.h"
#include "engine/trial/deployment.h"

namespace nodediff {
namespace {

constexpr std::size_t kMostAlternatives = 256;

bool announces_alternative(const Event& event) { return event.kind == Event::Kind::AnotherKernel; }

/// Turns what an executor throws into a failure. An error is of this kind.
template <class Work>
auto guarded(Failure::Kind kind_of_error, const Work& work) -> decltype(work()) {
  try {
    auto result = work();
    if (!result && result.failure().kind == Failure::Kind::Error)
      return Failure{kind_of_error, result.failure().message};
    return result;
  } catch (const MachineTrouble&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw OutOfMemory("the machine is out of memory");
  } catch (const Unsupported& error) {
    return Failure{Failure::Kind::Unsupported, error.what()};
  } catch (const std::exception& error) {
    return Failure{kind_of_error, error.what()};
  }
}

Result<std::unique_ptr<Plan>> load(Executor& executor, const Window& window, std::vector<Type> types,
                                   std::span<const Value> inputs, std::span<const Value> constants) {
  if (types.empty()) std::ranges::transform(inputs, std::back_inserter(types), type_of);
  return guarded(Failure::Kind::Unsupported, [&] { return executor.prepare(window, types, constants); });
}

Result<Outputs> run(Plan& plan, const Window& window, std::span<const Value> inputs) {
  return guarded(Failure::Kind::Error, [&] {
    Result<Outputs> outputs = plan.run(inputs);
    if (outputs)
      require(outputs->values.size() == window.outputs.size(), "gave {} instead of {}",
              counted(std::ssize(outputs->values), "output"), window.outputs.size());
    return outputs;
  });
}

/// A deployed window gets copies of the model's own inputs, which it must leave as they are. An inner tensor is the
/// runtime's to reuse.
Result<Outputs> run_guarding_inputs(Plan& plan, const Window& window, const Values& inputs) {
  std::vector<std::string> guarded_names;
  Values fed = inputs;
  for (std::size_t i = 0; i < fed.size() && window.as_deployed; ++i) {
    const Edge& edge = window.graph->edges[window.inputs[i]];
    if (edge.producer != kAbsent) continue;
    fed[i] = copy_of(fed[i]);
    guarded_names.push_back(edge.name);
  }
  Result<Outputs> outputs = run(plan, window, fed);
  if (!outputs) return outputs;
  for (std::size_t i = 0; i < fed.size() && window.as_deployed; ++i) {
    const Edge& edge = window.graph->edges[window.inputs[i]];
    if (edge.producer == kAbsent && !identical(fed[i], inputs[i]))
      outputs->events.push_back({Event::Kind::Overwritten, kAbsent, edge.name});
  }
  std::erase_if(outputs->events, [&](const Event& event) {
    return event.kind == Event::Kind::Overwritten && std::ranges::count(guarded_names, event.text) == 0;
  });
  return outputs;
}

/// One answer, or one for each kernel of an executor that takes turns with several.
Result<std::vector<Outputs>> run_each_kernel(Plan& plan, const Window& window, const Values& inputs) {
  std::vector<Outputs> answers;
  for (bool more = true; more && answers.size() < kMostAlternatives;) {
    Result<Outputs> outputs = run_guarding_inputs(plan, window, inputs);
    if (!outputs) return outputs.failure();
    more = std::erase_if(outputs->events, announces_alternative) > 0;
    answers.push_back(std::move(*outputs));
  }
  return answers;
}

bool have_same_forms(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](const Value& x, const Value& y) { return compare_form(x, y).passed(); });
}

Result<std::vector<Outputs>> run_session(Executor& executor, const Evidence& evidence, std::vector<Values> earlier) {
  const Window& window = evidence.window;
  auto plan = load(executor, window, evidence.types, evidence.inputs, evidence.constants);
  if (!plan) return plan.failure();
  // A runtime may well take only the shapes that it was loaded for, or has first seen.
  const auto again_without = [&](const auto& is_dropped) {
    plan->reset();
    std::erase_if(earlier, is_dropped);
    return run_session(executor, evidence, std::move(earlier));
  };
  const auto has_other_shapes = [&](const Values& run) { return !have_same_forms(run, evidence.inputs); };

  std::vector<Outputs> answers;
  for (std::size_t turn = 0; turn <= earlier.size() + evidence.repeats; ++turn) {
    const bool judged = turn >= earlier.size();
    Result<std::vector<Outputs>> outputs = run_each_kernel(**plan, window, judged ? evidence.inputs : earlier[turn]);
    if (!outputs) {
      if (std::ranges::any_of(earlier, has_other_shapes)) return again_without(has_other_shapes);
      // Nobody has shown an earlier run to be valid, unless this load has taken it before.
      const bool proven = judged || (turn > 0 && std::ranges::equal(earlier[turn], earlier[turn - 1], identical));
      if (!proven) return again_without([](const Values&) { return true; });
      return outputs.failure();
    }
    if (!judged) continue;
    std::erase_if(*outputs, [&](const Outputs& fresh) {
      return std::ranges::any_of(answers, [&](const Outputs& answer) {
        return answer.events.size() == fresh.events.size() &&
               std::ranges::equal(answer.values, fresh.values, identical);
      });
    });
    for (Outputs& fresh : *outputs) {
      // The next run may reuse the plan's buffers.
      for (Value& value : fresh.values) value = evidence.repeats > 0 ? copy_of(value) : value;
      answers.push_back(std::move(fresh));
    }
  }
  return answers;
}

}  // namespace

Value copy_of(const Value& value) {
  if (!value.is_tensor()) return value;
  const Tensor source = value.tensor().dense();
  const Tensor copy(source.dtype(), source.shape());
  std::copy_n(source.bytes(), source.byte_size(), copy.bytes());
  return copy;
}

Result<Outputs> execute(Executor& executor, const Window& window, std::span<const Value> inputs,
                        std::span<const Value> constants) {
  auto plan = load(executor, window, {}, inputs, constants);
  if (!plan) return plan.failure();
  Result<Outputs> outputs = run(**plan, window, inputs);
  for (std::size_t turn = 1; outputs && turn < kMostAlternatives; ++turn) {
    if (std::ranges::none_of(outputs->events, announces_alternative)) break;
    outputs = run(**plan, window, inputs);
  }
  return outputs;
}

Result<std::vector<Outputs>> execute(Executor& executor, const Evidence& evidence) {
  Result<std::vector<Outputs>> answers = run_session(executor, evidence, evidence.earlier);
  if (!answers || !evidence.window.as_deployed || evidence.repeats > 0) return answers;
  // A runtime's outputs would keep its whole arena.
  for (Outputs& answer : *answers) std::ranges::transform(answer.values, answer.values.begin(), copy_of);
  return answers;
}

}  // namespace nodediff
