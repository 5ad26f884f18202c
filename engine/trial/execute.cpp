#include "engine/support/errors.h"
#include "engine/support/text.h"
#include "nodediff/executor.h"

namespace nodediff {

Result<Outputs> execute(Executor& executor, const Window& window, std::span<const Value> inputs,
                        std::span<const Value> constants) {
  std::vector<Type> types;
  types.reserve(inputs.size());
  for (const Value& input : inputs) types.push_back(type_of(input));
  Failure::Kind kind_of_error = Failure::Kind::Unsupported;
  try {
    auto plan = executor.prepare(window, types, constants);
    if (!plan) {
      const Failure& failure = plan.failure();
      return failure.kind == Failure::Kind::Error ? Failure{kind_of_error, failure.message} : failure;
    }
    kind_of_error = Failure::Kind::Error;
    Result<Outputs> outputs = (*plan)->run(inputs);
    if (outputs)
      require(outputs->values.size() == window.outputs.size(), "gave {} instead of {}",
              counted(std::ssize(outputs->values), "output"), window.outputs.size());
    return outputs;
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

}  // namespace nodediff
