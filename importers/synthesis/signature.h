#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "nodediff/dtype.h"

namespace nodediff::synthesis {

/// No runtime in use loads an older one.
inline constexpr int kOldestOpset = 7;
/// The last in which ai.onnx.ml has its tree classifier and regressor.
inline constexpr int kClassicalOpset = 3;

/// What ONNX's schema says of one version of an operator.
struct Signature {
  struct Formal {
    std::string name;
    /// Equal for those that must have one type.
    std::string variable;
    /// A bit for each DType.
    std::uint32_t dtypes = 0;
    bool optional = false;

    bool takes(DType dtype) const { return (dtypes >> static_cast<unsigned>(dtype) & 1U) != 0; }
  };

  /// The opset that brought this version.
  int since = 1;
  /// False for a vendor's operator, which then takes any attribute and type.
  bool has_schema = false;
  std::vector<Formal> inputs;
  std::vector<Formal> outputs;
  std::set<std::string, std::less<>> attributes;
  std::set<std::string, std::less<>> required;

  /// The last one stands for all later positions.
  const Formal& input(std::size_t position) const { return inputs[std::min(position, inputs.size() - 1)]; }
  const Formal& output(std::size_t position) const { return outputs[std::min(position, outputs.size() - 1)]; }
};

/// Takes "Conv" or "com.microsoft::Gelu". Null if the opset lacks the operator, or has retired it.
const Signature* signature_of(const std::string& op_type, int opset);

/// The first opset of each version of the operator that is in use from kOldestOpset on.
std::vector<int> opsets_of(const std::string& op_type);

}  // namespace nodediff::synthesis
