#include "engine/ir/ops/sequence.h"

#include <algorithm>

#include "engine/ir/shapes.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "executors/cpu/call.h"
#include "executors/cpu/kernels/rearrange.h"

namespace nodediff::cpu {
namespace {

/// `past_end` admits the position after the last item.
std::int64_t position_of(std::int64_t position, std::int64_t length, bool past_end = false) {
  require(position >= -length && position < length + (past_end ? 1 : 0),
          "position {} is out of range for a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

void make_sequence(const op::MakeSequence& op, Call& call) {
  require_same_type(call, 0, call.size());
  std::vector<Tensor> items;
  for (std::size_t i = 0; i < call.size(); ++i) items.push_back(call.tensor(i));
  call.set(0, Value::sequence(op.dtype != DType::Undefined ? op.dtype : call.dtype(0), items));
}

void insert(const op::SequenceInsert& /*op*/, Call& call) {
  std::vector<Tensor> items = call.value(0).items();
  require(items.empty() || call.dtype(1) == call.value(0).dtype(), "cannot insert {} into a sequence of {}",
          name_of(call.dtype(1)), name_of(call.value(0).dtype()));
  const std::int64_t length = std::ssize(items);
  require_memory(length * kTensorOverhead);
  items.insert(items.begin() + (call.has(2) ? position_of(call.integer(2), length, true) : length), call.tensor(1));
  call.set(0, Value::sequence(call.dtype(1), std::move(items)));
}

void erase(const op::SequenceErase& /*op*/, Call& call) {
  std::vector<Tensor> items = call.value(0).items();
  items.erase(items.begin() + position_of(call.has(1) ? call.integer(1) : -1, std::ssize(items)));
  call.set(0, Value::sequence(call.value(0).dtype(), std::move(items)));
}

void at(const op::SequenceAt& /*op*/, Call& call) {
  const std::vector<Tensor>& items = call.value(0).items();
  call.set(0, items[position_of(call.integer(1), std::ssize(items))]);
}

void length(const op::SequenceLength& /*op*/, Call& call) {
  call.set(0, Tensor::of_integers(DType::Int64, {}, {std::ssize(call.value(0).items())}));
}

void split(const op::SplitToSequence& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const std::int64_t extent = x.shape()[resolve_axis(op.axis, x.rank())];
  std::vector<Tensor> items;
  std::int64_t begin = 0;
  const auto take = [&](std::int64_t size) {
    items.push_back(op.keep_dims || call.has(1) ? sliced(x, op.axis, begin, size) : picked(x, op.axis, begin));
    begin += size;
  };
  if (call.has(1) && call.rank(1) > 0) {
    std::ranges::for_each(call.list(1), take);
    require(begin == extent, "the sizes add up to {}, not {}", begin, extent);
  } else {
    const std::int64_t size = call.has(1) ? call.integer(1) : 1;
    require(size > 0, "the size {} is not positive", size);
    require_memory(std::min<std::size_t>(extent / size, SIZE_MAX / kTensorOverhead) * kTensorOverhead);
    while (begin < extent) take(std::min(size, extent - begin));
  }
  call.set(0, Value::sequence(call.dtype(0), std::move(items)));
}

void concat(const op::ConcatFromSequence& op, Call& call) {
  const std::vector<Tensor>& items = call.value(0).items();
  call.set(0, op.new_axis ? stacked(items, op.axis) : concatenated(items, op.axis));
}

bool holds_something(const Call& call) { return call.has(0) && call.value(0).kind() != Value::Kind::None; }

void make_optional(const op::MakeOptional& /*op*/, Call& call) {
  call.set(0, call.has(0) ? call.value(0) : Value::none());
}

void has_element(const op::OptionalHasElement& /*op*/, Call& call) {
  call.set(0, Tensor::of_integers(DType::Bool, {}, {holds_something(call) ? 1 : 0}));
}

void get_element(const op::OptionalGetElement& /*op*/, Call& call) {
  require(holds_something(call), "the optional is empty");
  call.set(0, call.value(0));
}

const Kernels kKernels{kernel(make_sequence), kernel(insert),     kernel(erase),  kernel(at),
                       kernel(length),        kernel(split),      kernel(concat), kernel(make_optional),
                       kernel(has_element),   kernel(get_element)};

}  // namespace
}  // namespace nodediff::cpu
