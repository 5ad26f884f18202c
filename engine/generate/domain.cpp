#include "engine/generate/domain.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/ops/indexing.h"
#include "engine/ir/ops/reduction.h"
#include "engine/support/text.h"

namespace nodediff::inputs {
namespace {

using Kind = Domain::Kind;

/// Operands whose values must lie in a range that no other operand decides. A family of operators goes by its struct's
/// name.
struct Bound {
  std::vector<std::string_view> op_types;
  std::size_t position;
  Kind kind;
  double low;
  double high;
  std::string_view role;
};

const std::vector<Bound> kBounds{
    {{"ConstantOfShape"}, 0, Kind::Integers, 2, 4, "a shape"},
    {{"Reshape", "Expand"}, 1, Kind::Integers, 2, 2, "part of a shape"},
    {{"Resize"}, 3, Kind::Integers, 8, 8, "part of a shape"},
    {{"Tile"}, 1, Kind::Integers, 1, 3, "repeats"},
    {{"Range"}, 0, Kind::Integers, 0, 1, "a start"},
    {{"Range"}, 1, Kind::Integers, 4, 8, "a limit"},
    {{"Range"}, 2, Kind::Integers, 1, 2, "a step"},
    {{"Loop"}, 0, Kind::Integers, 3, 5, "a trip count"},
    {{"Loop"}, 1, Kind::Integers, 1, 1, "a condition"},
    {{"Slice"}, 1, Kind::Integers, 0, 1, "starts"},
    {{"Slice"}, 2, Kind::Integers, 2, 4, "ends"},
    {{"Slice"}, 3, Kind::Positions, 0, kMaxRank, "axes"},
    {{"Slice"}, 4, Kind::Integers, 1, 2, "steps"},
    {{"Pad"}, 1, Kind::Integers, 0, 1, "pads"},
    {{"Pad"}, 3, Kind::Positions, 0, kMaxRank, "axes"},
    {{"Reduce", "Unsqueeze", "Squeeze"}, 1, Kind::Positions, 0, kMaxRank, "axes"},
    {{"CumSum"}, 1, Kind::Positions, 0, kMaxRank, "an axis"},
    {{"OneHot"}, 1, Kind::Integers, 4, 8, "a depth"},
    {{"Trilu"}, 1, Kind::Integers, -1, 1, "a diagonal"},
    {{"BitShift"}, 1, Kind::Integers, 0, 7, "shifts"},
    {{"SequenceAt", "SequenceErase"}, 1, Kind::Integers, 0, 0, "a position"},
    {{"SequenceInsert"}, 2, Kind::Integers, 0, 0, "a position"},
    {{"NonMaxSuppression"}, 2, Kind::Integers, 3, 8, "a count"},
    {{"NonMaxSuppression"}, 3, Kind::Uniform, 0.3, 0.7, "a threshold"},
    {{"Dropout"}, 1, Kind::Uniform, 0.1, 0.5, "a ratio"},
    {{"Dropout"}, 2, Kind::Integers, 0, 0, "the training mode"},
    {{"Div"}, 1, Kind::Uniform, 1, 4, "a divisor"},
    {{"Mod"}, 1, Kind::Uniform, 1, 7, "a divisor"},
    {{"Pow"}, 1, Kind::Integers, 1, 3, "an exponent"},
    {{"Sqrt", "Log", "Log1p", "ReduceLogSum"}, 0, Kind::Uniform, 0.1, 4, "positive"},
    {{"Acosh"}, 0, Kind::Uniform, 1.1, 4, "in range"},
    {{"Acos", "Asin", "Atanh"}, 0, Kind::Uniform, -0.95, 0.95, "in range"},
    {{"Bernoulli"}, 0, Kind::Uniform, 0, 1, "probabilities"},
    {{"BatchNormalization"}, 4, Kind::Uniform, 0.5, 2, "a variance"},
    {{"QuantizeLinear", "DequantizeLinear"}, 1, Kind::Uniform, 0.01, 0.05, "a scale"},
};

/// Operands that index one axis of another operand. A length counts from 1 to the extent, an index from 0 to below it.
struct Lookup {
  std::vector<std::string_view> op_types;
  std::string_view domain;
  std::size_t position;
  std::size_t table;
  std::int64_t axis;
  Domain::Role role = Domain::Role::Id;
};

const std::vector<Lookup> kLookups{
    {{"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}, "", 1, 0, 1},
    {{"RoiAlign"}, "", 2, 0, 0},
    {{"RotaryEmbedding"}, "", 3, 1, 0},
    {{"LSTM", "GRU", "RNN"}, "", 4, 0, 0, Domain::Role::Length},
    {{"GroupedMatMul"}, "", 2, 1, 0},
    {{"ArrayFeatureExtractor"}, "ai.onnx.ml", 1, 0, -1},
    {{"DynamicQuantizeLSTM"}, "com.microsoft", 4, 0, 0, Domain::Role::Length},
    {{"RotaryEmbedding"}, "com.microsoft", 1, 2, 0},
    {{"GatherBlockQuantized"}, "com.microsoft", 1, 0, 0, Domain::Role::Index},
    {{"EmbedLayerNormalization", "QEmbedLayerNormalization"}, "com.microsoft", 0, 2, 0},
    {{"EmbedLayerNormalization", "QEmbedLayerNormalization"}, "com.microsoft", 1, 4, 0},
    {{"EmbedLayerNormalization"}, "com.microsoft", 8, 3, 0},
};

Domain for_node(Kind kind, double low, double high, std::string_view role, const Node& node) {
  return {kind, low, high, {}, text("{} for node '{}'", role, node.name)};
}

/// The least extent of axes [first, first + count) of operand 0.
std::optional<std::int64_t> least_extent(const NodeInput& reading, std::int64_t first, std::int64_t count,
                                         PartialEvaluator& known) {
  const std::optional<Shape> shape = known.shape(reading.sibling(0));
  if (!shape || first < 0 || count < 1 || count > std::ssize(*shape) - first) return std::nullopt;
  return *std::min_element(shape->begin() + first, shape->begin() + first + count);
}

std::optional<Domain> index_domain(const NodeInput& reading, PartialEvaluator& known) {
  const Node& node = *reading.node;
  const auto below = [&](std::optional<std::int64_t> extent, Kind kind = Kind::Integers,
                         Domain::Role role = Domain::Role::Index) {
    Domain domain = for_node(kind, 0, static_cast<double>(extent.value_or(2) - 1), "indices", node);
    domain.role = role;
    return domain;
  };
  const auto up_to = [&](std::optional<std::int64_t> extent, std::string_view role) {
    const std::int64_t most = extent.value_or(1);
    Domain domain =
        for_node(Kind::Integers, std::ceil(static_cast<double>(most) / 2), static_cast<double>(most), role, node);
    domain.role = Domain::Role::Length;
    return domain;
  };
  for (const Lookup& lookup : kLookups) {
    const bool named = node.domain == lookup.domain && std::ranges::count(lookup.op_types, node.op_type) > 0;
    if (!named || reading.position != lookup.position) continue;
    const auto extent = known.extent(reading.sibling(lookup.table), lookup.axis);
    return lookup.role == Domain::Role::Length ? up_to(extent, "lengths") : below(extent, Kind::Integers, lookup.role);
  }
  if (const auto* op = node.op.get_if<op::OneHot>(); op != nullptr && reading.position == 0) {
    const Tensor depth = known.tensor(reading.sibling(1));
    return below(depth.size() == 1 && depth.to_integers()[0] > 0 ? depth.to_integers()[0] : 4, Kind::Integers,
                 op->wraps ? Domain::Role::Index : Domain::Role::Id);
  }
  if (reading.position != 1) return std::nullopt;
  const NodeInput table = reading.sibling(0);
  if (const auto* op = node.op.get_if<op::Gather>()) return below(known.extent(table, op->axis));
  if (const auto* op = node.op.get_if<op::GatherElements>()) return below(known.extent(table, op->axis));
  if (const auto* op = node.op.get_if<op::ScatterElements>())
    return below(known.extent(table, op->axis), Kind::Distinct);
  if (const auto* op = node.op.get_if<op::TopK>()) return up_to(known.extent(table, op->axis), "a count");
  if (const auto* op = node.op.get_if<op::GatherND>())
    return below(least_extent(reading, op->batch_dims, known.extent(reading, -1).value_or(1), known));
  if (node.op_type == "ScatterND")
    return below(least_extent(reading, 0, known.extent(reading, -1).value_or(1), known), Kind::Distinct);
  if (node.op_type == "ReverseSequence") return up_to(least_extent(reading, 0, 2, known), "lengths");
  return std::nullopt;
}

/// An input that is a whole shape must agree with the data that it shapes.
std::optional<Domain> shape_domain(const Use& use, std::int64_t count, PartialEvaluator& known) {
  const Node& node = *use.reading.node;
  const std::size_t position = use.reading.position;
  const bool resizes = (node.op_type == "Resize" && position >= 2) || (node.op_type == "Upsample" && position == 1);
  const bool reshapes = position == 1 && (node.op_type == "Reshape" || node.op_type == "Expand");
  if (!use.same_shape || !use.arithmetic.empty() || count < 1 || count > kMaxRank || (!resizes && !reshapes))
    return std::nullopt;
  const std::optional<Shape> data = known.shape(use.reading.sibling(0));
  if (!data) return std::nullopt;
  Domain domain = for_node(Kind::Fixed, 0, 0, "a shape", node);
  domain.values.assign(count, 1);
  for (std::int64_t axis = 0; node.op_type == "Reshape" && axis < std::ssize(*data); ++axis)
    domain.values[std::max<std::int64_t>(0, count - 1 - axis)] *= static_cast<double>((*data)[axis]);
  for (std::int64_t i = 0; node.op_type != "Reshape" && i < count; ++i) {
    const std::int64_t axis = i - count + std::ssize(*data);
    const double extent = axis >= 0 ? static_cast<double>((*data)[axis]) : 1;
    const double factor = count <= 2 || i >= 2 ? 2 : 1;
    domain.values[i] = resizes ? factor * (position == 3 ? extent : 1) : std::max(extent, 2.0);
  }
  return domain;
}

std::optional<Domain> bound_domain(const Use& use) {
  const Node& node = *use.reading.node;
  const auto is_named = [&](std::string_view name) { return node.op_type == name || node.op.name() == name; };
  for (const Bound& bound : kBounds) {
    if (use.reading.position == bound.position && std::ranges::any_of(bound.op_types, is_named))
      return for_node(bound.kind, bound.low, bound.high, bound.role, node);
  }
  const bool takes_root = node.op_type == "Pow" && use.reading.position == 0;
  const Tensor exponent = takes_root ? constant_at(use.reading.sibling(1)) : Tensor();
  if (exponent.size() > 0 && std::fmod(exponent.to_reals().front(), 1) != 0)
    return for_node(Kind::Uniform, 0.1, 4, "positive", node);
  return std::nullopt;
}

/// Carries a range back through the arithmetic that lies between the input and the use.
std::optional<Domain> before_arithmetic(Domain domain, const Use& use, bool real_input, PartialEvaluator& known) {
  for (auto step = use.arithmetic.rbegin(); step != use.arithmetic.rend(); ++step) {
    const NodeInput other = step->sibling(step->position == 0 ? 1 : 0);
    const std::string& op_type = step->node->op_type;
    if (op_type == "Scaler") return std::nullopt;
    Tensor operand = constant_at(other);
    if (!operand) {
      // The other operand may be another input, which needs its own half of the range.
      if (real_input || (op_type != "Add" && op_type != "Sub")) return std::nullopt;
      operand = known.tensor(other);
      domain.high = domain.low + std::floor((domain.high - domain.low) / 2);
    }
    if (operand.size() == 0) continue;
    const std::vector<double> values = operand.to_reals();
    const auto [least, most] = std::ranges::minmax(values);
    Interval range{domain.low - least, domain.high - most};
    if (op_type == "Sub" && step->position == 0) range = {domain.low + most, domain.high + least};
    if (op_type == "Sub" && step->position == 1) range = {most - domain.high, least - domain.low};
    if (op_type == "Mul" || op_type == "Div") {
      if (least <= 0) return std::nullopt;
      range = op_type == "Mul" ? Interval{domain.low / least, domain.high / most}
                               : Interval{domain.low * most, domain.high * least};
      if (real_input) domain.kind = Kind::Uniform;
    }
    if (!std::isfinite(range.high - range.low)) return std::nullopt;
    domain.low = range.low;
    domain.high = std::max(range.low, range.high);
  }
  return domain;
}

bool is_opaque(const Use& use) { return use.reading.node->op.name() == "Opaque"; }

/// The values that suit every use. Indices come first, since they alone have hard limits.
std::optional<Domain> required_domain(const Edge& input, const Shape& shape, const std::vector<Use>& uses,
                                      PartialEvaluator& known) {
  const bool real_input = is_real(input.type.dtype);
  std::optional<Domain> indices;
  std::optional<Domain> bounded;
  bool wraps = true;
  for (const Use& use : uses) {
    if (auto whole = shape_domain(use, element_count(shape), known)) return whole;
    std::optional<Domain> domain = index_domain(use.reading, known);
    wraps = wraps && !is_opaque(use) && (!domain || domain->role == Domain::Role::Index);
    std::optional<Domain>& kept = domain ? indices : bounded;
    if (!domain) domain = bound_domain(use);
    if (domain) domain = before_arithmetic(*domain, use, real_input, known);
    if (!domain) continue;
    if (kept && std::max(kept->low, domain->low) > std::min(kept->high, domain->high)) continue;
    const double low = kept ? std::max(kept->low, domain->low) : domain->low;
    if (!kept || domain->high < kept->high) kept = domain;
    kept->low = low;
  }
  if (indices && indices->role == Domain::Role::Index && !wraps) indices->role = Domain::Role::Id;
  return indices ? indices : bounded;
}

/// Cast to Bool, or to a real that is subtracted from one.
bool acts_as_mask(const Use& use) {
  const Node& node = *use.reading.node;
  if (node.op.traits().cast == DType::Bool) return use.arithmetic.empty();
  if (node.op_type != "Sub" || use.reading.position != 1 || !is_real(use.dtype) || !use.arithmetic.empty())
    return false;
  const Tensor minuend = constant_at(use.reading.sibling(0));
  return minuend.size() == 1 && minuend.to_reals().front() == 1;
}

Domain usual_domain(const Edge& input, const Shape& shape, const std::vector<Use>& uses, std::int64_t length) {
  const DType dtype = input.type.dtype;
  if (dtype == DType::Bool) return {Kind::Integers, 0, 1};
  if (is_real(dtype) && element_count(shape) <= 4 && mentions(input.name, {"scale", "temperature", "speed"}))
    return {Kind::Uniform, 0.5, 1.5, {}, "factors"};
  if (!is_integer(dtype)) return {};
  if (bits_of(dtype) <= 8) return {Kind::Integers, lowest_of(dtype), highest_of(dtype)};
  if (mentions(input.name, {"len"}))
    return {Kind::Integers,      std::ceil(static_cast<double>(length) / 2), static_cast<double>(length), {}, "lengths",
            Domain::Role::Length};
  if (mentions(input.name, {"position"})) return {Kind::Positions, 0, highest_of(DType::Int16)};
  if (mentions(input.name, {"size", "shape"})) return {Kind::Integers, 2, 8, {}, "sizes"};
  const bool opaque = std::ranges::any_of(uses, is_opaque);
  return {
      .kind = Kind::Integers, .high = opaque ? 1.0 : 9.0, .role = opaque ? Domain::Role::Bounded : Domain::Role::Free};
}

}  // namespace

Domain domain_of(const Edge& input, const Shape& shape, const std::vector<Use>& uses, PartialEvaluator& known,
                 std::int64_t length) {
  const DType dtype = input.type.dtype;
  if (dtype == DType::String) return {Kind::Words};
  const bool named_mask = mentions(input.name, {"mask"}) && !mentions(input.name, {"masked", "index", "pos"});
  // PyTorch's padding masks are true where the padding is.
  const bool inverted = dtype == DType::Bool && mentions(input.name, {"padding"});
  Domain mask{Kind::Mask, inverted ? 1.0 : 0.0, inverted ? 0.0 : 1.0};
  if (named_mask) return mask;

  std::optional<Domain> domain = required_domain(input, shape, uses, known);
  if (!domain)
    return is_integer(dtype) && std::ranges::any_of(uses, acts_as_mask) ? mask
                                                                        : usual_domain(input, shape, uses, length);
  if (domain->kind == Kind::Fixed) return *domain;
  if (!is_real(dtype) && domain->kind == Kind::Uniform) domain->kind = Kind::Integers;
  if (domain->kind == Kind::Integers && mentions(input.name, {"position"}) && !shape.empty())
    domain->kind = Kind::Positions;
  const bool whole = domain->kind != Kind::Uniform;
  domain->low = std::clamp(whole ? std::ceil(domain->low) : domain->low, lowest_of(dtype), highest_of(dtype));
  domain->high = std::clamp(whole ? std::floor(domain->high) : domain->high, domain->low, highest_of(dtype));
  return *domain;
}

}  // namespace nodediff::inputs
