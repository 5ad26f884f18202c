#include "engine/ir/ops/operands.h"

#include <numeric>

#include "engine/ir/shapes.h"
#include "engine/support/text.h"

namespace nodediff::op {
namespace {

void require_input(bool holds, const Operands& in, std::size_t input, std::string_view what) {
  if (!holds) fail("input {} must {}, but is {}", input, what, describe(in.tensor(input)));
}

}  // namespace

void require_real(const Operands& in, std::size_t input) {
  require_input(is_real(in.dtype(input)), in, input, "have a floating-point type");
}

void require_numeric(const Operands& in, std::size_t input) {
  const DType dtype = in.dtype(input);
  require_input(is_real(dtype) || is_integer(dtype) || dtype == DType::Bool, in, input,
                "hold real numbers or integers");
}

void require_integer(const Operands& in, std::size_t input) {
  require_input(is_integer(in.dtype(input)), in, input, "hold integers");
}

void require_shape(const Operands& in, std::size_t input, const Shape& shape) {
  require_input(in.shape(input) == shape, in, input, "have shape " + to_string(shape));
}

void require_scalar(const Operands& in, std::size_t input) {
  if (in.has(input)) require_input(in.tensor(input).size() == 1, in, input, "have one element");
}

std::vector<std::int64_t> list_or_empty(const Operands& in, std::size_t input) {
  if (!in.has(input)) return {};
  require_integer(in, input);
  return in.list(input);
}

std::vector<std::int64_t> axes_or_first(std::vector<std::int64_t> axes, std::size_t count, std::int64_t rank) {
  if (axes.empty()) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  }
  return resolve_axes(std::move(axes), rank);
}

}  // namespace nodediff::op
