#include "engine/generate/sizes.h"

#include <algorithm>

#include "engine/generate/symbols.h"
#include "engine/ir/ops/linear.h"
#include "engine/ir/ops/movement.h"
#include "engine/support/text.h"

namespace nodediff::inputs {
namespace {

/// An input with this many elements per item gets a batch of 1.
constexpr double kLargeItem = 1 << 16;

/// The extent that a weight, or a constant operand, demands of one axis of an input of this rank.
std::optional<std::int64_t> demanded_extent(const Use& use, std::int64_t axis, std::int64_t rank) {
  const Node& node = *use.reading.node;
  if (!use.same_shape || use.reading.position != 0 || node.inputs.size() < 2) return std::nullopt;
  const Shape other = PartialEvaluator({}).shape(use.reading.sibling(1)).value_or(Shape());
  if (other.empty()) return std::nullopt;
  const auto* conv = node.op.get_if<op::Conv>();
  const auto* gemm = node.op.get_if<op::Gemm>();
  const bool last = axis == rank - 1;
  if (conv != nullptr && axis == 1 && other.size() > 1) return other[1] * conv->group;
  if (gemm != nullptr && other.size() == 2 && last != gemm->transpose_a) return other[gemm->transpose_b ? 1 : 0];
  if (node.op_type == "MatMul" && last) return other[other.size() < 2 ? 0 : other.size() - 2];
  if (axis == 1 && (node.op_type == "ConvTranspose" || node.op_type == "BatchNormalization" ||
                    node.op_type == "InstanceNormalization"))
    return other.front();
  if (last && (node.op_type == "LSTM" || node.op_type == "GRU" || node.op_type == "RNN")) return other.back();
  const std::int64_t aligned = axis - rank + std::ssize(other);
  const bool broadcasts = node.op.traits().elementwise || node.op_type == "LayerNormalization";
  if (broadcasts && aligned >= 0 && other[aligned] > 1 && !node.op.traits().quantize && !node.op.traits().dequantize)
    return other[aligned];
  return std::nullopt;
}

std::vector<Dimension> dimensions_of(const Type& type, const std::vector<Use>& uses) {
  if (type.dimensions) return *type.dimensions;
  for (const Use& use : uses) {
    const Op& reader = use.reading.node->op;
    if (!use.same_shape || (!reader.get_if<op::Conv>() && !reader.get_if<op::ConvTranspose>())) continue;
    if (const auto weights = PartialEvaluator({}).shape(use.reading.sibling(1)))
      return std::vector<Dimension>(weights->size());
  }
  return std::vector<Dimension>(2);
}

/// The axis along which the graph appends to an input, if it both uses the result and gives it out.
std::optional<std::size_t> appended_axis(const std::vector<Use>& uses, std::int64_t rank) {
  for (const Use& use : uses) {
    const Node& node = *use.reading.node;
    const Graph& graph = *use.reading.frame->graph;
    const auto* concat = node.op.get_if<op::Concat>();
    if (concat == nullptr || use.reading.position != 0 || !use.same_shape || !use.arithmetic.empty() ||
        concat->axis < -rank || concat->axis >= rank)
      continue;
    if (std::ranges::count(graph.outputs, node.outputs[0]) > 0 && !graph.edges[node.outputs[0]].readers.empty())
      return concat->axis < 0 ? concat->axis + rank : concat->axis;
  }
  return std::nullopt;
}

/// Whether an input that is neither a cache nor a mask has a dimension of this name.
bool names_fresh_data(const Graph& graph, const std::string& symbol, ValueId other_than) {
  return !symbol.empty() && std::ranges::any_of(graph.inputs, [&](ValueId input) {
    const Edge& edge = graph.edges[input];
    return input != other_than && edge.type.dimensions && !mentions(edge.name, {"mask", "past", "cache"}) &&
           (!is_real(edge.type.dtype) || mentions(edge.name, {"embed"}) || input == graph.inputs.front()) &&
           std::ranges::count(*edge.type.dimensions, symbol, &Dimension::symbol) > 0;
  });
}

class ShapeChooser {
 public:
  ShapeChooser(const Graph& graph, const std::vector<std::vector<Use>>& uses, const std::map<ValueId, Shape>& fixed,
               const std::map<std::string, std::int64_t>& dims, const Sizes& sizes)
      : graph_(graph), uses_(uses), fixed_(fixed), sizes_(sizes), known_(dims) {
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      const auto given = fixed.find(graph.inputs[i]);
      const Type& type = graph.edges[graph.inputs[i]].type;
      if (given != fixed.end() && type.dimensions) learn(graph.edges[graph.inputs[i]], given->second, dims);
      cache_axes_.push_back(cache_axis(graph, i, uses[i]));
      if (given == fixed.end()) open_.push_back({i, dimensions_of(type, uses[i])});
    }
  }

