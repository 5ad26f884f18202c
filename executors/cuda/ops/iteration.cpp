#include <algorithm>

#include "engine/ir/ops/control.h"
#include "engine/ir/ops/linear.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cuda/ops/steps.h"

// Operators whose steps the host counts: control flow and recurrent layers. The tensors stay on the device.

namespace nodediff::cuda {
namespace {

void give_all(Call& call, const Values& values) {
  for (std::size_t i = 0; i < values.size(); ++i) call.give(i, values[i].tensor());
}

bool holds(const Value& condition) {
  const Tensor& flag = condition.tensor();
  require(flag.dtype() == DType::Bool && flag.size() == 1, "{} is no condition", describe(flag));
  return flag.to_integers()[0] != 0;
}

std::vector<Dimension> declared_axes(const Graph& body, ValueId edge) {
  return body.edges[edge].type.dimensions.value_or(std::vector<Dimension>());
}

/// The results of all iterations for one output of the body. Of none, only its declared type is known.
Tensor collected(Call& call, std::size_t output, const Values& results, Index axis) {
  const Steps steps(call);
  if (!results.empty()) return steps.stack(results, axis);
  const Graph& body = *call.node().bodies[0];
  const DType dtype = body.edges[body.outputs[output]].type.dtype;
  if (dtype == DType::Undefined) unsupported("the type of a result is unknown, since the body never runs");
  Shape shape;
  for (const Dimension& extent : declared_axes(body, body.outputs[output]))
    shape.push_back(extent.is_open() ? 0 : extent.size);
  shape.insert(shape.begin() + resolve_axis(axis, std::ssize(shape) + 1), 0);
  return call.temporary(dtype, shape);
}

void branch(const op::If& op, Call& call) {
  give_all(call, call.run_body(holds(call.value(0)) ? op.then_body : op.else_body, {}));
}

void function_call(const op::FunctionCall& /*op*/, Call& call) {
  Values inputs;
  for (const Value& input : call.values().first(call.size() - call.node().captures)) {
    if (input) inputs.push_back(input);
  }
  give_all(call, call.run_body(0, inputs));
}

void loop(const op::Loop& op, Call& call) {
  const Graph& body = *call.node().bodies.at(0);
  const std::size_t own = call.size() - body.captures;
  const bool counts = own > 0 && call.has(0);
  const bool tests = own > 1 && call.has(1);
  const auto as_input = [&](std::size_t input, DType dtype, Index value) {
    return Tensor::of_integers(dtype, Shape(declared_axes(body, body.inputs[input]).size(), 1), {value});
  };
  Values state(2);
  for (std::size_t i = 0; i < op.carried; ++i) state.push_back(call.value(2 + i));
  std::vector<Values> results(call.output_count() - op.carried);
  const Index trips = counts ? call.integer(0) : std::numeric_limits<Index>::max();
  bool going = !tests || holds(call.value(1));
  for (Index trip = 0; trip < trips && (going || !tests); ++trip) {
    require(trip < op::Loop::kMostIterations, "the loop has not ended after {} iterations", trip);
    state[0] = as_input(0, DType::Int64, trip);
    state[1] = as_input(1, DType::Bool, going ? 1 : 0);
    const Values outputs = call.run_body(0, state);
    going = holds(outputs[0]);
    for (std::size_t i = 0; i < op.carried; ++i) state[2 + i] = outputs[1 + i];
    for (std::size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[1 + op.carried + i]);
  }
  give_all(call, {state.begin() + 2, state.end()});
  for (std::size_t i = 0; i < results.size(); ++i)
    call.give(op.carried + i, collected(call, 1 + op.carried + i, results[i], 0));
}

/// From the states and the scanned inputs to the node's outputs.
Values scan_over(const op::Scan& op, Call& call, const Values& operands) {
  const Steps steps(call);
  const Tensor& first = operands.at(op.states).tensor();
  const Index length = first.shape()[resolve_axis(op.inputs[0].axis, first.rank())];
  Values current = operands;
  std::vector<Values> results(op.outputs.size());
  for (Index step = 0; step < length; ++step) {
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      const auto [axis, reverse] = op.inputs[i];
      current[op.states + i] = steps.pick(operands[op.states + i].tensor(), axis, reverse ? length - 1 - step : step);
    }
    const Values outputs = call.run_body(0, current);
    std::copy_n(outputs.begin(), op.states, current.begin());
    for (std::size_t i = 0; i < results.size(); ++i) results[i].push_back(outputs[op.states + i]);
  }
  current.resize(op.states);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (op.outputs[i].reverse) std::ranges::reverse(results[i]);
    current.emplace_back(collected(call, op.states + i, results[i], op.outputs[i].axis));
  }
  return current;
}

void scan(const op::Scan& op, Call& call) {
  const Steps steps(call);
  Values operands;
  for (std::size_t i = 0; i < op.states + op.inputs.size(); ++i)
    operands.emplace_back(call.on_device(op.batched ? i + 1 : i));
  if (!op.batched) return give_all(call, scan_over(op, call, operands));
  require_rank(call, op.states + 1, 2);
  const Index batch = call.shape(op.states + 1)[0];
  if (call.has(0) || batch == 0) unsupported("there is no device kernel for a Scan with lengths, or of no batch");
  std::vector<Values> items(call.output_count());
  for (Index item = 0; item < batch; ++item) {
    Values own;
    for (const Value& operand : operands) own.emplace_back(steps.pick(operand.tensor(), 0, item));
    const Values outputs = scan_over(op, call, own);
    for (std::size_t i = 0; i < items.size(); ++i) items[i].push_back(outputs[i]);
  }
  for (std::size_t i = 0; i < items.size(); ++i) call.give(i, steps.stack(items[i], 0));
}

