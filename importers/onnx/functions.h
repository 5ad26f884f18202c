#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "importers/onnx/origin.h"

namespace nodediff::onnx_io {

/// The functions that a model defines.
class Functions {
 public:
  /// All calls together may expand to this many nodes and bytes.
  static constexpr std::size_t kMostNodes = 1'000'000;
  static constexpr std::size_t kMostBytes = std::size_t{1} << 32U;

  /// Throws Error, naming the node, if the calls would exceed either limit.
  explicit Functions(const onnx::ModelProto& model);

  /// Null unless the node calls one.
  const onnx::FunctionProto* find(const onnx::NodeProto& call) const;
  /// The function as a graph, with the call's attributes filled in. Its inputs are those that the call gives, and it
  /// has as many outputs as the call.
  std::shared_ptr<onnx::GraphProto> instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call);

 private:
  struct Size {
    double nodes = 0;
    double bytes = 0;
  };
  using Sizes = std::map<const onnx::FunctionProto*, Size>;

  /// Adds what the calls in a node and its subgraphs expand to. Graphs passed as attributes count once, so the
  /// instances are counted too as they are made.
  void add_expansion(const onnx::NodeProto& node, int depth, Sizes& known, Size& total) const;

  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, const onnx::FunctionProto*> functions_;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace nodediff::onnx_io
