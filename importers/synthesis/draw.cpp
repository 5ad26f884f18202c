// How a draw adds nodes. operands.cpp has how it makes their inputs.
#include "importers/synthesis/draw.h"

#include <algorithm>
#include <utility>

#include "engine/support/text.h"
#include "importers/synthesis/signature.h"

namespace nodediff::synthesis {
namespace {

constexpr std::int64_t kMostElements = 8192;
constexpr std::int64_t kHighestRank = 6;
/// Among several nodes. Past it, one more product would overflow float16, or drown the other operand of a sum.
constexpr double kLargestHalf = 4096;
constexpr double kLargestValue = 1e7;

std::map<std::string, Recipe>& registry_of_operators() {
  static std::map<std::string, Recipe> recipes;
  return recipes;
}

std::map<std::string, Recipe>& registry_of_patterns() {
  static std::map<std::string, Recipe> recipes;
  return recipes;
}

/// An operator that a careless matcher might take for this one.
std::string sibling_of(const std::string& op_type) {
  static const std::map<std::string, std::string> kSiblings{{"Add", "Sub"},
                                                            {"Sub", "Add"},
                                                            {"Mul", "Div"},
                                                            {"Div", "Mul"},
                                                            {"Max", "Min"},
                                                            {"Min", "Max"},
                                                            {"Erf", "Tanh"},
                                                            {"Tanh", "Erf"},
                                                            {"Softmax", "LogSoftmax"},
                                                            {"ReduceMean", "ReduceSum"},
                                                            {"ReduceSum", "ReduceMean"},
                                                            {"ReduceMax", "ReduceMin"},
                                                            {"Sigmoid", "HardSigmoid"}};
  const auto found = kSiblings.find(op_type);
  return found != kSiblings.end() ? found->second : "";
}

}  // namespace

Operators::Operators(std::initializer_list<Recipe> recipes) {
  for (const Recipe& recipe : recipes) {
    for (const std::string& name : split(recipe.name, ' '))
      registry_of_operators()[name] = {name, recipe.draw, recipe.weight};
  }
}

Patterns::Patterns(std::initializer_list<Recipe> recipes) {
  for (const Recipe& recipe : recipes) registry_of_patterns()[recipe.name] = recipe;
}

const std::map<std::string, Recipe>& operator_recipes() { return registry_of_operators(); }
const std::map<std::string, Recipe>& pattern_recipes() { return registry_of_patterns(); }

const Recipe& any_operator(Dice& dice) {
  static const std::vector<const Recipe*> kLots = [] {
    std::vector<const Recipe*> lots;
    for (const auto& [name, recipe] : operator_recipes()) lots.insert(lots.end(), std::max(recipe.weight, 0), &recipe);
    return lots;
  }();
  return *dice.pick(kLots);
}

Setting::Setting() = default;
Setting::Setting(const char* name, int value) : attribute({name, value}) {}
Setting::Setting(const char* name, std::int64_t value) : attribute({name, value}) {}
Setting::Setting(const char* name, DType value) : attribute({name, static_cast<int>(value)}) {}
Setting::Setting(const char* name, double value) : attribute({name, value}) {}
Setting::Setting(const char* name, const char* value) : attribute({name, value}) {}
Setting::Setting(const char* name, const Shape& values) : attribute({name, values}) {}
Setting::Setting(const char* name, const std::vector<double>& values) : attribute({name, values}) {}
Setting::Setting(const char* name, const Names& values) : attribute({name, values}) {}
Setting::Setting(const char* name, const Tensor& value) : attribute({name, value}) {}
Setting::Setting(const Setting& other) = default;
Setting::~Setting() = default;

Draw::Draw(std::uint64_t seed, const Ground& ground) : Dice(seed), ground_(ground), sketch_{.opset = ground.opset} {}

void Draw::need(bool condition) {
  if (!condition) throw Misfit();
}

bool Draw::attempt(const Recipe& recipe) {
  const std::size_t steps = sketch_.steps.size();
  const std::size_t outputs = sketch_.outputs.size();
  const std::size_t pooled = pool_.size();
  offered_ = pool_.empty() || chance(0.75) ? last_ : pick(pool_);
  is_imposed_ = false;
  supplier_ = nullptr;
  try {
    const Term result = recipe.draw(*this);
    if (result.value().is_tensor()) last_ = result;
    return sketch_.steps.size() > steps;
  } catch (const Misfit&) {
    sketch_.steps.resize(steps);
    sketch_.outputs.resize(outputs);
    pool_.resize(pooled);
    return false;
  }
}

bool Draw::try_operator(const Recipe& recipe) {
  op_type_ = recipe.name;
  in_pattern_ = false;
  return signature_of(op_type_, opset()) != nullptr && attempt(recipe);
}

bool Draw::try_pattern(const Recipe& recipe, Shape bends) {
  op_type_.clear();
  in_pattern_ = true;
  bends_ = std::move(bends);
  place_ = 0;
  return attempt(recipe);
}

Sketch Draw::finish() {
  for (const Step& step : sketch_.steps) {
    for (const std::string& output : step.outputs) {
      if (!sketch_.is_read(output) && std::ranges::count(sketch_.outputs, output) == 0)
        sketch_.outputs.push_back(output);
    }
  }
  sketch_.prune();
  return std::move(sketch_);
}

bool Draw::bent(int weight) {
  const std::int64_t begin = std::exchange(place_, place_ + weight);
  return in_pattern_ && std::ranges::any_of(bends_, [&](std::int64_t bend) { return bend >= begin && bend < place_; });
}

std::string Draw::fresh_name(char kind) { return kind + std::to_string(names_++); }

Term Draw::apply(std::string_view op_types, Term x, const Supplier& supplier) {
  const Recipe& recipe = op_types.empty() ? any_operator(*this) : operator_recipes().at(pick(split(op_types, ' ')));
  need(signature_of(recipe.name, opset()) != nullptr && x.value().is_tensor());
  const std::string outer = std::exchange(op_type_, recipe.name);
  offered_ = x;
  is_imposed_ = true;
  supplier_ = supplier;
  const Term result = recipe.draw(*this);
  need(result.value().is_tensor());
  op_type_ = outer;
  supplier_ = nullptr;
  return result;
}

void Draw::settle(const Attribute& attribute, const Signature& signature, Step& step, Terms& inputs) {
  const auto* integers = std::get_if<Shape>(&attribute.value);
  if (!signature.has_schema || signature.attributes.contains(attribute.name)) {
    // No tool writes an empty list, and protobuf cannot tell it from none.
    need(integers == nullptr || !integers->empty() || !signature.required.contains(attribute.name));
    if (integers == nullptr || !integers->empty()) step.attributes.push_back(attribute);
    return;
  }
  const auto formal = std::ranges::find(signature.inputs, attribute.name, &Signature::Formal::name);
  if (formal == signature.inputs.end()) return;
  const std::size_t position = formal - signature.inputs.begin();
  const DType real = formal->variable == signature.input(0).variable ? inputs[0].dtype() : DType::Float32;
  Term made;
  if (integers != nullptr) made = list(*integers);
  if (const auto* one = std::get_if<std::int64_t>(&attribute.value))
    made = scalar(DType::Int64, static_cast<double>(*one));
  if (const auto* one = std::get_if<float>(&attribute.value)) made = scalar(real, *one);
  if (const auto* reals = std::get_if<std::vector<float>>(&attribute.value))
    made = parameter(Tensor::of_reals(DType::Float32, {std::ssize(*reals)}, {reals->begin(), reals->end()}));
  inputs.resize(std::max(inputs.size(), position + 1));
  inputs[position] = made;
}

bool Draw::is_fit(const Value& result) {
  if (!result.is_tensor()) return true;
  const Tensor& tensor = result.tensor();
  if (tensor.size() > kMostElements || tensor.rank() > kHighestRank) return false;
  if (is_lone() || tensor.dtype() == DType::String || tensor.size() == 0) return true;
  const std::vector<double> values = tensor.to_reals();
  const double largest = !is_real(tensor.dtype()) ? INFINITY : is_half(tensor.dtype()) ? kLargestHalf : kLargestValue;
  if (!std::ranges::all_of(values, [&](double value) { return std::fabs(value) <= largest; })) return false;
  // A tensor of one value hides what was wrong before it.
  return in_pattern_ || values.size() < 2 || std::ranges::count(values, values[0]) < std::ssize(values) || chance(0.1);
}

Term Draw::add_step(Step step, Terms inputs, const Settings& settings, std::int64_t outputs) {
  const Signature* signature = signature_of(step.op_type, opset());
  need(signature != nullptr);
  for (const Setting& setting : settings) {
    if (setting.attribute) settle(*setting.attribute, *signature, step, inputs);
  }
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  for (const Term& term : inputs) step.inputs.push_back(term ? term.name() : "");
  for (std::int64_t i = 0; i < outputs; ++i) step.outputs.push_back(fresh_name('t'));
  step.name = step.op_type.substr(step.op_type.find_last_of(':') + 1);
  const auto earlier = std::ranges::count_if(sketch_.steps, [&](const Step& other) {
    return other.name == step.name || other.name.starts_with(step.name + "_");
  });
  if (earlier > 0) step.name += text("_{}", earlier + 1);
  need(evaluate(step, sketch_, ground_.oracle));
  results_.clear();
  for (const std::string& name : step.outputs) need(is_fit(results_.emplace_back(*sketch_.values.find(name)).value()));
  need(ground_.filter(step.op_type, std::max(signature->since, kOldestOpset), sketch_.dtype_of(step)));
  sketch_.steps.push_back(std::move(step));
  std::ranges::copy_if(results_, std::back_inserter(pool_), [](Term term) { return term.value().is_tensor(); });
  return results_[0];
}

Term Draw::add(const std::string& op_type, const Terms& inputs, const Settings& settings, std::int64_t outputs) {
  Step step{.op_type = op_type};
  Terms operands = inputs;
  if (in_pattern_ && op_type_.empty()) {
    if (const std::string sibling = sibling_of(op_type); !sibling.empty() && bent(1)) step.op_type = sibling;
    const Signature* signature = signature_of(op_type, opset());
    if (signature != nullptr && operands.size() == 2 && operands[1] && signature->has_schema &&
        signature->input(0).variable == signature->input(1).variable && bent(1))
      std::swap(operands[0], operands[1]);
  }
  const Term result = add_step(std::move(step), std::move(operands), settings, outputs);
  if (!result.value().is_tensor() || !(in_pattern_ ? bent(1) : !is_lone() && chance(0.08))) return result;
  if (!in_pattern_ || chance(0.5)) {
    sketch_.outputs.push_back(result.name());
  } else {
    const Terms kept = results_;
    add_step({.op_type = is_real(result.dtype()) ? "Neg" : "Identity"}, {result}, {}, 1);
    results_ = kept;
  }
  return result;
}

Term Draw::node(const Terms& inputs, const Settings& settings, std::int64_t outputs) {
  return add(op_type_, inputs, settings, outputs);
}

Term Draw::node(const Terms& inputs, const Settings& settings, std::int64_t outputs, std::vector<Body> bodies,
                const Terms& captures) {
  Step step{.op_type = op_type_, .bodies = std::move(bodies)};
  for (const Term& term : captures) step.captures.push_back(term.name());
  return add_step(std::move(step), inputs, settings, outputs);
}

}  // namespace nodediff::synthesis
