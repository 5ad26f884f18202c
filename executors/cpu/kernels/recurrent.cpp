#include "engine/ir/ops/recurrent.h"

#include <algorithm>

#include "engine/ir/ops/quantized.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/parts.h"

namespace nodediff::cpu {
namespace {

using op::Recurrent;

/// Each is [batch, hidden].
struct State {
  Tensor h;
  Tensor c;
};

/// The cell of one direction, with the specification's equations.
class Cell {
 public:
  Cell(const Recurrent& op, Call& call, std::int64_t direction)
      : op_(op),
        call_(call),
        parts_(call),
        direction_(direction),
        hidden_(call.shape(2)[op.hidden_axis()]),
        recurrence_(weights(2)) {
    if (call.has(3)) {
      const Tensor biases = picked(call.tensor(3), 0, direction);
      input_bias_ = gates(biases, 0, op.gates());
      hidden_bias_ = gates(biases, op.gates(), op.gates());
    }
    if (call.has(7)) peepholes_ = picked(call.tensor(7), 0, direction);
    if (op.cell != Recurrent::Cell::Gru) return;
    candidate_recurrence_ = gates(recurrence_, 2);
    recurrence_ = gates(recurrence_, 0, 2);
  }

  /// The input's share of every gate, for all steps at once.
  Tensor project(const Tensor& x) const {
    return parts_.add(op_.quantized ? quantized_product(x, weights(1), 8) : parts_.matmul(x, weights(1)), input_bias_);
  }

  State step(const Tensor& projected, const State& state) const {
    if (op_.cell == Recurrent::Cell::Gru) return {gru(projected, state.h), state.c};
    const Tensor sums = parts_.add(projected, parts_.add(recall(state.h), hidden_bias_));
    return op_.cell == Recurrent::Cell::Lstm ? lstm(sums, state.c) : State{gate(0, sums), state.c};
  }

 private:
  /// W or R as [depth, gates].
  Tensor weights(std::size_t input) const {
    const Tensor own = picked(call_.tensor(input), 0, direction_);
    return op_.quantized ? own : transposed(own, {1, 0});
  }

  Tensor quantized_product(const Tensor& x, const Tensor& codes, std::size_t scale) const {
    return call_.apply(op::DynamicMatMul{}, {x, codes, picked(call_.tensor(scale), 0, direction_),
                                             picked(call_.tensor(scale + 1), 0, direction_)});
  }

  /// A candidate's h has the absolute error of its activations, so a shadow flips what lies that close to a tie.
  Tensor flipped(const Tensor& h) const {
    const Rounding& rounding = call_.rounding();
    const std::uint64_t seed = mix(rounding.seed, draws_++);
    std::vector<double> values = h.to_reals();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double sign = rounding.direction != 0 ? rounding.direction : uniform(seed, i) < 0.5 ? -1 : 1;
      if (values[i] != 0) values[i] += sign * kSigmas * unit_of(DType::Float32);
    }
    return Tensor::of_reals(DType::Float64, h.shape(), values).declared_as(h.declared());
  }

  /// h R
  Tensor recall(const Tensor& h) const {
    if (!op_.quantized) return parts_.matmul(h, recurrence_);
    if (!call_.rounding().shadow) return quantized_product(h, recurrence_, 10);
    // ONNX Runtime takes h's range over one thread's share of the batch, so each shadow draws a thread count.
    const Tensor moved = flipped(h);
    const std::int64_t batch = h.shape()[0];
    const auto threads = static_cast<std::int64_t>(1 + mix(call_.rounding().seed, "threads") % batch);
    const std::int64_t share = (batch + threads - 1) / threads;
    std::vector<Tensor> rows;
    for (std::int64_t row = 0; row < batch; row += share)
      rows.push_back(quantized_product(sliced(moved, 0, row, std::min(share, batch - row)), recurrence_, 10));
    return concatenated(rows, 0);
  }

  /// Gates lie side by side along the last axis.
  Tensor gates(const Tensor& all, std::int64_t first, std::int64_t count = 1) const {
    return all ? sliced(all, -1, first * hidden_, count * hidden_) : all;
  }

  Tensor activate(std::size_t which, const Tensor& x) const {
    const auto& activation = op_.activations[direction_ * op_.activations.size() / op_.directions() + which];
    Tensor y = parts_.scale(x, activation.inner);
    if (activation.function) y = call_.apply(*activation.function, {y});
    y = parts_.scale(y, activation.outer);
    return activation.offset == 0 ? y : parts_.add(y, scalar_like(y, activation.offset));
  }

  Tensor gate(std::size_t which, const Tensor& x) const {
    if (!op_.clip) return activate(which, x);
    return activate(which, call_.apply(op::Clip{}, {x, scalar_like(x, -*op_.clip), scalar_like(x, *op_.clip)}));
  }

  Tensor complement(const Tensor& x) const { return parts_.subtract(scalar_like(x, 1), x); }