/// All of a cell that is the same at each step.
Cell cell_of(const op::Recurrent& op, Call& call, Index direction) {
  Cell cell{.kind = op.cell,
            .clip = static_cast<float>(op.clip.value_or(INFINITY)),
            .coupled = op.coupled,
            .hidden = call.shape(2)[2],
            .gates = op.gates(),
            .lengths = call.input(4)};
  const std::size_t count = op.activations.size() / op.directions();
  for (std::size_t i = 0; i < std::min(count, std::size(cell.activations)); ++i) {
    const op::Recurrent::Activation& given = op.activations[direction * count + i];
    const op::Unary function = given.function.value_or(op::Unary{});
    cell.activations[i] = {!given.function,
                           {function.kind, static_cast<float>(function.alpha), static_cast<float>(function.beta)},
                           static_cast<float>(given.inner),
                           static_cast<float>(given.outer),
                           static_cast<float>(given.offset)};
  }
  return cell;
}

struct State {
  Tensor h;
  Tensor c;
};

/// Runs one direction over X, which is [steps, batch, depth], and fills its part of Y.
State unroll(const op::Recurrent& op, Call& call, Index direction, const Tensor& x, const Tensor& y) {
  const Steps steps(call);
  const Index length = x.shape()[0];
  const Index batch = x.shape()[1];
  Cell cell = cell_of(op, call, direction);
  const Index width = cell.gates * cell.hidden;
  const Shape shape{batch, cell.hidden};
  const auto own = [&](std::size_t input, Index axis) {
    return steps.cast(steps.pick(steps.floats(input), axis, direction), kWide);
  };
  const auto initial = [&](std::size_t input) {
    return call.has(input) ? own(input, op.batch_first ? 1 : 0) : steps.filled(kWide, shape, 0);
  };
  const auto affine = [&](const Tensor& rows, const Tensor& weights, const Tensor& bias) {
    return steps.apply(op::Gemm{.transpose_b = true}, {rows, weights, bias});
  };
  const Tensor recurrence = own(2, 0);
  const Tensor biases = own(3, 0);
  const Tensor bias = steps.slice(biases, 0, width, width);
  const Tensor given = affine(x.reshaped({length * batch, x.shape()[2]}), own(1, 0), steps.slice(biases, 0, 0, width));
  const bool resets_first = op.cell == op::Recurrent::Cell::Gru && !op.linear_before_reset;
  const Tensor last_rows = resets_first ? steps.slice(recurrence, 0, 2 * cell.hidden, cell.hidden) : Tensor();
  const Tensor last_bias = resets_first ? steps.slice(bias, 0, 2 * cell.hidden, cell.hidden) : Tensor();
  cell.peepholes = call.constant(own(7, 0));

  State state{initial(5), op.cell == op::Recurrent::Cell::Lstm ? initial(6) : Tensor()};
  const bool backwards = direction == 1 || op.direction == op::Recurrent::Direction::Reverse;
  for (Index done = 0; done < length; ++done) {
    cell.step = backwards ? length - 1 - done : done;
    cell.given = ref_of(given) + cell.step * batch * width;
    cell.recalled = ref_of(affine(state.h, recurrence, bias));
    cell.h = ref_of(state.h);
    cell.c = ref_of(state.c);
    cell.y = ref_of(y) + (cell.step * op.directions() + direction) * state.h.size();
    if (resets_first) {
      const Tensor reset = call.temporary(kWide, shape);
      Cell first = cell;
      first.only_resets = true;
      first.next_h = ref_of(reset);
      call.launch(reset.size(), first);
      cell.recalled_after_reset = ref_of(affine(reset, last_rows, last_bias));
    }
    state = {call.temporary(kWide, shape), state.c ? call.temporary(kWide, shape) : Tensor()};
    cell.next_h = ref_of(state.h);
    cell.next_c = ref_of(state.c);
    call.launch(state.h.size(), cell);
  }
  return state;
}

void recurrent(const op::Recurrent& op, Call& call) {
  if (op.quantized) unsupported("there is no device kernel for a quantised LSTM");
  const Steps steps(call);
  const Tensor x = op.batch_first ? steps.permute(steps.wide(0), {1, 0, 2}) : steps.wide(0);
  const Index batch = x.shape()[1];
  const Tensor y = call.temporary(kWide, {x.shape()[0], op.directions(), batch, call.shape(2)[2]});
  // An item of no length ends with zeros, not with its initial state.
  const Tensor started = call.has(4) ? steps.cast(call.on_device(4), DType::Bool).reshaped({batch, 1}) : Tensor();
  const auto last = [&](const Tensor& state) {
    return started ? steps.choose(started, state, scalar(kWide, 0)) : state;
  };
  Values last_h;
  Values last_c;
  for (Index direction = 0; direction < op.directions(); ++direction) {
    const State state = unroll(op, call, direction, x, y);
    last_h.emplace_back(last(state.h));
    if (state.c) last_c.emplace_back(last(state.c));
  }
  steps.give(0, op.batch_first ? steps.permute(y, {2, 0, 1, 3}) : y, call.dtype(0));
  steps.give(1, steps.stack(last_h, op.batch_first ? 1 : 0), call.dtype(0));
  if (!last_c.empty()) steps.give(2, steps.stack(last_c, op.batch_first ? 1 : 0), call.dtype(0));
}

const Operators kOperators{implement(branch), implement(function_call), implement(loop), implement(scan),
                           implement(recurrent)};

}  // namespace
}  // namespace nodediff::cuda
