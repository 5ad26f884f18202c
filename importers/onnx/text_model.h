#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace nodediff::onnx_io {

/// The binary form of a model that was saved in ONNX's own syntax, or as protobuf's text or JSON. Nothing if the bytes
/// start as none of these. Throws Error, naming the format, if they then do not parse.
std::optional<std::string> binary_of_text_model(std::string_view bytes);

}  // namespace nodediff::onnx_io