  Tensor gru(const Tensor& projected, const Tensor& h) const {
    const Tensor both = gate(
        0, parts_.add(gates(projected, 0, 2), parts_.add(parts_.matmul(h, recurrence_), gates(hidden_bias_, 0, 2))));
    const Tensor update = gates(both, 0);
    const Tensor reset = gates(both, 1);
    const auto linear = [&](const Tensor& x) {
      return parts_.add(parts_.matmul(x, candidate_recurrence_), gates(hidden_bias_, 2));
    };
    const Tensor recalled =
        op_.linear_before_reset ? parts_.multiply(reset, linear(h)) : linear(parts_.multiply(reset, h));
    const Tensor candidate = gate(1, parts_.add(gates(projected, 2), recalled));
    return parts_.add(parts_.multiply(complement(update), candidate), parts_.multiply(update, h));
  }

  State lstm(const Tensor& sums, const Tensor& previous) const {
    enum Gate : std::int64_t { Input, Output, Forget, Candidate };
    const auto peeping = [&](Gate which, const Tensor& c) {
      return gate(0,
                  parts_.add(gates(sums, which), peepholes_ ? parts_.multiply(gates(peepholes_, which), c) : Tensor()));
    };
    const Tensor input = peeping(Input, previous);
    const Tensor forget = op_.coupled ? complement(input) : peeping(Forget, previous);
    const Tensor c =
        parts_.add(parts_.multiply(forget, previous), parts_.multiply(input, gate(1, gates(sums, Candidate))));
    return {parts_.multiply(peeping(Output, c), activate(2, c)), c};
  }

  const Recurrent& op_;
  Call& call_;
  Parts parts_;
  std::int64_t direction_;
  std::int64_t hidden_;
  Tensor recurrence_;
  Tensor candidate_recurrence_;
  Tensor input_bias_;
  Tensor hidden_bias_;
  Tensor peepholes_;
  mutable std::uint64_t draws_ = 0;
};

void recurrent(const Recurrent& op, Call& call) {
  const Tensor x = op.batch_first ? transposed(call.tensor(0), {1, 0, 2}) : call.tensor(0);
  const std::int64_t steps = x.shape()[0];
  const std::int64_t batch = x.shape()[1];
  const std::vector<std::int64_t> lengths = call.has(4) ? call.list(4) : std::vector<std::int64_t>();
  for (const std::int64_t length : lengths)
    require(length >= 0 && length <= steps, "length {} is out of range", length);
  const auto where_running = [&](std::int64_t step, const Tensor& running, const Tensor& ended) {
    std::vector<std::int64_t> mask;
    for (const std::int64_t length : lengths) mask.push_back(step < length ? 1 : 0);
    if (std::ranges::count(mask, 0) == 0) return running;
    return call.apply(op::Where{}, {Tensor::of_integers(DType::Bool, {batch, 1}, mask), running, ended});
  };
  const Tensor zeros = zeros_like(x, {batch, call.shape(2)[op.hidden_axis()]});
  // Steps past the longest length play no part, not even in the range of a quantised input.
  const std::int64_t longest = lengths.empty() ? steps : std::ranges::max(lengths);
  const std::int64_t direction_axis = op.batch_first ? 1 : 0;

  std::vector<Tensor> sequences;
  std::vector<Tensor> last_h;
  std::vector<Tensor> last_c;
  for (std::int64_t direction = 0; direction < op.directions(); ++direction) {
    const auto initial = [&](std::size_t input) {
      return call.has(input) ? picked(call.tensor(input), direction_axis, direction) : zeros;
    };
    const bool reverse = op.direction == Recurrent::Direction::Reverse || direction == 1;
    const Cell cell(op, call, direction);
    const Tensor projected = cell.project(sliced(x, 0, 0, longest));
    State state{initial(5), initial(6)};
    std::vector<Tensor> outputs(zeros.size() > 0 ? steps : 0);
    for (std::int64_t i = 0; i < std::ssize(outputs); ++i) {
      const std::int64_t step = reverse ? steps - 1 - i : i;
      const State next = step < longest ? cell.step(picked(projected, 0, step), state) : state;
      outputs[step] = where_running(step, next.h, zeros);
      state = {where_running(step, next.h, state.h), where_running(step, next.c, state.c)};
    }
    if (!outputs.empty()) sequences.push_back(stacked(outputs, op.batch_first ? 1 : 0));
    last_h.push_back(where_running(0, state.h, zeros));
    last_c.push_back(where_running(0, state.c, zeros));
  }
  call.set(0, sequences.empty() ? zeros_like(x, call.output_shape()) : stacked(sequences, direction_axis + 1));
  call.set(1, stacked(last_h, direction_axis));
  call.set(2, stacked(last_c, direction_axis));
}

const Kernels kKernels{kernel(recurrent)};

}  // namespace
}  // namespace nodediff::cpu
