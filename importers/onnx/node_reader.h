#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

/// One ONNX node, as an import rule sees it. Reading an attribute consumes it; a node that is left with an unconsumed
/// one becomes opaque. A getter without a default throws Error if the attribute is missing.
class NodeReader {
 public:
  NodeReader(const onnx::NodeProto& proto, int opset, std::string folder, const Graph& graph, const Node& node)
      : proto_(proto), opset_(opset), folder_(std::move(folder)), graph_(graph), node_(node) {}

  const std::string& op_type() const;
  /// The version that the model imports of the node's own domain.
  int opset() const { return opset_; }
  std::size_t input_count() const;
  std::size_t output_count() const;
  bool has_input(std::size_t input) const;
  bool has_output(std::size_t output) const;
  /// The input's value if the model fixes it, or else an absent one.
  Value constant(std::size_t input) const;
  /// The node so far: its name, bodies, outputs and own inputs.
  const Node& node() const { return node_; }

  bool has(std::string_view name) const;
  /// Consumes an attribute that has no bearing on the result.
  void ignore(std::string_view name) { consumed_.emplace(name); }

  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback) { return integer(name, fallback ? 1 : 0) != 0; }
  /// Attributes are float32, so the default is one too.
  double real(std::string_view name, std::optional<float> fallback = {});
  std::string string(std::string_view name, std::optional<std::string_view> fallback = {});
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  /// These give an empty list for a missing attribute.
  std::vector<std::int64_t> integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> strings(std::string_view name);
  /// Dense or sparse.
  Tensor tensor(std::string_view name);
  Type type(std::string_view name);
  /// The position of a graph attribute among the node's bodies.
  std::size_t body(std::string_view name);

  /// The position of a string attribute's value among `values`, the first being the default. Throws Unsupported for
  /// any other value.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> values) {
    return static_cast<Enum>(position(name, values));
  }

  /// Feeds a constant as this input. An attribute that later opsets made an input then needs no second form.
  void set_input(std::size_t input, Tensor value) { synthetic_.emplace_back(input, std::move(value)); }

  const std::vector<std::pair<std::size_t, Tensor>>& synthetic_inputs() const { return synthetic_; }
  /// The name of an attribute that no one read, if there is one.
  std::optional<std::string> unconsumed() const;

 private:
  const onnx::AttributeProto* take(std::string_view name, int type, bool required);
  std::size_t position(std::string_view name, std::initializer_list<std::string_view> values);

  const onnx::NodeProto& proto_;
  int opset_;
  std::string folder_;
  const Graph& graph_;
  const Node& node_;
  std::set<std::string, std::less<>> consumed_;
  std::vector<std::pair<std::size_t, Tensor>> synthetic_;
};

struct Rule {
  /// "Conv", or "com.microsoft::Attention" outside the default domain.
  std::string_view op_type;
  /// Throws Error for an invalid node, and Unsupported to leave it opaque.
  std::function<Op(NodeReader&)> import;
};

/// One of these at namespace scope adds a family's rules to the registry.
struct Rules {
  Rules(std::initializer_list<Rule> rules);
};

const Rule* find_rule(std::string_view op_type);
/// Sorted.
std::vector<std::string> known_op_types();

}  // namespace nodediff::onnx_io
