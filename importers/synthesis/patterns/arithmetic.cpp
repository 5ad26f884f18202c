// What optimisers fuse into one kernel, or simplify by algebra.
#include <cmath>
#include <numbers>

#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

constexpr const char* kActivations = "Relu Relu Clip Sigmoid Tanh LeakyRelu HardSigmoid HardSwish Elu Softplus PRelu";

Term real_operand(Draw& d, std::int64_t least = 1) { return d.operand({least, 4, false, Spread::Mild}); }

/// As exporters write a bias or a gain: along one axis. Its shape is a precondition.
Term along(Draw& d, Term x, std::int64_t axis) {
  Shape shape(axis < 0 ? -axis : x.rank() - axis, 1);
  shape[0] = x[axis];
  if (d.bent())
    shape = d.pick({Shape(), Shape{1}, x.shape(), d.narrowed(x.shape()), joined({1}, shape), Shape(x.rank() + 1, 1),
                    resized(Shape(x.rank(), 1), d.integer(0, x.rank() - 1), x[axis]), Shape{x[axis]}});
  return d.weights(x.dtype(), shape);
}

Term square(Draw& d, Term x) { return d.chance(0.7) ? d.add("Pow", {x, d.number(x, 2)}) : d.add("Mul", {x, x}); }

/// The reductions of one pattern share their axes, unless that is what is broken.
class Reduction {
 public:
  Reduction(Draw& d, Term x) : d_(d), rank_(x.rank()) {
    axes_ = d.bent() ? d.axes(rank_, d.integer(1, rank_)) : d.chance(0.8) || rank_ < 2 ? Shape{-1} : Shape{-2, -1};
    if (d.opset() < 11 || d.chance(0.3)) {
      for (std::int64_t& axis : axes_) axis = (axis + rank_) % rank_;
    }
    keeps_ = d.usually(1, {0});
  }

  Term operator()(const char* op_type, Term x) const {
    return d_.add(op_type, {x},
                  {{"axes", d_.bent(2) ? d_.axes(rank_, 1) : axes_}, {"keepdims", d_.bent(1) ? 1 - keeps_ : keeps_}});
  }

 private:
  Draw& d_;
  std::int64_t rank_;
  Shape axes_;
  int keeps_;
};

Term normalised(Draw& d, Term x) {
  const DType declared = x.dtype();
  const bool widens = is_half(declared) && d.chance(0.4);
  if (widens) x = d.add("Cast", {x}, {{"to", DType::Float32}});
  const Reduction reduce(d, x);
  const Term centred = d.chance(0.7) ? d.add("Sub", {x, reduce("ReduceMean", x)}) : x;
  const Term variance = reduce("ReduceMean", square(d, centred));
  const Term deviation = d.add("Sqrt", {d.add("Add", {variance, d.number(variance, d.pick({1e-5, 1e-6, 1e-3, 0.1}))})});
  Term y =
      d.chance(0.85) ? d.add("Div", {centred, deviation}) : d.add("Mul", {centred, d.add("Reciprocal", {deviation})});
  if (widens) y = d.add("Cast", {y}, {{"to", declared}});
  y = d.add("Mul", {y, along(d, y, -1)});
  return d.chance(0.8) ? d.add("Add", {y, along(d, y, -1)}) : y;
}

Term normalisation(Draw& d) { return normalised(d, real_operand(d)); }

Term layer_norm_of(Draw& d, Term x) {
  if (d.opset() < 17 || d.chance(0.3)) return normalised(d, x);
  const std::int64_t axis = d.usually<std::int64_t>(-1, {1, 0});
  const Shape shape = part(x.shape(), axis);
  return d.add("LayerNormalization",
               {x, d.weights(x.dtype(), shape), d.chance(0.8) ? d.weights(x.dtype(), shape) : Term()},
               {{"axis", axis}, d.maybe("epsilon", {1e-12, 1e-2})}, d.usually(1, {3}));
}

Term skip_connection(Draw& d) {
  Term x = d.operand({3, 3, false, Spread::Mild});
  if (d.chance(0.5)) x = d.add("Add", {x, along(d, x, -1)});
  return layer_norm_of(d, d.add("Add", {x, d.partner(x.dtype(), d.bent() ? d.narrowed(x.shape()) : x.shape())}));
}

Term embedding(Draw& d) {
  const Shape tokens{d.integer(1, 2), d.integer(1, 4)};
  const std::int64_t width = d.pick({2, 4, 8});
  const DType index = d.pick({DType::Int64, DType::Int32});
  const auto look_up = [&](Term ids, std::int64_t rows) {
    return d.add("Gather", {d.weights(d.dtype(), {rows, width}), ids});
  };
  const auto fed = [&](double last) { return d.fed_parameter(d.between(index, tokens, d.usually(0, {-1}), last)); };
  const Shape places = d.bent() ? d.permutation(tokens[1]) : counting(0, tokens[1]);
  const Term words = look_up(fed(5), 6);
  Term sum = d.add("Add", {words, look_up(d.parameter(Tensor::of_integers(DType::Int64, {1, tokens[1]}, places)), 5)});
  if (d.chance(0.6)) sum = d.add("Add", {sum, look_up(fed(1), 2)});
  return layer_norm_of(d, sum);
}