  std::vector<Shape> choose() {
    for_each_open([&](Pending& input, std::size_t axis) { settle(input, axis, demanded(input, axis)); });
    for_each_open([&](Pending& input, std::size_t axis) {
      if (!is_derived(input, axis)) settle(input, axis, usual(input, axis));
    });
    for_each_open([&](Pending& input, std::size_t axis) { settle(input, axis, derived(input, axis)); });

    std::vector<Shape> shapes(graph_.inputs.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (fixed_.contains(graph_.inputs[i])) shapes[i] = fixed_.at(graph_.inputs[i]);
    }
    for (const Pending& input : open_) {
      for (const Dimension& dimension : input.dimensions) shapes[input.position].push_back(dimension.size);
    }
    return shapes;
  }

 private:
  struct Pending {
    std::size_t position;
    std::vector<Dimension> dimensions;
  };

  const Edge& edge_of(const Pending& input) const { return graph_.edges[graph_.inputs[input.position]]; }

  void learn(const Edge& edge, const Shape& shape, const std::map<std::string, std::int64_t>& dims) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Dimension& dimension = (*edge.type.dimensions)[axis];
      if (!dimension.is_open()) continue;
      // Dimensions without a symbol most often agree from one input to the next too.
      if (dimension.symbol.empty()) unnamed_.emplace(std::pair(shape.size(), axis), shape[axis]);
      if (dimension.symbol.empty()) continue;
      const std::int64_t size = known_.emplace(dimension.symbol, shape[axis]).first->second;
      require(size == shape[axis] || !dims.contains(dimension.symbol), "--dim {}={} contradicts the shape {} of '{}'",
              dimension.symbol, size, to_string(shape), edge.name);
    }
  }

  template <class Visit>
  void for_each_open(const Visit& visit) {
    for (Pending& input : open_) {
      for (std::size_t axis = 0; axis < input.dimensions.size(); ++axis) {
        Dimension& dimension = input.dimensions[axis];
        if (dimension.is_open() && known_.contains(dimension.symbol)) dimension.size = known_[dimension.symbol];
        if (dimension.is_open()) visit(input, axis);
      }
    }
  }

  void settle(Pending& input, std::size_t axis, std::optional<std::int64_t> size) {
    if (!size) return;
    input.dimensions[axis].size = *size;
    // Some exporters give every unknown dimension this one name.
    const std::string& symbol = input.dimensions[axis].symbol;
    if (!symbol.empty() && symbol != "?" && symbol != "None") known_[symbol] = *size;
  }

  std::optional<std::int64_t> demanded(const Pending& input, std::size_t axis) const {
    for (const Use& use : uses_[input.position]) {
      if (const auto size = demanded_extent(use, static_cast<std::int64_t>(axis), std::ssize(input.dimensions)))
        return size;
    }
    return std::nullopt;
  }

  bool has_cache() const {
    return std::ranges::any_of(cache_axes_, [](const auto& axis) { return axis.has_value(); });
  }

  /// Whether the axis covers the cache and the new tokens, as a mask's does. Optimum calls that length
  /// "past_sequence_length + 1", however many tokens are new.
  bool is_total(const Pending& input, std::size_t axis) const {
    const std::string& symbol = input.dimensions[axis].symbol;
    const std::vector<std::string> names = names_in(symbol);
    const Edge& edge = edge_of(input);
    const bool of_mask = axis > 0 && axis + 1 == input.dimensions.size() && mentions(edge.name, {"mask"}) &&
                         !mentions(edge.name, {"encoder", "cross"}) && !mentions(symbol, {"encoder"});
    if (names != std::vector{symbol}) {
      const auto past = evaluate_symbol(symbol, [&](const std::string& /*name*/) { return sizes_.past; });
      return of_mask && names.size() == 1 && mentions(names[0], {"past"}) && past == sizes_.past + 1;
    }
    if (!has_cache() || cache_axes_[input.position] == axis) return false;
    return mentions(symbol, {"total"}) ||
           (of_mask && !mentions(symbol, {"past"}) && !names_fresh_data(graph_, symbol, kAbsent));
  }

  bool is_derived(const Pending& input, std::size_t axis) const {
    const std::string& symbol = input.dimensions[axis].symbol;
    return names_in(symbol) != std::vector{symbol} || is_total(input, axis);
  }

  /// The size of an axis of any input, once it is settled.
  std::optional<std::int64_t> settled(std::size_t position, std::size_t axis) const {
    if (const auto given = fixed_.find(graph_.inputs[position]); given != fixed_.end())
      return axis < given->second.size() ? std::optional(given->second[axis]) : std::nullopt;
    const std::vector<Dimension>& dimensions = std::ranges::find(open_, position, &Pending::position)->dimensions;
    return axis < dimensions.size() && !dimensions[axis].is_open() ? std::optional(dimensions[axis].size)
                                                                   : std::nullopt;
  }

  std::int64_t cached_tokens() const {
    for (std::size_t i = 0; i < cache_axes_.size(); ++i) {
      if (const auto size = cache_axes_[i] ? settled(i, *cache_axes_[i]) : std::nullopt) return *size;
    }
    return sizes_.past;
  }

  /// The length of the ids or the embeddings.
  std::int64_t new_tokens() const {
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
      const Edge& edge = graph_.edges[graph_.inputs[i]];
      const bool tokens = is_integer(edge.type.dtype) || mentions(edge.name, {"embed"});
      if (!tokens || cache_axes_[i] || mentions(edge.name, {"mask", "encoder"})) continue;
      if (const auto size = settled(i, 1)) return *size;
    }
    return sizes_.length;
  }

  std::int64_t derived(const Pending& input, std::size_t axis) {
    if (is_total(input, axis)) return cached_tokens() + new_tokens();
    const auto size_of = [&](const std::string& name) {
      return known_.emplace(name, mentions(name, {"past"}) ? sizes_.past : sizes_.length).first->second;
    };
    return std::max<std::int64_t>(evaluate_symbol(input.dimensions[axis].symbol, size_of).value_or(sizes_.length), 0);
  }

  static bool is_image(const Pending& input) {
    const auto few = [](const Dimension& dimension) { return dimension.size >= 1 && dimension.size <= 4; };
    return input.dimensions.size() == 4 &&
           ((few(input.dimensions[1]) && input.dimensions[2].is_open() == input.dimensions[3].is_open()) ||
            (few(input.dimensions[3]) && input.dimensions[1].is_open() == input.dimensions[2].is_open()));
  }

  std::int64_t batch() const {
    if (sizes_.batch > 0) return sizes_.batch;
    for (const Pending& input : open_) {
      double item = 1;
      for (std::size_t axis = 1; axis < input.dimensions.size(); ++axis) {
        const Dimension& dimension = input.dimensions[axis];
        item *= static_cast<double>(!dimension.is_open() ? dimension.size
                                    : is_image(input)    ? sizes_.image
                                                         : sizes_.length);
      }
      if (item >= kLargeItem) return sizes_.batch == Sizes::kOtherBatch ? 2 : 1;
    }
    return sizes_.batch == Sizes::kOtherBatch ? 1 : sizes_.several;
  }

  std::int64_t usual(const Pending& input, std::size_t axis) {
    if (!batch_) {
      batch_ = batch();
      for (const Pending& other : open_) images_.push_back(is_image(other));
    }
    const std::string& symbol = input.dimensions[axis].symbol;
    const std::size_t rank = input.dimensions.size();
    if (symbol.empty() && unnamed_.contains({rank, axis})) return unnamed_.at({rank, axis});
    if (mentions(symbol, {"past"}) || cache_axes_[input.position] == axis) return sizes_.past;
    const bool named_length = mentions(symbol, {"seq", "len", "time", "frame", "token"});
    const bool leads = axis == 0 && (rank > 1 || leads_elsewhere(symbol));
    if (mentions(symbol, {"batch"}) || (leads && !named_length)) return *batch_;
    if (images_[&input - open_.data()] && !named_length) return sizes_.image;
    if (rank == 4 && axis == 1 && mentions(symbol, {"channel"})) return 3;
    const bool tokens = is_integer(edge_of(input).type.dtype) && !mentions(edge_of(input).name, {"mask"});
    return sizes_.single_step && tokens ? 1 : sizes_.length;
  }

  /// The only axis of a vector is the batch if it starts an input of higher rank too.
  bool leads_elsewhere(const std::string& symbol) const {
    return std::ranges::any_of(open_, [&](const Pending& other) {
      const auto& declared = edge_of(other).type.dimensions;
      return declared && declared->size() > 1 && declared->front().is_open() && declared->front().symbol == symbol;
    });
  }

  const Graph& graph_;
  const std::vector<std::vector<Use>>& uses_;
  const std::map<ValueId, Shape>& fixed_;
  const Sizes& sizes_;
  std::map<std::string, std::int64_t> known_;
  /// By rank and axis.
  std::map<std::pair<std::size_t, std::size_t>, std::int64_t> unnamed_;
  std::vector<Pending> open_;
  /// By input.
  std::vector<std::optional<std::size_t>> cache_axes_;
  /// Decided once, before the usual sizes hide which dimensions were open.
  std::optional<std::int64_t> batch_;
  std::vector<bool> images_;
};

}  // namespace

