#pragma once

#include "engine/ir/ops/recurrent.h"
#include "executors/cuda/kernels/elementwise.h"

namespace nodediff::cuda {

/// One step of an RNN, GRU or LSTM, on float32. One item per element of the state, which is [batch, hidden].
struct Cell {
  static constexpr const char* kName = "cell";
  using Kind = op::Recurrent::Cell;
  struct Activation {
    bool linear;
    Unary function;
    float inner;
    float outer;
    float offset;

    NODEDIFF_DEVICE_CALLED float operator()(float v) const {
      return outer * (linear ? inner * v : function.of_float(inner * v)) + offset;
    }
  };
  Kind kind;
  Activation activations[3];
  float clip;
  bool coupled;
  /// A GRU that resets before it multiplies takes two launches. The first only writes the reset state to `next_h`.
  bool only_resets;
  Index hidden;
  Index gates;
  Index step;
  /// The input's and the state's shares of the gates, as [batch, gates, hidden].
  Ref given;
  Ref recalled;
  /// The product of that reset state. Optional, as are `peepholes` and `lengths`.
  Ref recalled_after_reset;
  Ref peepholes;
  Ref lengths;
  Ref h;
  Ref c;
  Ref next_h;
  Ref next_c;
  Ref y;

  NODEDIFF_DEVICE float open(int activation, float sum) const {
    return activations[activation](smaller(larger(sum, -clip), clip));
  }

  NODEDIFF_DEVICE void operator()(Index i) const {
    Index item = i;
    const Index unit = peel(item, hidden);
    const auto place = [&](Index gate) { return (item * gates + gate) * hidden + unit; };
    const auto sum = [&](Index gate) { return given.at<float>(place(gate)) + recalled.at<float>(place(gate)); };
    const bool running = !lengths || step < load_integer(lengths, item);
    const float before = h.at<float>(i);
    float after = 0;
    if (kind == Kind::Simple) {
      after = open(0, sum(0));
    } else if (kind == Kind::Gru) {
      const float reset = open(0, sum(1));
      if (only_resets) return store_float(next_h, i, reset * before);
      const float update = open(0, sum(0));
      const float past =
          recalled_after_reset ? recalled_after_reset.at<float>(i) : reset * recalled.at<float>(place(2));
      after = (1 - update) * open(1, given.at<float>(place(2)) + past) + update * before;
    } else {
      const auto peep = [&](Index gate, float cell) {
        return open(0, peepholes ? sum(gate) + peepholes.at<float>(gate * hidden + unit) * cell : sum(gate));
      };
      const float old = c.at<float>(i);
      const float input = peep(0, old);
      const float cell = (coupled ? 1 - input : peep(2, old)) * old + input * open(1, sum(3));
      after = peep(1, cell) * activations[2](cell);
      next_c.at<float>(i) = running ? cell : old;
    }
    next_h.at<float>(i) = running ? after : before;
    y.at<float>(i) = running ? after : 0;
  }
};

}  // namespace nodediff::cuda