/// x times a gate, times a factor, in any of the orders that exporters write.
Term gated(Draw& d, Term x, Term gate, double factor) {
  if (factor == 1) return d.add("Mul", {x, gate});
  if (d.chance(0.4)) return d.add("Mul", {d.add("Mul", {x, gate}), d.number(x, factor)});
  if (d.chance(0.6)) return d.add("Mul", {d.add("Mul", {x, d.number(x, factor)}), gate});
  return d.add("Mul", {x, d.add("Mul", {gate, d.number(x, factor)})});
}

/// The operand of a gate, perhaps after a bias; and what the gate multiplies, which is the same unless that is broken.
std::pair<Term, Term> gate_operands(Draw& d) {
  Term x = real_operand(d);
  if (d.chance(0.4)) x = d.add("Add", {x, along(d, x, -1)});
  return {x, d.bent() ? d.input(d.elements(x.dtype(), x.shape(), Spread::Plain)) : x};
}

Term gelu(Draw& d) {
  const auto [x, other] = gate_operands(d);
  const Term scaled = d.chance(0.7) ? d.add("Div", {x, d.number(x, std::numbers::sqrt2)})
                                    : d.add("Mul", {x, d.number(x, 1 / std::numbers::sqrt2)});
  return gated(d, other, d.add("Add", {d.add("Erf", {scaled}), d.number(x, 1)}), 0.5);
}

Term gelu_by_tanh(Draw& d) {
  const auto [x, other] = gate_operands(d);
  const double root = std::sqrt(2 / std::numbers::pi);
  Term inner;
  if (d.chance(0.6)) {
    const Term cube = d.add("Mul", {d.add("Pow", {x, d.number(x, 3)}), d.number(x, 0.044715)});
    inner = d.add("Mul", {d.add("Add", {x, cube}), d.number(x, root)});
  } else {
    const Term factor = d.add("Add", {d.add("Mul", {d.add("Mul", {x, d.number(x, 0.044715)}), x}), d.number(x, 1)});
    inner = d.add("Mul", {d.add("Mul", {x, d.number(x, root)}), factor});
  }
  return gated(d, other, d.add("Add", {d.add("Tanh", {inner}), d.number(x, 1)}), 0.5);
}

Term simple_gate(Draw& d) {
  const auto [x, other] = gate_operands(d);
  switch (d.integer(0, 5)) {
    case 0:
      return gated(d, other, d.add("Sigmoid", {x}), 1);
    case 1:
      return gated(d, other, d.add("Sigmoid", {d.add("Mul", {x, d.number(x, 1.702)})}), 1);
    case 2:
      return gated(d, other, d.add("Tanh", {d.add("Softplus", {x})}), 1);
    case 3:
      return gated(d, other,
                   d.add("HardSigmoid", {x}, {{"alpha", d.usually(1.0 / 6, {0.2})}, {"beta", d.usually(0.5, {0.4})}}),
                   1);
    case 4:
      return d.add("Max", {other, d.add("Mul", {x, d.number(x, d.pick({0.1, 1.5}))})});
    default:
      return gated(d, other,
                   d.add("Clip", {d.add("Add", {x, d.number(x, 3)})},
                         {{"min", d.usually(0.0, {-1.0})}, {"max", d.usually(6.0, {5.0})}}),
                   1.0 / 6);
  }
}

Term spelt_out(Draw& d) {
  const Term x = real_operand(d);
  const Reduction reduce(d, x);
  if (d.chance(0.35)) {
    const Term squares = reduce("ReduceSum", square(d, x));
    return d.add("Div", {x, d.add("Sqrt", {d.add(d.pick({"Add", "Max"}), {squares, d.number(squares, 1e-3)})})});
  }
  const Term powers = d.add("Exp", {d.add("Sub", {x, reduce("ReduceMax", x)})});
  const Term shares = d.add("Div", {powers, reduce("ReduceSum", powers)});
  return d.chance(0.2) ? d.add("Log", {shares}) : shares;
}

Term scaled(Draw& d, Term x) { return d.add(d.pick({"Mul", "Div"}), {x, d.number(x, d.pick({0.5, 2.5, 4.0}))}); }

