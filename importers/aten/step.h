#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/support/json.h"
#include "nodediff/builder.h"

namespace nodediff::aten {

/// A tensor of the graph. Only a step's arguments and results have a shape.
struct Term {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;

  std::int64_t rank() const { return std::ssize(shape); }
};

using Terms = std::vector<Term>;

/// The graph so far.
struct Draft {
  GraphBuilder builder;
  Values inputs;
  /// By the trace's number: its inputs, which the graph takes once they are read, and all that has been read or made.
  std::map<std::int64_t, Tensor> given;
  std::map<std::int64_t, Term> terms;
  /// The call of each node, by its name.
  std::map<std::string, std::size_t> calls;
  std::size_t constants = 0;

  bool knows(std::int64_t id) const { return terms.contains(id) || given.contains(id); }
  const Term& term(std::int64_t id);
  Term add_input(const Tensor& value);
};

/// A product's operand, as it lies in memory.
struct Matrix {
  Term term;
  bool transposed = false;
};

/// One ATen operator without side effects, as its rule sees it. Arguments go by their place in its schema.
class Step {
 public:
  Step(Draft& draft, const JsonValue& step, std::string call_name);

  bool has(std::size_t place) const { return place < arguments_.size() && arguments_[place]; }
  bool is_tensor(std::size_t place) const { return has(place) && arguments_[place].is_object(); }
  /// Has no name if it is None.
  Term tensor(std::size_t place) const;
  Terms tensors(std::size_t place) const;
  /// Spares the copy of an input that is stored by columns, as a linear layer's weights are.
  Matrix matrix(std::size_t place) const;
  /// A tensor or a number, in this type.
  Term operand(std::size_t place, DType dtype);
  std::int64_t integer(std::size_t place) const { return argument(place).integer(); }
  bool flag(std::size_t place) const { return has(place) && integer(place) != 0; }
  double real(std::size_t place) const;
  std::string word(std::size_t place) const { return has(place) ? argument(place).string() : ""; }
  /// None is the empty list, and a single number a list of one.
  Shape integers(std::size_t place) const;
  /// One for each of so many axes, where a single one stands for all.
  Shape per_axis(std::size_t place, std::int64_t axes) const;
  /// What PyTorch's promotion makes of the first two arguments. Only a comparison has it.
  DType promoted() const;

  /// Their types and shapes.
  const Terms& results() const { return results_; }
  DType dtype() const { return results_.at(0).dtype; }
  const Shape& shape() const { return results_.at(0).shape; }

  /// The result has the type of the first input, unless another is given.
  Term node(Operator op, const Terms& inputs, DType dtype = DType::Undefined);
  Terms node_with_outputs(Operator op, const Terms& inputs, const std::vector<DType>& dtypes);
  Term constant(const Tensor& value);
  Term number(double value, DType dtype) { return constant(Tensor::of_reals(dtype, {}, {value})); }
  Term list(const Shape& values) { return constant(Tensor::of_integers(DType::Int64, {std::ssize(values)}, values)); }
  /// These three add no node where nothing would change.
  Term cast(const Term& term, DType dtype);
  Term reshaped(const Term& term, const Shape& shape);
  Term expanded(const Term& term, const Shape& shape);

 private:
  const JsonValue& argument(std::size_t place) const;
  Term term_of(const JsonValue& tensor) const;

  Draft& draft_;
  JsonValue step_;
  std::string call_name_;
  std::vector<JsonValue> arguments_;
  Terms results_;
};

/// Gives a term for each of the step's first results, which is then cast to its type. Throws Unsupported for
/// arguments that it has no meaning for.
using Rule = std::function<Terms(Step&)>;
using RuleTable = std::map<std::string, Rule, std::less<>>;

/// Adds a rule under each of the names, which spaces divide.
void add_rule(RuleTable& table, std::string_view names, const Rule& rule);

void add_elementwise_rules(RuleTable& table);
void add_movement_rules(RuleTable& table);
void add_layer_rules(RuleTable& table);

}  // namespace nodediff::aten
