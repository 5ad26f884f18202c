#include "engine/ir/ops/recurrent.h"

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {

TensorTypes Recurrent::infer(const Operands& in) const {
  require_rank(in, 0, 3, 3);
  require_rank(in, 2, 3, 3);
  const std::int64_t steps = in.shape(0)[batch_first ? 1 : 0];
  const std::int64_t batch = in.shape(0)[batch_first ? 0 : 1];
  const std::int64_t hidden = in.shape(2)[hidden_axis()];
  require(hidden_size == 0 || hidden_size == hidden, "hidden_size is {}, but R has {} columns", hidden_size, hidden);
  const std::int64_t rows = element_count(Shape{2, gates(), hidden}) / 2;
  const Shape state = batch_first ? Shape{batch, directions(), hidden} : Shape{directions(), batch, hidden};
  const auto weights = [&](std::int64_t depth) {
    return quantized ? Shape{directions(), depth, rows} : Shape{directions(), rows, depth};
  };
  const std::vector<Shape> shapes{
      in.shape(0), weights(in.shape(0)[2]),   weights(hidden), {directions(), 2 * rows}, {batch}, state,
      state,       {directions(), 3 * hidden}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (in.has(i)) require_shape(in, i, shapes[i]);
  }
  for (std::size_t i = 8; quantized && i < 12; ++i) {
    require(in.shape(i) == Shape{directions()} || in.shape(i) == Shape{directions(), rows},
            "input {} must have one element per direction or per column, but is {}", i, describe(in.tensor(i)));
  }
  const Shape all = batch_first ? Shape{batch, steps, directions(), hidden} : Shape{steps, directions(), batch, hidden};
  return {{in.dtype(0), all}, {in.dtype(0), state}, {in.dtype(0), state}};
}

}  // namespace nodediff::op
