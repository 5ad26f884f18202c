// What optimisers merge, cancel or push through other nodes: moves and casts.
#include <algorithm>

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

constexpr const char* kViews = "Reshape Reshape Reshape Flatten Squeeze Unsqueeze Transpose Expand Identity";

Shape inverse_of(const Shape& order) {
  Shape inverse(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<std::int64_t>(i);
  return inverse;
}

Term transposed(Draw& d, Term x, const Shape& order) { return d.add("Transpose", {x}, {{"perm", order}}); }

Term padding(Draw& d) {
  const Term x = feature_map(d);
  const auto pads = [&] { return joined({0, d.usually(0, {1})}, d.several(x.rank() - 2, d.usually(0, {-1}), 2)); };
  const Shape before = pads();
  const double value = d.usually(0.0, {1.0, -1.0});
  const Term padded =
      d.add("Pad", {x},
            {{"pads", joined(before, d.chance(0.5) ? before : pads())},
             d.bent() ? Setting("mode", d.pick({"edge", "reflect"})) : Setting(),
             value != 0 || d.chance(0.3) ? Setting(d.opset() < 11 ? "value" : "constant_value", value) : Setting()});
  return d.apply("Conv Conv MaxPool AveragePool AveragePool Pad Slice LpPool ConvTranspose",
                 d.bent(2) ? d.apply("Cast", padded) : padded);
}

/// Any operator between a Transpose and its inverse, with its other operands transposed too.
Term transposes(Draw& d) {
  const Term x = d.operand({2, 4, true, Spread::Mild});
  const bool to_planes = x.rank() == 4 && d.chance(0.4);
  const Shape order = to_planes ? Shape{0, 3, 1, 2} : d.permutation(x.rank());
  const Draw::Supplier likewise = [&](const Shape& shape, double /*scale*/) {
    Shape stored = shape;
    for (std::size_t i = 0; i < shape.size() && shape.size() == order.size(); ++i) stored[order[i]] = shape[i];
    const Term fed = d.input(d.elements(x.dtype(), stored, Spread::Plain));
    return shape.size() == order.size() ? transposed(d, fed, order) : fed;
  };
  Term y = transposed(d, x, order);
  for (int more = d.pick({0, 1, 1, 1, 1, 2}); more > 0; --more) y = d.apply("", y, d.chance(0.4) ? likewise : nullptr);
  return transposed(d, y, y.rank() != x.rank() || d.bent() ? d.permutation(y.rank()) : inverse_of(order));
}

Term casts(Draw& d) {
  Term x = d.chance(0.6) ? d.operand({.spread = Spread::Mild})
                         : d.input(d.elements(d.any_dtype(0), d.shape(0, 3), Spread::Wide));
  const DType first = x.dtype();
  x = d.add("Cast", {x}, {{"to", d.any_dtype(0)}});
  if (d.chance(0.3)) x = d.apply("", x);
  if (d.chance(0.2)) x = d.add("Cast", {x}, {{"to", d.any_dtype(0)}});
  x = d.add("Cast", {x}, {{"to", d.chance(0.4) ? first : d.any_dtype(0)}});
  return d.chance(0.4) ? d.apply("Identity Neg Not Transpose", x) : x;
}

Term views(Draw& d) {
  Shape shape = d.shape(1, 4);
  if (d.bent()) shape[d.integer(0, std::ssize(shape) - 1)] = 0;
  Term x = d.operand({.spread = Spread::Mild, .shape = shape});
  for (std::int64_t more = d.integer(2, 3); more > 0; --more) {
    x = d.apply(kViews, x);
    if (d.chance(0.15)) x = d.apply("", x);
  }
  return d.chance(0.4) ? d.apply("Neg Abs Identity", x) : x;
}

/// A target shape that is put together from extents, as exporters write it.
Term shape_arithmetic(Draw& d) {
  const Term x = d.operand({2, 4, true, Spread::Plain});
  const Term measured = d.bent() ? d.apply("Transpose Cast Slice Concat", x) : x;
  Terms pieces;
  const std::int64_t kept = d.integer(1, x.rank() - 1);
  for (std::int64_t axis = 0; axis < kept; ++axis) {
    const std::int64_t read = d.bent() ? d.axis(measured.rank()) : axis;
    const Term sizes = d.add("Shape", {measured}, {d.bent(2) ? Setting("start", 1) : Setting()});
    if (d.chance(0.3)) {
      pieces.push_back(d.add("Slice", {sizes}, {{"starts", Shape{read}}, {"ends", Shape{read == -1 ? 9 : read + 1}}}));
    } else {
      pieces.push_back(d.add("Unsqueeze", {d.add("Gather", {sizes, d.scalar(DType::Int64, static_cast<double>(read))})},
                             {{"axes", Shape{0}}}));
    }
  }
  pieces.push_back(d.list(d.chance(0.5) ? Shape{-1} : Shape{element_count(part(x.shape(), kept))}));
  if (d.bent()) std::ranges::reverse(pieces);
  return d.add("Reshape", {x, d.add("Concat", pieces, {{"axis", 0}})});
}

/// Parts of one tensor, which an optimiser may take with one Split, or see put together again.
Term parts(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Plain});
  const std::int64_t axis = d.axis(x.rank());
  Draw::need(x[axis] > 1 && x[axis] <= 4);
  const bool gathers = d.chance(0.5);
  const bool as_lists = d.chance(0.4);
  Terms taken;
  for (std::int64_t place = 0; place < x[axis]; ++place) {
    const std::int64_t at = d.bent(2) ? d.integer(-x[axis], x[axis] - 1) : place;
    const std::int64_t along = d.bent(1) ? d.axis(x.rank()) : axis;
    const bool listed = d.bent(1) ? !as_lists : as_lists;
    if (gathers != d.bent(1)) {
      taken.push_back(d.add("Gather", {x, listed ? d.list({at}) : d.scalar(DType::Int64, static_cast<double>(at))},
                            {{"axis", along}}));
    } else {
      const std::int64_t step = d.bent(1) ? 2 : 1;
      taken.push_back(d.add("Slice", {x},
                            {{"starts", Shape{at}},
                             {"ends", Shape{at == -1 ? 99 : at + step}},
                             {"axes", Shape{along}},
                             d.maybe({"steps", Shape{step}})}));
    }
    if (d.chance(0.3)) taken.back() = d.apply("Neg Abs", taken.back());
  }
  if (d.chance(0.5)) return taken.back();
  if (d.bent()) std::ranges::reverse(taken);
  return d.add("Concat", taken, {{"axis", d.bent() ? d.axis(taken[0].rank()) : axis}});
}

