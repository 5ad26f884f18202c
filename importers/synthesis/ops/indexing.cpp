// Operators that select or place elements by index.
#include <algorithm>

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

/// Unlike other parameters, indices are as often fed as not.
Term indices_of(Draw& d, const Tensor& values) {
  return d.is_lone() && d.chance(0.4) ? d.fed_parameter(values) : d.parameter(values);
}

Term indices(Draw& d, const Shape& shape, std::int64_t extent) {
  const std::int64_t least = d.opset() >= 11 && d.chance(0.5) ? -extent : 0;
  const DType dtype = d.pick({DType::Int64, DType::Int64, DType::Int32});
  return indices_of(d, Tensor::of_integers(dtype, shape, d.several(element_count(shape), least, extent - 1)));
}

Term gather(Draw& d) {
  const Term x = d.operand({1, 4, false});
  const std::int64_t axis = d.axis(x.rank());
  const Term chosen = indices(d, d.chance(0.03) ? Shape{0} : d.several(d.integer(0, 2), 1, 4), x[axis]);
  return d.node({x, chosen}, {axis == 0 ? Setting() : Setting("axis", axis)});
}

Setting scatter_reduction(Draw& d, Term x) {
  if (!is_real(x.dtype()) && !is_integer(x.dtype())) return {};
  return d.opset() >= 18 ? d.maybe("reduction", {"add", "mul", "max", "min"}) : d.maybe("reduction", {"add", "mul"});
}

Term elements(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Plain});
  const std::int64_t axis = d.axis(x.rank());
  Shape shape = x.shape();
  for (std::int64_t& extent : shape) extent = d.chance(0.7) ? extent : d.integer(1, extent);
  const bool gathers = d.op_type() == "GatherElements";
  shape = resized(shape, axis, d.chance(0.03) ? 0 : d.integer(1, gathers ? 5 : d.pick({1, 4})));
  const Term chosen = indices(d, shape, x[axis]);
  const Term updates = gathers ? Term() : d.partner(x.dtype(), shape, Spread::Plain);
  return d.node({x, chosen, updates}, {{"axis", axis}, scatter_reduction(d, x)});
}

Term coordinates(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Plain});
  const bool gathers = d.op_type() == "GatherND";
  const std::int64_t batch = gathers && d.opset() >= 12 && d.chance(0.5) ? d.integer(0, x.rank() - 1) : 0;
  const std::int64_t depth = d.integer(1, x.rank() - batch);
  const Shape rows = joined(part(x.shape(), 0, batch), d.several(d.integer(0, 2), 1, 3));
  const bool negative = d.chance(0.4);
  Shape values(element_count(rows) * depth);
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = d.integer(negative ? -x[batch + i % depth] : 0, x[batch + i % depth] - 1);
  const Term chosen = indices_of(d, Tensor::of_integers(DType::Int64, joined(rows, {depth}), values));
  if (gathers) return d.node({x, chosen}, {batch > 0 ? Setting("batch_dims", batch) : Setting()});
  const Term updates = d.partner(x.dtype(), joined(rows, part(x.shape(), depth)), Spread::Plain);
  return d.node({x, chosen, updates}, {scatter_reduction(d, x)});
}

Term one_hot(Draw& d) {
  const Term x = d.operand({1, 3, true, Spread::Plain});
  Draw::need(d.opset() >= 11 || std::ranges::all_of(x.value().tensor().to_reals(), [](double at) { return at >= 0; }));
  const DType counts = d.chance(0.6) ? x.dtype() : d.pick({DType::Int64, DType::Int32, DType::Float32});
  const Term depth = d.parameter(Tensor::of_integers(counts, d.chance(0.5) ? Shape{1} : Shape(), {d.integer(1, 5)}));
  const Term values = d.partner(d.pick({DType::Float32, DType::Int64, d.any_dtype(2)}), {2}, Spread::Plain);
  return d.node({x, depth, values}, {d.maybe({"axis", d.axis(x.rank() + 1)})});
}

Term compress(Draw& d) {
  const Term x = d.operand({1});
  const std::int64_t axis = d.axis(x.rank());
  const bool flat = d.chance(0.4);
  const std::int64_t extent = flat ? x.size() : x[axis];
  const Term kept = d.partner(DType::Bool, {d.chance(0.6) ? extent : d.integer(0, extent)});
  return d.node({x, kept}, {flat ? Setting() : Setting("axis", axis)});
}

Term unique(Draw& d) {
  const Term x = d.operand({1, 3, false, Spread::Mild});
  return d.node({x}, {d.maybe({"axis", d.axis(x.rank())}), d.maybe("sorted", {0})}, d.integer(1, 4));
}

Term tensor_scatter(Draw& d) {
  const Term cache = d.operand({3, 4, false, Spread::Plain});
  const std::int64_t axis = d.integer(1, cache.rank() - 1);
  const std::int64_t steps = d.integer(1, cache[axis]);
  const bool circular = d.chance(0.4);
  const Term update = d.partner(cache.dtype(), resized(cache.shape(), axis, steps));
  const Term places = d.chance(0.8) ? d.list(d.several(cache[0], 0, cache[axis] - (circular ? 1 : steps))) : Term();
  return d.node({cache, update, places},
                {{"axis", d.signed_axis(axis, cache.rank())}, {"mode", circular ? "circular" : "linear"}});
}

const Operators kRecipes{
    {"Gather", gather, 5},
    {"GatherElements Scatter ScatterElements", elements},
    {"GatherND ScatterND", coordinates},
    {"OneHot", one_hot},
    {"Compress", compress},
    // Rounding decides which reals are equal.
    {"Unique", unique, 0},
    {"TensorScatter", tensor_scatter},
};

}  // namespace
}  // namespace nodediff::synthesis
