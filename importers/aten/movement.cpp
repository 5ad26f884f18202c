#include <algorithm>
#include <numeric>

#include "engine/support/text.h"
#include "importers/aten/step.h"

namespace nodediff::aten {
namespace {

/// The axes, outermost in memory first.
Shape memory_order(const Shape& strides) {
  Shape order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return strides[axis]; });
  return order;
}

Shape permuted(const Shape& values, const Shape& order) {
  Shape result;
  for (const std::int64_t axis : order) result.push_back(values[axis]);
  return result;
}

Term transposed(Step& step, const Term& x, const Shape& order) {
  Shape long_axes = order;
  std::erase_if(long_axes, [&](std::int64_t axis) { return x.shape[axis] == 1; });
  if (std::ranges::is_sorted(long_axes)) return x;
  return {step.node({"Transpose", {{"perm", order}}}, {x}).name, x.dtype, permuted(x.shape, order)};
}

/// Where in memory each element of a view lies.
Term places_of(Step& step, const Shape& shape, const Shape& strides, std::int64_t offset) {
  Shape places{offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Shape longer;
    longer.reserve(places.size() * shape[axis]);
    for (const std::int64_t place : places) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) longer.push_back(place + i * strides[axis]);
    }
    places = std::move(longer);
  }
  return step.constant(Tensor::of_integers(DType::Int64, shape, places));
}

/// (base, its strides, the view's strides, its offset), where the base fills its memory. This is every one of
/// PyTorch's views.
Terms read_view(Step& step) {
  const Term memory = transposed(step, step.tensor(0), memory_order(step.integers(1)));
  const Shape strides = step.integers(2);
  Shape distinct = step.shape();
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0) distinct.at(axis) = 1;
  }
  const Shape order = memory_order(strides);
  const Shape stored = permuted(distinct, order);
  const Shape dense = dense_strides(stored);
  bool fills = element_count(stored) == element_count(memory.shape) && step.integer(3) == 0;
  for (std::size_t i = 0; i < order.size(); ++i) fills = fills && (stored[i] == 1 || strides[order[i]] == dense[i]);
  if (!fills) {
    const Term flat = step.reshaped(memory, {element_count(memory.shape)});
    return {step.node({"Gather"}, {flat, places_of(step, step.shape(), strides, step.integer(3))})};
  }
  Shape back(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<std::int64_t>(i);
  const Term turned = transposed(step, step.reshaped(memory, stored), back);
  return {step.expanded(step.reshaped(turned, distinct), step.shape())};
}

/// The same arguments, and then what is written through the view. Gives all of the memory.
Terms write_view(Step& step) {
  const Term memory = transposed(step, step.tensor(0), memory_order(step.integers(1)));
  const Term values = step.tensor(4);
  const Shape flat{element_count(values.shape)};
  const Term places = places_of(step, values.shape, step.integers(2), step.integer(3));
  return {step.node({"ScatterElements"},
                    {step.reshaped(memory, step.shape()), step.reshaped(places, flat), step.reshaped(values, flat)})};
}

Rule filled_with(double value) {
  return [value](Step& step) { return Terms{step.expanded(step.number(value, step.dtype()), step.shape())}; };
}

Rule filled_from(std::size_t place) {
  return [place](Step& step) { return Terms{step.expanded(step.operand(place, step.dtype()), step.shape())}; };
}

Terms count_up(Step& step) {
  const DType dtype = is_real(step.dtype()) ? DType::Float64 : DType::Int64;
  const auto count = [&](std::int64_t value) { return step.number(static_cast<double>(value), DType::Int64); };
  const Term steps = step.cast(step.node({"Range"}, {count(0), count(step.shape().at(0)), count(1)}), dtype);
  return {step.node({"Add"}, {step.node({"Mul"}, {steps, step.operand(2, dtype)}), step.operand(0, dtype)})};
}

Terms concatenate(Step& step) {
  Terms parts;
  for (const Term& part : step.tensors(0)) {
    // An empty vector goes with any shape.
    if (element_count(part.shape) > 0) parts.push_back(step.cast(part, step.dtype()));
  }
  return {step.node({"Concat", {{"axis", step.integer(1)}}}, parts)};
}

Terms pad(Step& step) {
  const Term x = step.tensor(0);
  const Shape given = step.integers(1);
  Shape pads(2 * x.rank());
  for (std::int64_t i = 0; i < std::ssize(given); ++i) pads.at(x.rank() - 1 - i / 2 + i % 2 * x.rank()) = given[i];
  return {step.node({"Pad"}, {x, step.list(pads), step.operand(2, x.dtype)})};
}

/// (self, dim, index, source). The source may be larger than the index, or a number.
Terms scatter(Step& step, const char* reduction) {
  const Term index = step.tensor(2);
  Term source = step.operand(3, step.dtype());
  if (source.rank() == 0) {
    source = step.expanded(source, index.shape);
  } else if (source.shape != index.shape) {
    source = step.node({"Slice"}, {source, step.list(Shape(index.rank())), step.list(index.shape)});
  }
  return {step.node({"ScatterElements", {{"axis", step.integer(1)}, {"reduction", reduction}}},
                    {step.tensor(0), index, source})};
}

Terms scatter_reduce(Step& step) {
  const std::map<std::string, const char*> reductions{
      {"sum", "add"}, {"prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
  const auto found = reductions.find(step.word(4));
  if (found == reductions.end() || !step.flag(5))
    unsupported("the reference has no scatter_reduce that takes a mean or leaves out self");
  return scatter(step, found->second);
}

}  // namespace

void add_movement_rules(RuleTable& table) {
  add_rule(table, "read_view", read_view);
  add_rule(table, "write_view", write_view);
  add_rule(table, "clone _to_copy", filled_from(0));
  add_rule(table, "scalar_tensor", filled_from(0));
  add_rule(table, "copy fill full full_like", filled_from(1));
  add_rule(table, "new_full", filled_from(2));
  add_rule(table, "ones ones_like new_ones", filled_with(1));
  add_rule(table, "zero zeros zeros_like new_zeros", filled_with(0));
  add_rule(table, "arange.start_step", count_up);
  add_rule(table, "cat", concatenate);
  add_rule(table, "constant_pad_nd", pad);
  add_rule(table, "embedding",
           [](Step& step) { return Terms{step.node({"Gather"}, {step.tensor(0), step.tensor(1)})}; });
  add_rule(table, "index_select", [](Step& step) {
    const Term index = step.tensor(2);
    return Terms{step.node({"Gather", {{"axis", step.integer(1)}}},
                           {step.tensor(0), step.reshaped(index, {element_count(index.shape)})})};
  });
  add_rule(table, "gather", [](Step& step) {
    return Terms{step.node({"GatherElements", {{"axis", step.integer(1)}}}, {step.tensor(0), step.tensor(2)})};
  });
  add_rule(table, "nonzero", [](Step& step) {
    return Terms{step.node({"Transpose"}, {step.node({"NonZero"}, {step.tensor(0)}, DType::Int64)})};
  });
  add_rule(table, "scatter.src scatter.value", [](Step& step) { return scatter(step, "none"); });
  add_rule(table, "scatter_add", [](Step& step) { return scatter(step, "add"); });
  add_rule(table, "scatter_reduce", scatter_reduce);
}

}  // namespace nodediff::aten