Term attention(Draw& d) {
  const std::int64_t heads = d.integer(1, 3);
  const std::int64_t size = d.pick({2, 4, 8});
  const Term x = d.operand({3, 3, false, Spread::Plain, 0, Shape{d.integer(1, 2), d.integer(1, 4), heads * size}});
  Draw::need(x[2] == heads * size && x[1] <= 9);
  const bool projects = d.chance(0.5);
  const auto head = [&](const Shape& order) {
    Term y = projects ? d.add("MatMul", {x, d.weights(x.dtype(), {x[2], x[2]}, 0.3)})
                      : d.partner(x.dtype(), x.shape(), Spread::Plain);
    if (projects) y = d.add("Add", {y, d.weights(x.dtype(), {x[2]})});
    return d.add("Transpose", {d.add("Reshape", {y, d.list({0, 0, heads, size})})}, {{"perm", order}});
  };
  const Term queries = head({0, 2, 1, 3});
  const bool scales_first = d.chance(0.3);
  Term scores = d.add("MatMul", {scales_first ? scaled(d, queries) : queries, head({0, 2, 3, 1})});
  if (!scales_first) scores = scaled(d, scores);
  const Shape masked = d.bent() ? d.narrowed(scores.shape()) : Shape{x[0], 1, d.pick<std::int64_t>({1, x[1]}), x[1]};
  if (d.chance(0.5)) {
    scores = d.add("Add", {scores, d.partner(x.dtype(), masked, Spread::Plain)});
  } else if (d.chance(0.5)) {
    scores = d.add("Where", {d.partner(DType::Bool, masked), scores, d.number(scores, -100)});
  }
  const Term shares = d.add("Softmax", {scores}, {{"axis", d.usually(3, {2, 1})}});
  const Term mixed = d.add("Transpose", {d.add("MatMul", {shares, head({0, 2, 1, 3})})}, {{"perm", Shape{0, 2, 1, 3}}});
  return d.add("Reshape", {mixed, d.list({0, 0, x[2]})});
}

/// What follows a product or a convolution, with its channels on this axis.
Term epilogue(Draw& d, Term y, std::int64_t axis, Term skipped) {
  for (std::int64_t more = d.integer(1, 3); more > 0 && y.rank() > 0; --more) {
    const std::int64_t kind = d.integer(0, 5);
    if (kind < 2) y = d.add(d.pick({"Add", "Add", "Mul", "Sub"}), {y, along(d, y, axis)});
    if (kind == 2) y = y.rank() > 1 && d.chance(0.7) ? d.apply("BatchNormalization", y) : scaled(d, y);
    if (kind == 3)
      y = d.add(d.pick({"Add", "Add", "Sum"}),
                {y, skipped.shape() == y.shape() ? skipped
                                                 : d.partner(y.dtype(), d.bent() ? d.narrowed(y.shape()) : y.shape())});
    if (kind > 3) y = d.apply(kActivations, y);
  }
  return y;
}

Term convolution(Draw& d) {
  Term x = feature_map(d);
  if (d.chance(0.15)) x = d.add(d.pick({"Mul", "Add"}), {x, along(d, x, 1)});
  return epilogue(d, d.apply("Conv Conv Conv Conv ConvTranspose", x), 1, x);
}

/// Runtimes keep such a run of layers in a layout of their own.
Term convolutions(Draw& d) {
  const Term x = d.operand({4, 4, false, Spread::Plain, 0,
                            Shape{d.integer(1, 2), d.pick({3, 8, 16, 16, 20}), d.integer(1, 5), d.integer(1, 5)}});
  const auto conv = [&](Term from) {
    const std::int64_t filters = d.usually(16, {8, 12, 3});
    return d.add("Conv", {from, d.weights(x.dtype(), {filters, from[1], 1, 1}, 0.3),
                          d.chance(0.5) ? d.weights(x.dtype(), {filters}) : Term()});
  };
  Term y = conv(x);
  if (d.chance(0.5))
    y = d.apply("MaxPool AveragePool GlobalAveragePool GlobalMaxPool Resize Concat Conv BatchNormalization Transpose",
                y);
  if (d.chance(0.4)) y = d.add(d.pick({"Add", "Mul", "Concat"}), {y, conv(x)}, {{"axis", d.usually(1, {0, 2})}});
  return d.chance(0.5) ? conv(y) : epilogue(d, y, 1, x);
}

