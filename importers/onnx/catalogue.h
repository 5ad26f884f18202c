#pragma once

#include <string>
#include <vector>

namespace nodediff::onnx_io {

struct CatalogueEntry {
  /// "Conv", or "com.microsoft::Attention" outside the default domain.
  std::string op_type;
  bool imported = false;
  /// The `Op::name()` of a plain node of this type. Empty if there is no such node, as for If, which needs bodies.
  std::string op_name;
};

/// Every operator that has an import rule or is in ONNX's default domain, sorted.
std::vector<CatalogueEntry> catalogue();

}  // namespace nodediff::onnx_io
