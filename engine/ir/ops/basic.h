#pragma once

#include <string>

#include "nodediff/op.h"

namespace nodediff::op {

/// A node that the importer does not understand. Only an executor that reads ONNX itself can run it.
struct Opaque {
  static constexpr std::string_view kName = "Opaque";
  std::string reason;
};

struct Constant {
  static constexpr std::string_view kName = "Constant";
  Tensor value;
};

/// Hands on a value of any kind.
struct Identity {
  static constexpr std::string_view kName = "Identity";
  static OpTraits traits() { return {.elementwise = true, .moves = true}; }
};

}  // namespace nodediff::op
