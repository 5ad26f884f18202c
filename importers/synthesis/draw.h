#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "importers/synthesis/dice.h"
#include "importers/synthesis/sketch.h"

// What recipes are written in. A recipe adds one node, or the nodes of a pattern, to a growing sketch. It may be
// careless: the schema and the reference check each node, and a recipe that goes wrong is undone.

namespace nodediff::synthesis {

struct Signature;

/// Thrown to give a recipe up.
struct Misfit : std::exception {};

/// A tensor of the sketch, with its right value. The default is an input that is left out.
class Term {
 public:
  Term() = default;
  explicit Term(const std::pair<const std::string, Value>& entry) : entry_(&entry) {}

  explicit operator bool() const { return entry_ != nullptr; }
  const std::string& name() const { return entry_->first; }
  const Value& value() const { return entry_->second; }
  DType dtype() const { return value().dtype(); }
  const Shape& shape() const { return value().tensor().shape(); }
  std::int64_t rank() const { return value().tensor().rank(); }
  std::int64_t size() const { return value().tensor().size(); }
  /// The extent of an axis, which may count from the end.
  std::int64_t operator[](std::int64_t axis) const;

 private:
  const std::pair<const std::string, Value>* entry_ = nullptr;
};

using Terms = std::vector<Term>;

/// An attribute, or none. Where the opset has an input of its name instead, it becomes that input, and where the opset
/// has neither, it is dropped. So one recipe serves all versions of an operator.
struct Setting {
  Setting();
  Setting(const char* name, int value);
  Setting(const char* name, std::int64_t value);
  Setting(const char* name, DType value);
  Setting(const char* name, double value);
  Setting(const char* name, const char* value);
  Setting(const char* name, const Shape& values);
  Setting(const char* name, const std::vector<double>& values);
  Setting(const char* name, const Names& values);
  Setting(const char* name, const Tensor& value);
  Setting(const Setting& other);
  ~Setting();

  std::optional<Attribute> attribute;
};

using Settings = std::vector<Setting>;

/// What a recipe asks of its main operand.
struct Want {
  std::int64_t least = 0;
  std::int64_t most = 4;
  bool may_be_empty = true;
  Spread spread = Spread::Wide;
  /// Its place among the operator's inputs.
  std::size_t position = 0;
  /// For a new one, in place of any shape.
  std::optional<Shape> shape;
};

class Draw;

struct Recipe {
  /// The operator, or the pattern.
  std::string name;
  /// Gives the tensor that the graph goes on from.
  Term (*draw)(Draw&) = nullptr;
  /// How often it is tried in a graph of several nodes. One of weight 0 only ever stands alone.
  int weight = 1;
};

/// The weight of an operator that stands alone, and only in a hunt that names it. So it changes no other hunt's graphs.
inline constexpr int kOnRequest = -1;

/// One of these at namespace scope adds recipes. That of an operator may name several, with spaces between them.
struct Operators {
  Operators(std::initializer_list<Recipe> recipes);
};
struct Patterns {
  Patterns(std::initializer_list<Recipe> recipes);
};

/// By name.
const std::map<std::string, Recipe>& operator_recipes();
const std::map<std::string, Recipe>& pattern_recipes();

/// Whether a node of this operator, in this opset and on this type, may be added.
using Filter = std::function<bool(const std::string& op_type, int opset, DType dtype)>;

struct Ground {
  const Oracle& oracle;
  const Filter& filter;
  int opset = kDefaultOpset;
  /// For new tensors, where the operator takes it.
  DType dtype = DType::Undefined;
  /// The graph is one node, which can be given any values. Among several, values stay finite and moderate.
  bool lone = false;
  bool symbolic = false;
};

class Draw : public Dice {
 public:
  /// Makes a node's other real operands, given their shape and their usual size.
  using Supplier = std::function<Term(const Shape& shape, double scale)>;

  Draw(std::uint64_t seed, const Ground& ground);

  // For the generator. These give false, and change nothing, if the recipe is given up.

  bool try_operator(const Recipe& recipe);
  /// Breaks the preconditions at these places, counted as `bent` counts them.
  bool try_pattern(const Recipe& recipe, Shape bends);
  /// How many places the last pattern had.
  std::int64_t places() const { return place_; }
  std::int64_t node_count() const { return std::ssize(sketch_.steps); }
  Sketch finish();

  // For recipes.

  int opset() const { return sketch_.opset; }
  bool is_lone() const { return ground_.lone; }
  /// The operator whose recipe is running.
  const std::string& op_type() const { return op_type_; }
  /// Gives the recipe up unless this holds.
  static void need(bool condition);

