#include "importers/onnx/text_model.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <onnx/defs/parser.h>

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/graph_import.h"

namespace nodediff::onnx_io {
namespace {

constexpr std::size_t kLongestComplaint = 300;

/// Each parser gives its complaint, which is empty if it has none.
struct TextFormat {
  std::string_view start;
  std::string_view name;
  std::string (*parse)(const std::string& source, onnx::ModelProto& model);
};

/// ONNX's parser recurses at each bracket without a limit of its own.
bool is_shallow(std::string_view source) {
  int depth = 0;
  for (std::size_t i = 0; i < source.size() && depth <= kDeepestMessage; ++i) {
    if (source[i] == '#') {
      i = std::min(source.find('\n', i), source.size());
    } else if (source[i] == '"') {
      for (++i; i < source.size() && source[i] != '"'; ++i) i += source[i] == '\\' ? 1 : 0;
    } else if (std::string_view("({[<").find(source[i]) != std::string_view::npos) {
      ++depth;
    } else if (std::string_view(")}]>").find(source[i]) != std::string_view::npos && source[i - 1] != '=') {
      --depth;
    }
  }
  return depth <= kDeepestMessage;
}

std::string parse_syntax(const std::string& source, onnx::ModelProto& model) try {
  if (!is_shallow(source)) return "it is nested too deep";
  const onnx::Common::Status status = onnx::OnnxParser::Parse(model, source.c_str());
  return status.IsOK() ? "" : status.ErrorMessage();
} catch (const std::logic_error&) {
  return "a number is malformed or out of range";
} catch (const std::runtime_error& error) {
  return error.what();
}

std::string parse_text_proto(const std::string& source, onnx::ModelProto& model) {
  struct FirstError final : google::protobuf::io::ErrorCollector {
    std::string complaint;
    void RecordError(int line, int /*column*/, absl::string_view message) override {
      if (complaint.empty()) complaint = text("line {}: {}", line + 1, std::string(message));
    }
  } first;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&first);
  parser.SetRecursionLimit(kDeepestMessage);
  return parser.ParseFromString(source, &model) || !first.complaint.empty() ? first.complaint : "it is malformed";
}

std::string parse_json(const std::string& source, onnx::ModelProto& model) {
  const absl::Status status = google::protobuf::util::JsonStringToMessage(source, &model);
  return status.ok() ? "" : std::string(status.message());
}

// A binary model starts with byte 8, the tag of its IR version.
constexpr TextFormat kFormats[] = {{"<", "ONNX's text syntax", parse_syntax},
                                   {"ir_version", "protobuf's text format", parse_text_proto},
                                   {"{", "JSON", parse_json}};

}  // namespace

std::optional<std::string> binary_of_text_model(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  std::size_t start = bytes.find_first_not_of(" \t\r\n");
  while (start != std::string_view::npos && bytes[start] == '#')
    start = bytes.find_first_not_of(" \t\r\n", bytes.find('\n', start));
  for (const TextFormat& format : kFormats) {
    if (start == std::string_view::npos || !bytes.substr(start).starts_with(format.start)) continue;
    onnx::ModelProto model;
    std::string complaint = format.parse(std::string(bytes), model).substr(0, kLongestComplaint);
    std::ranges::replace(complaint, '\n', ' ');
    require(complaint.empty(), "this is not an ONNX model: it starts as {}, but does not parse: {}", format.name,
            complaint);
    return model.SerializeAsString();
  }
  return std::nullopt;
}

}  // namespace nodediff::onnx_io
