// Control flow, sequences and optionals.
#include "importers/synthesis/draw.h"

namespace nodediff::synthesis {
namespace {

std::pair<std::string, Type> declared(const std::string& name, DType dtype, const Shape& shape) {
  return {name, type_of(Tensor::zeros(dtype, shape))};
}

/// Adds a node to a body, and gives its output.
std::string within(Draw& d, Body& body, const char* op_type, Names inputs) {
  const std::string output = d.fresh_name('b');
  body.steps.push_back({op_type + ("_" + output), op_type, std::move(inputs), {output}});
  return output;
}

/// One or two nodes that keep the shape of `x` and the size of its values.
std::string some_work(Draw& d, Body& body, const std::string& x, const std::string& y) {
  const std::string first = within(d, body, d.pick({"Add", "Sub", "Max"}), d.chance(0.5) ? Names{x, y} : Names{y, x});
  return d.chance(0.5) ? first : within(d, body, d.pick({"Tanh", "Neg", "Relu", "Identity"}), {first});
}

Term float_operand(Draw& d, std::int64_t least) {
  const Term x = d.graph_operand(least);
  Draw::need(x.dtype() == DType::Float32);
  return x;
}

Term branch(Draw& d) {
  const Term x = float_operand(d, 0);
  const Term y = d.partner(x.dtype(), x.shape());
  std::vector<Body> bodies{{"then_branch"}, {"else_branch"}};
  for (Body& body : bodies) body.outputs = {declared(some_work(d, body, x.name(), y.name()), x.dtype(), x.shape())};
  const Tensor flag = d.elements(DType::Bool, {}, Spread::Plain);
  return d.node({d.chance(0.5) ? d.constant(flag) : d.fed_parameter(flag)}, {}, 1, std::move(bodies), {x, y});
}

Term loop(Draw& d) {
  const Term x = float_operand(d, 0);
  const Term y = d.partner(x.dtype(), x.shape(), Spread::Plain);
  Body body{"body"};
  body.inputs = {declared(d.fresh_name('b'), DType::Int64, {}), declared(d.fresh_name('b'), DType::Bool, {}),
                 declared(d.fresh_name('b'), x.dtype(), x.shape())};
  body.outputs = {declared(within(d, body, "Identity", {body.inputs[1].first}), DType::Bool, {}),
                  declared(some_work(d, body, body.inputs[2].first, y.name()), x.dtype(), x.shape())};
  const bool scans = d.chance(0.5);
  if (scans) body.outputs.push_back(declared(within(d, body, "Neg", {body.inputs[2].first}), x.dtype(), x.shape()));
  const Term count = d.scalar(DType::Int64, static_cast<double>(d.integer(scans ? 1 : 0, 4)));
  return d.node({count, d.scalar(DType::Bool, 1), x}, {}, scans ? 2 : 1, {body}, {y});
}

Term scan(Draw& d) {
  const Term x = float_operand(d, 1);
  Draw::need(d.opset() >= 9 && x.size() > 0);
  const std::int64_t axis = d.integer(0, x.rank() - 1);
  Draw::need(x[axis] <= 9);
  const Shape item = joined(part(x.shape(), 0, axis), part(x.shape(), axis + 1));
  Body body{"body", {declared(d.fresh_name('b'), x.dtype(), item), declared(d.fresh_name('b'), x.dtype(), item)}};
  const std::string state = some_work(d, body, body.inputs[0].first, body.inputs[1].first);
  body.outputs = {declared(state, x.dtype(), item), declared(within(d, body, "Identity", {state}), x.dtype(), item)};
  const Term first = d.partner(x.dtype(), item, Spread::Plain);
  return d.node({first, x},
                {{"num_scan_inputs", 1},
                 {"scan_input_axes", Shape{d.signed_axis(axis, x.rank())}},
                 d.maybe({"scan_input_directions", Shape{1}}),
                 d.maybe({"scan_output_directions", Shape{1}}),
                 d.maybe({"scan_output_axes", Shape{d.axis(x.rank())}})},
                2, {body}, {});
}

/// Its items have one shape.
Term sequence(Draw& d) {
  if (!d.is_lone()) {
    const Term x = d.operand({1, 3, false});
    return d.add("SequenceConstruct", {x, d.partner(x.dtype(), x.shape())});
  }
  const DType dtype = d.dtype();
  const Shape shape = d.shape(1, 3);
  std::vector<Tensor> items(d.integer(1, 3));
  for (Tensor& item : items) item = d.elements(dtype, shape, Spread::Mild);
  return d.input(Value::sequence(dtype, std::move(items)));
}

Term sequence_operator(Draw& d) {
  const Term items = sequence(d);
  const Tensor first = items.value().items()[0];
  const auto count = std::ssize(items.value().items());
  const auto place = [&](std::int64_t last) {
    return d.scalar(DType::Int64, static_cast<double>(d.integer(-count, last)));
  };
  if (d.op_type() == "SequenceAt") return d.node({items, place(count - 1)});
  if (d.op_type() == "SequenceErase") return d.node({items, d.chance(0.7) ? place(count - 1) : Term()});
  if (d.op_type() == "SequenceInsert")
    return d.node({items, d.partner(first.dtype(), first.shape()), d.chance(0.7) ? place(count) : Term()});
  if (d.op_type() == "SequenceLength") return d.node({items});
  const std::int64_t stacks = d.integer(0, 1);
  return d.node({items}, {{"axis", d.axis(first.rank() + stacks)}, {"new_axis", stacks}});
}

Term sequence_map(Draw& d) {
  const Term items = sequence(d);
  const Tensor first = items.value().items()[0];
  Draw::need(first.dtype() == DType::Float32);
  Body body{
      "body",
      {declared(d.fresh_name('b'), first.dtype(), first.shape()), declared(d.fresh_name('b'), first.dtype(), {})}};
  body.outputs = {
      declared(some_work(d, body, body.inputs[0].first, body.inputs[1].first), first.dtype(), first.shape())};
  return d.node({items, d.partner(first.dtype(), {})}, {}, 1, {body}, {});
}

Term sequence_construct(Draw& d) {
  const Term x = d.operand();
  return d.node({x, d.chance(0.7) ? d.partner(x.dtype(), d.shape(0, 2)) : Term()});
}

Term sequence_empty(Draw& d) { return d.node({}, {d.maybe("dtype", {DType::Int64, DType::Float32})}); }

Term split_to_sequence(Draw& d) {
  const Term x = d.operand({1, 3, false});
  const std::int64_t axis = d.axis(x.rank());
  const std::int64_t first = d.integer(1, x[axis]);
  if (d.chance(0.4)) return d.node({x}, {{"axis", axis}, d.flag("keepdims")});
  return d.node(
      {x, d.chance(0.5) ? d.scalar(DType::Int64, static_cast<double>(first)) : d.list({first, x[axis] - first})},
      {{"axis", axis}});
}

/// An optional that holds something is that thing to the reference, so it must not reach an operator that wants a
/// tensor.
Term optional(Draw& d) {
  const Term x = d.operand();
  Draw::need(d.op_type() == "Optional" || d.opset() >= 18);
  return d.node({x});
}

const Operators kRecipes{
    {"If", branch, 2},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceAt ConcatFromSequence", sequence_operator},
    {"SequenceErase SequenceInsert SequenceLength", sequence_operator, 0},
    {"SequenceMap", sequence_map, 0},
    {"SequenceConstruct", sequence_construct, 0},
    {"SequenceEmpty", sequence_empty, 0},
    {"SplitToSequence", split_to_sequence, 0},
    {"Optional OptionalGetElement OptionalHasElement", optional, 0},
};

}  // namespace
}  // namespace nodediff::synthesis