  /// Whether this is the precondition of the pattern to break. Outside a pattern, never.
  bool bent(int weight = 4);
  template <class T>
  T usually(T usual, std::initializer_list<T> others) {
    return bent() ? pick(others) : usual;
  }
  /// Half of the time, none.
  Setting maybe(const Setting& setting) { return chance(0.5) ? setting : Setting(); }
  template <class T>
  Setting maybe(const char* name, std::initializer_list<T> values) {
    return chance(0.5) ? Setting(name, pick(values)) : Setting();
  }
  Setting flag(const char* name) { return maybe(name, {1, 1, 0}); }

  /// These at times count from the end, where the opset allows that.
  std::int64_t signed_axis(std::int64_t axis, std::int64_t rank);
  std::int64_t axis(std::int64_t rank);
  Shape axes(std::int64_t rank, std::int64_t count);

  /// A type that the operator takes as this input: that of the graph if it can be, or any.
  DType dtype(std::size_t position = 0);
  DType any_dtype(std::size_t position);
  DType any_result_dtype();

  /// The tensor that the graph has reached, or a new input. For a pattern, it is real.
  Term operand(const Want& want = {});
  /// The same for an operator whose first input is not its data.
  Term graph_operand(std::int64_t least);
  /// The same, where only one shape will do.
  Term operand_of(const Shape& shape);
  /// An earlier tensor of this type and shape, a new input or a constant.
  Term partner(DType dtype, const Shape& shape, Spread spread = Spread::Mild);
  /// Mostly a constant.
  Term weights(DType dtype, const Shape& shape, double scale = 1);
  Term input(const Value& value);
  Term constant(const Tensor& value);
  /// Values that have a meaning. Mostly a constant.
  Term parameter(const Tensor& value);
  Term fed_parameter(const Tensor& value) { return source(value, {.parameter = true}); }
  Term list(const Shape& values) { return parameter(Tensor::of_integers(DType::Int64, {std::ssize(values)}, values)); }
  Term scalar(DType dtype, double value) { return parameter(Tensor::of_reals(dtype, {}, {value})); }
  /// A constant of a pattern, to go with `x`. Its value, its rank and its being constant are preconditions.
  Term number(Term x, double value);

  /// Gives the first output. In a pattern, the operator, the order of its operands and its having no other reader are
  /// preconditions.
  Term add(const std::string& op_type, const Terms& inputs, const Settings& settings = {}, std::int64_t outputs = 1);
  /// The same for the operator whose recipe is running.
  Term node(const Terms& inputs, const Settings& settings = {}, std::int64_t outputs = 1);
  /// The same with bodies, which read these outer tensors.
  Term node(const Terms& inputs, const Settings& settings, std::int64_t outputs, std::vector<Body> bodies,
            const Terms& captures);
  /// The outputs of the last node.
  const Terms& results() const { return results_; }
  /// Runs the recipe of one of these operators, with spaces between them, on `x`. Without any, of any operator.
  Term apply(std::string_view op_types, Term x, const Supplier& supplier = {});
  std::string fresh_name(char kind);

 private:
  bool attempt(const Recipe& recipe);
  Term source(const Value& value, Source about);
  Term add_step(Step step, Terms inputs, const Settings& settings, std::int64_t outputs);
  void settle(const Attribute& attribute, const Signature& signature, Step& step, Terms& inputs);
  bool is_fit(const Value& result);
  DType dtype_among(std::uint32_t allowed);
  Spread tamed(Spread spread) const;

  Ground ground_;
  Sketch sketch_;
  /// Every tensor so far that later nodes may read.
  Terms pool_;
  Terms results_;
  Term last_;
  /// What `operand` offers, and whether it may offer a new input instead.
  Term offered_;
  bool is_imposed_ = false;
  std::string op_type_;
  Supplier supplier_;
  bool in_pattern_ = false;
  Shape bends_;
  std::int64_t place_ = 0;
  int names_ = 0;
};

/// The shape with one extent replaced. The axis may count from the end.
Shape resized(Shape shape, std::int64_t axis, std::int64_t extent);
Shape joined(Shape front, const Shape& back);
/// From `begin` up to `end`, which may count from the end.
Shape part(const Shape& shape, std::int64_t begin, std::int64_t end = kMaxRank);
Shape counting(std::int64_t begin, std::int64_t end);

/// The attributes of a window that slides over these extents, for pools and convolutions.
struct Sliding {
  Shape kernel;
  Settings settings;
  /// With ceil_mode, a window could start past the input. Only from opset 22 does ONNX say that it is dropped.
  bool may_overshoot = false;
};
Sliding sliding_over(Draw& d, const Shape& extents);
/// The operand of a convolution or pool, with one to three spatial axes.
Term feature_map(Draw& d, Spread spread = Spread::Mild);

/// Any operator that has a recipe, by its weight.
const Recipe& any_operator(Dice& dice);

}  // namespace nodediff::synthesis