Term linear_layer(Draw& d) {
  const Term x = d.operand({2, d.pick({2, 2, 4}), false, Spread::Mild});
  const auto prologue = [&](Term y) {
    Shape swapped = counting(0, y.rank());
    std::swap(swapped[y.rank() - 1], swapped[y.rank() - 2]);
    if (d.chance(0.45))
      y = d.add("Transpose", {y}, {d.bent() ? d.maybe({"perm", d.permutation(y.rank())}) : Setting("perm", swapped)});
    return d.chance(0.2) ? scaled(d, y) : y;
  };
  const Draw::Supplier computed = [&](const Shape& shape, double scale) {
    if (shape.size() < 2 || d.chance(0.5)) return d.constant(d.between(x.dtype(), shape, -2 * scale, 2 * scale));
    return prologue(d.input(d.elements(
        x.dtype(), d.chance(0.5) ? shape : resized(resized(shape, -1, shape[shape.size() - 2]), -2, shape.back()),
        Spread::Plain)));
  };
  const Term y = d.apply(x.rank() == 2 ? "MatMul Gemm" : "MatMul", prologue(x), d.chance(0.4) ? computed : nullptr);
  return epilogue(d, y, -1, x);
}

/// Each of these would change nothing, or be one step, but for the precondition that is broken.
Term algebra(Draw& d) {
  const Term x = d.operand({.spread = Spread::Mild});
  const Term y = d.chance(0.5) ? x : d.apply("Neg Tanh Abs Sigmoid", x);
  const auto any = [&] { return d.number(y, d.pick({2.0, -0.5, 3.0, -1.0})); };
  const auto other = [&] { return d.partner(y.dtype(), d.narrowed(y.shape())); };
  const auto twice = [&](std::initializer_list<const char*> op_types) {
    const Term first = d.add(d.pick(op_types), {y, any()});
    return d.add(d.pick(op_types), {first, any()});
  };
  switch (d.integer(0, 9)) {
    case 0:
      return d.add(d.pick({"Add", "Sub"}), {y, d.number(y, 0)});
    case 1:
      return d.add(d.pick({"Mul", "Div", "Pow"}), {y, d.number(y, 1)});
    case 2:
      return d.add("Mul", {d.add("Div", {d.number(y, 1), d.add("Exp", {y})}), other()});
    case 3:
      return twice({"Add", "Sub", "Mul", "Div"});
    case 4:
      return twice({"Min", "Max"});
    case 5:
      return d.apply("Relu Clip", d.apply("Relu Clip Abs", y));
    case 6:
      return d.apply("Neg Abs Relu Sqrt Log Pow Reciprocal Floor", d.apply("Neg Abs Exp Pow Reciprocal Softmax", y));
    case 7:
      return d.add(d.pick({"Add", "Sub"}), {d.add("Mul", {y, any()}), d.add("Mul", {y, other()})});
    case 8:
      return d.apply("ReduceSum ReduceMean ReduceMax ReduceMin",
                     d.apply("ReduceSum ReduceMean ReduceMax Mul Neg Abs", y));
    default:
      break;
  }
  const Term z = other();
  Term test = d.add(d.pick({"Less", "Greater", "Equal", "GreaterOrEqual"}), {y, z});
  for (std::int64_t more = d.integer(0, 2); more > 0; --more) test = d.add("Not", {test});
  return d.add("Where", {test, y, d.chance(0.5) ? z : any()});
}

Term simplification(Draw& d) {
  const Term y = algebra(d);
  // Optimisers leave a node alone if it gives an output of the graph.
  return d.chance(0.6) ? d.apply("Neg Abs Sigmoid", y) : y;
}

/// The same operator on the same tensor twice, which only the same attributes and constants make one.
Term twins(Draw& d) {
  const Term x = real_operand(d);
  const std::string op_type = any_operator(d).name;
  const Term first = d.apply(op_type, x);
  d.add("Identity", {d.apply(op_type, x)});
  return d.add("Identity", {first});
}

Term folding(Draw& d) {
  Term folded = d.constant(d.elements(d.chance(0.7) ? d.dtype() : d.any_dtype(0), d.shape(0, 4), Spread::Mild));
  const Draw::Supplier constants = [&](const Shape& shape, double /*scale*/) {
    return d.constant(d.elements(folded.dtype(), shape, Spread::Plain));
  };
  for (std::int64_t more = d.integer(1, 2); more > 0; --more) folded = d.apply("", folded, constants);
  const Term x = d.input(d.elements(folded.dtype(), d.narrowed(folded.shape()), Spread::Plain));
  return d.add(folded.dtype() == DType::Bool ? "Xor" : d.pick({"Add", "Mul"}), {x, folded});
}

const Patterns kRecipes{
    {"normalisation", normalisation, 6},
    {"skip connection", skip_connection, 2},
    {"embedding", embedding},
    {"gelu", gelu, 2},
    {"gelu by tanh", gelu_by_tanh, 2},
    {"gate", simple_gate, 3},
    {"softmax or norm", spelt_out, 2},
    {"attention", attention},
    {"convolution", convolution, 6},
    {"convolutions", convolutions, 3},
    {"linear layer", linear_layer, 8},
    {"simplification", simplification, 8},
    {"twins", twins, 2},
    {"folding", folding, 3},
};

}  // namespace
}  // namespace nodediff::synthesis