std::optional<std::size_t> cache_axis(const Graph& graph, std::size_t input, const std::vector<Use>& uses) {
  const Edge& edge = graph.edges[graph.inputs[input]];
  if (!edge.type.dimensions || mentions(edge.name, {"mask", "encoder", "cross"})) return std::nullopt;
  const std::vector<Dimension>& dimensions = *edge.type.dimensions;
  const auto named =
      std::ranges::find_if(dimensions, [](const Dimension& each) { return mentions(each.symbol, {"past"}); });
  if (named != dimensions.end()) return named - dimensions.begin();
  if (is_integer(edge.type.dtype) && input == 0) return std::nullopt;
  const auto grows = [&](std::size_t axis) {
    const Dimension& dimension = dimensions[axis];
    return dimension.is_open() && !mentions(dimension.symbol, {"batch"}) &&
           !names_fresh_data(graph, dimension.symbol, graph.inputs[input]);
  };
  if (const auto axis = appended_axis(uses, std::ssize(dimensions))) return grows(*axis) ? axis : std::nullopt;
  if (!mentions(edge.name, {"past", "cache"}) || dimensions.size() < 3) return std::nullopt;
  // Heads come before the length and their width after it, and either may be open too.
  if (grows(dimensions.size() - 2)) return dimensions.size() - 2;
  for (std::size_t axis = 1; axis < dimensions.size(); ++axis) {
    if (grows(axis)) return axis;
  }
  return std::nullopt;
}

