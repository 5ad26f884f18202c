#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "nodediff/graph.h"

namespace nodediff {

inline constexpr int kDefaultOpset = 21;

/// An attribute under its ONNX name: `{"axis", 1}`, `{"alpha", 0.5}`, `{"mode", "edge"}`, `{"pads", {1, 1, 1, 1}}`.
struct Attribute {
  template <class T>
  using Stored = std::conditional_t<std::integral<T>, std::int64_t,
                                    std::conditional_t<std::floating_point<T>, float, std::string>>;

  template <class T>
  Attribute(std::string key, const T& single) : name(std::move(key)), value(Stored<T>(single)) {}
  template <class T>
  Attribute(std::string key, const std::vector<T>& list)
      : name(std::move(key)), value(std::vector<Stored<T>>(list.begin(), list.end())) {}
  template <class T>
  Attribute(std::string key, std::initializer_list<T> list) : Attribute(std::move(key), std::vector<T>(list)) {}
  Attribute(std::string key, const Tensor& tensor) : name(std::move(key)), value(tensor) {}

  std::string name;
  std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>, std::vector<float>,
               std::vector<std::string>>
      value;
};

/// An ONNX operator: `{"Relu"}` or `{"Softmax", {{"axis", 1}}}`.
struct Operator {
  std::string type;
  std::vector<Attribute> attributes = {};
  /// Empty for the standard operators. Any other domain is imported at version 1.
  std::string domain = {};
};

/// Writes an ONNX model node by node. Tensors go by name; "" is an input that is left out.
class GraphBuilder {
 public:
  explicit GraphBuilder(int opset = kDefaultOpset) : opset_(opset) {}

  /// These three give back the name.
  std::string input(std::string name, DType dtype, const Shape& shape);
  std::string input(std::string name, Type type);
  std::string constant(std::string name, Tensor value);

  /// Gives the name of the output, which is also the node's: by default the operator and a number, as in "Relu_1".
  std::string node(Operator op, std::vector<std::string> inputs, std::string name = {});
  /// The same for several outputs, which are named "NAME:0", "NAME:1" and so on.
  std::vector<std::string> node_with_outputs(std::size_t count, Operator op, std::vector<std::string> inputs,
                                             std::string name = {});

  /// Without a call to this, the graph's outputs are the last node's.
  void output(std::string name);

  /// The contents of a .onnx file.
  std::string serialize() const;
  /// That file, imported. Throws Error, naming the node, if it is invalid.
  std::shared_ptr<const Graph> build() const;

 private:
  struct Step {
    std::string name;
    Operator op;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  int opset_;
  std::vector<std::pair<std::string, Type>> inputs_;
  std::vector<std::pair<std::string, Tensor>> constants_;
  std::vector<Step> steps_;
  std::vector<std::string> outputs_;
};

}  // namespace nodediff
