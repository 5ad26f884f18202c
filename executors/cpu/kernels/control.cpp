#include "engine/ir/ops/control.h"

#include <algorithm>
#include <map>

#include "engine/ir/shapes.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/loops.h"
#include "executors/cpu/kernels/rearrange.h"

namespace nodediff::cpu {
namespace {

const Graph& body_of(const Call& call, std::size_t position = 0) { return *call.node()->bodies.at(position); }

Values run_body(Call& call, const Graph& body, Values inputs, std::int64_t iteration = 0) {
  const auto captures = call.values().last(body.captures);
  inputs.insert(inputs.end(), captures.begin(), captures.end());
  return call.run(body, inputs, iteration);
}

void set_all(Call& call, const Values& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) call.set(i, outputs[i]);
}

bool is_true(const Value& condition) {
  const Tensor& tensor = condition.tensor();
  if (tensor.dtype() != DType::Bool || tensor.size() != 1)
    fail("a condition must be one bool, not {}", describe(tensor));
  return tensor.to_integers()[0] != 0;
}

/// One element, with as many axes as the body declares for that input.
Tensor counter(const Graph& body, std::size_t input, DType dtype, std::int64_t value) {
  const Type& type = body.edges[body.inputs[input]].type;
  return Tensor::of_integers(dtype, Shape(type.dimensions ? type.dimensions->size() : 0, 1), {value});
}

/// With no iteration to go by, the type of a result is what the body declares.
DType declared_dtype(const Graph& body, std::size_t output) {
  const Edge& edge = body.edges[body.outputs[output]];
  if (edge.type.dtype == DType::Undefined) unsupported("the body never runs, and gives no type for '{}'", edge.name);
  return edge.type.dtype;
}

Tensor stack_results(const Graph& body, std::size_t output, std::vector<Tensor> results, std::int64_t axis) {
  if (!results.empty()) return stacked(std::move(results), axis);
  Shape shape;
  for (const Dimension& dimension : body.edges[body.outputs[output]].type.dimensions.value_or(std::vector<Dimension>{}))
    shape.push_back(std::max<std::int64_t>(dimension.size, 0));
  shape.insert(shape.begin() + resolve_axis(axis, std::ssize(shape) + 1), 0);
  return {declared_dtype(body, output), shape};
}

void branch(const op::If& op, Call& call) {
  set_all(call, run_body(call, body_of(call, is_true(call.value(0)) ? op.then_body : op.else_body), {}));
}

void loop(const op::Loop& op, Call& call) {
  const Graph& body = body_of(call);
  const auto given = [&](std::size_t input) { return input < call.size() - body.captures && call.has(input); };
  require(given(0) || given(1), "the loop has neither a trip count nor a condition, so it never ends");
  const std::int64_t trips = given(0) ? call.integer(0) : op::Loop::kMostIterations + 1;
  bool condition = !given(1) || is_true(call.value(1));
  Values carried;
  for (std::size_t i = 0; i < op.carried; ++i) carried.push_back(call.value(2 + i));
  std::vector<std::vector<Tensor>> results(call.output_count() - op.carried);
  // A sequence that only grows is carried as its last item, since copying it all each time would take quadratic time.
  std::map<std::size_t, std::vector<Tensor>> set_aside;
  for (std::size_t i = 0; i < op.carried; ++i) {
    if (carried[i].kind() == Value::Kind::Sequence && only_appends(body, 2 + i, 1 + i)) set_aside[i];
  }
  TripCounter counted_trips(given(0) && (!given(1) || (condition && keeps_condition(body))) ? trips : 0);
  for (std::int64_t iteration = 0; iteration < trips && (condition || !given(1)); ++iteration) {
    counted_trips.count();
    for (auto& [i, earlier] : set_aside) {
      const std::vector<Tensor>& items = carried[i].items();
      if (items.size() < 2) continue;
      earlier.insert(earlier.end(), items.begin(), items.end() - 1);
      require_memory(earlier.size() * kTensorOverhead);
      carried[i] = Value::sequence(carried[i].dtype(), {items.back()});
    }
    Values inputs{counter(body, 0, DType::Int64, iteration), counter(body, 1, DType::Bool, condition ? 1 : 0)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Values outputs = run_body(call, body, std::move(inputs), iteration);
    condition = is_true(outputs[0]);
    std::copy_n(outputs.begin() + 1, op.carried, carried.begin());
    for (std::size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[1 + op.carried + i].tensor());
  }
  for (auto& [i, items] : set_aside) {
    items.insert(items.end(), carried[i].items().begin(), carried[i].items().end());
    carried[i] = Value::sequence(carried[i].dtype(), std::move(items));
  }
  set_all(call, carried);
  for (std::size_t i = 0; i < results.size(); ++i)
    call.set(op.carried + i, stack_results(body, 1 + op.carried + i, std::move(results[i]), 0));
}

Values scan_once(const op::Scan& op, Call& call, const Values& operands, std::int64_t first_iteration) {
  const Graph& body = body_of(call);
  const auto length_of = [&](std::size_t i) {
    const Tensor& tensor = operands[op.states + i].tensor();
    return tensor.shape()[resolve_axis(op.inputs[i].axis, tensor.rank())];
  };
  const std::int64_t length = length_of(0);
  for (std::size_t i = 0; i < op.inputs.size(); ++i)
    require(length_of(i) == length, "the scanned inputs have lengths {} and {}", length, length_of(i));
  Values states(operands.begin(), operands.begin() + static_cast<std::ptrdiff_t>(op.states));
  std::vector<std::vector<Tensor>> results(op.outputs.size());
  for (std::int64_t step = 0; step < length; ++step) {
    Values inputs = states;
    for (std::size_t i = 0; i < op.inputs.size(); ++i)
      inputs.emplace_back(
          picked(operands[op.states + i].tensor(), op.inputs[i].axis, op.inputs[i].reverse ? length - 1 - step : step));
    const Values outputs = run_body(call, body, std::move(inputs), first_iteration + step);
    std::copy_n(outputs.begin(), op.states, states.begin());
    for (std::size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[op.states + i].tensor());
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (op.outputs[i].reverse) std::ranges::reverse(results[i]);
    states.emplace_back(stack_results(body, op.states + i, std::move(results[i]), op.outputs[i].axis));
  }
  return states;
}

void scan_batch(const op::Scan& op, Call& call) {
  require_rank(call, 1 + op.states, 2);
  const std::int64_t batch = call.shape(1 + op.states)[0];
  const std::int64_t longest = call.shape(1 + op.states)[1];
  require(!call.has(0) || call.tensor(0).size() == batch, "there must be one length per batch item");
  std::vector<std::vector<Tensor>> items(call.output_count());
  for (std::int64_t item = 0; item < batch; ++item) {
    const std::int64_t length = call.has(0) ? call.integers(0)[item] : longest;
    Values operands;
    for (std::size_t i = 0; i < op.states + op.inputs.size(); ++i) {
      const Tensor operand = picked(call.tensor(1 + i), 0, item);
      operands.emplace_back(i < op.states ? operand : sliced(operand, 0, 0, length));
    }
    const Values outputs = scan_once(op, call, operands, item * longest);
    for (std::size_t i = 0; i < items.size(); ++i) {
      Tensor output = outputs[i].tensor();
      if (i >= op.states) {
        Shape rest = output.shape();
        rest[0] = longest - length;
        output = concatenated({output, zeros_like(output, rest)}, 0);
      }
      items[i].push_back(output);
    }
  }
  for (std::size_t i = 0; i < items.size(); ++i) call.set(i, stacked(std::move(items[i]), 0));
}

void scan(const op::Scan& op, Call& call) {
  if (op.batched) return scan_batch(op, call);
  set_all(call, scan_once(op, call, {call.values().begin(), call.values().end()}, 0));
}

void sequence_map(const op::SequenceMap& /*op*/, Call& call) {
  const Graph& body = body_of(call);
  const std::size_t length = call.value(0).items().size();
  std::vector<std::vector<Tensor>> results(call.output_count());
  for (std::size_t item = 0; item < length; ++item) {
    Values inputs;
    for (const Value& input : call.values().first(call.size() - body.captures)) {
      require(input.is_tensor() || input.items().size() == length, "the sequences differ in length");
      inputs.push_back(input.is_tensor() ? input : input.items()[item]);
    }
    const Values outputs = run_body(call, body, std::move(inputs), static_cast<std::int64_t>(item));
    for (std::size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[i].tensor());
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    call.set(i, Value::sequence(length > 0 ? results[i][0].declared() : declared_dtype(body, i), results[i]));
}

void function_call(const op::FunctionCall& /*op*/, Call& call) {
  Values inputs;
  for (const Value& input : call.values()) {
    if (input) inputs.push_back(input);
  }
  set_all(call, call.run(body_of(call), inputs));
}

// The nodes of a body widen what they read, so weights that it captures need no copy here.
const Kernels kKernels{kernel(branch, true), kernel(loop, true), kernel(scan, true), kernel(sequence_map, true),
                       kernel(function_call, true)};

}  // namespace
}  // namespace nodediff::cpu