Term gather_of_range(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Plain});
  const std::int64_t axis = d.axis(x.rank());
  const auto extent = static_cast<double>(x[axis]);
  const bool backward = d.bent();
  const Term start = d.scalar(DType::Int64, backward ? extent - 1 : d.usually(0.0, {1.0, -1.0, -extent}));
  const Term limit = d.scalar(DType::Int64, backward ? -1 : d.usually(extent, {0.0, extent - 1}));
  return d.add("Gather", {x, d.add("Range", {start, limit, d.scalar(DType::Int64, backward ? -1 : d.pick({1, 2}))})},
               {{"axis", axis}});
}

Term split_and_joined(Draw& d) {
  const Term x = d.operand({1, 4, false, Spread::Plain});
  if (d.chance(0.5))
    return d.apply("Slice Split Concat Gather Pad Tile", d.apply("Concat Slice Tile Expand Pad Gather", x));
  d.apply("Split", x);
  Terms pieces = d.results();
  if (d.bent()) std::ranges::reverse(pieces);
  if (d.bent()) pieces.push_back(pieces[0]);
  return d.add("Concat", pieces, {{"axis", d.axis(x.rank())}});
}

/// DepthToSpace or a shuffle of channels, as Reshape and Transpose.
Term shuffle(Draw& d) {
  const Shape n = d.several(3, 1, 3);
  const Term x = d.operand_of({n[0], 4 * n[1], n[2], 2});
  const bool spreads = d.chance(0.6);
  const bool blocks_first = d.chance(0.5);
  const Shape apart = !spreads       ? Shape{n[0], 2, 2 * n[1], n[2], 2}
                      : blocks_first ? Shape{n[0], 2, 2, n[1], n[2], 2}
                                     : Shape{n[0], n[1], 2, 2, n[2], 2};
  Shape order = !spreads ? Shape{0, 2, 1, 3, 4} : blocks_first ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3};
  if (d.bent()) std::swap(order[d.integer(1, 2)], order[d.integer(3, std::ssize(order) - 1)]);
  const Term turned = transposed(d, d.add("Reshape", {x, d.list(apart)}), order);
  return d.add("Reshape", {turned, d.list(spreads != d.bent() ? Shape{n[0], n[1], 2 * n[2], 4} : x.shape())});
}

/// A move that leaves all as it is, but for the precondition that is broken.
Term idle_move(Draw& d) {
  const Term x = d.apply("Neg Abs", d.operand({1, 4, true, Spread::Plain}));
  const std::int64_t axis = d.axis(x.rank());
  const auto idle = [&] {
    switch (d.integer(0, 3)) {
      case 0:
        return d.add("Expand", {x, d.list(d.bent()   ? joined({1}, x.shape())
                                          : d.bent() ? resized(x.shape(), axis, 2)
                                                     : d.narrowed(x.shape()))});
      case 1:
        return d.add("Tile", {x, d.list(resized(Shape(x.rank(), 1), axis, d.usually(1, {2})))});
      case 2:
        return d.add(
            "Pad", {x},
            {{"pads", resized(resized(Shape(2 * x.rank(), 0), 0, d.usually(0, {1})), x.rank(), d.usually(0, {-1}))}});
      default:
        return d.add("Slice", {x},
                     {{"starts", Shape{d.usually(0, {1, -1})}},
                      {"ends", Shape{d.usually<std::int64_t>(d.pick<std::int64_t>({x[axis], INT64_MAX}), {-1})}},
                      {"axes", Shape{axis}},
                      {"steps", Shape{d.usually(1, {2})}}});
    }
  };
  return d.apply("Neg Abs Add", idle());
}

const Patterns kRecipes{
    {"padding", padding, 4},
    {"transposes", transposes, 8},
    {"casts", casts, 5},
    {"views", views, 5},
    {"shape arithmetic", shape_arithmetic, 2},
    {"parts", parts, 3},
    {"gather of a range", gather_of_range},
    {"split and joined", split_and_joined, 3},
    {"shuffle", shuffle},
    {"idle move", idle_move, 2},
};

}  // namespace
}  // namespace nodediff::synthesis