std::vector<Sizes> sizes_to_try(const Sizes& usual) {
  constexpr Sizes kRoundSizes{.length = 32, .past = 8, .several = 2};
  std::vector<Sizes> all{{0, usual.length, usual.past, usual.image, true, usual.several}};
  const auto add = [&](std::int64_t batch, std::int64_t length, std::int64_t past, std::int64_t image,
                       bool single_step = false) {
    all.push_back({batch, length, past, image, single_step, kRoundSizes.several});
  };
  const auto [_, round, cached, side, single, several] = kRoundSizes;
  for (const std::int64_t batch : {0, 1}) {
    add(batch, round, cached, side);
    add(batch, round, cached, side, true);
    for (const std::int64_t length : {16, 8, 4, 2, 128, 512, 3000, 16000})
      add(batch, length, std::min(cached, length), side);
    for (const std::int64_t image : {256, 32, 28, 64, 128, 384, 512, 640}) add(batch, round, cached, image);
    add(batch, round, 0, side);
  }
  // Dimensions of different kinds may have to be equal, as in a square matrix.
  for (const std::int64_t size : {8, 1}) all.push_back({.batch = size, .length = size, .past = size, .image = size});
  return all;
}

std::vector<Shape> choose_shapes(const Graph& graph, const std::vector<std::vector<Use>>& uses,
                                 const std::map<ValueId, Shape>& fixed, const std::map<std::string, std::int64_t>& dims,
                                 const Sizes& sizes) {
  return ShapeChooser(graph, uses, fixed, dims, sizes).choose();
}

}  // namespace nodediff::inputs
