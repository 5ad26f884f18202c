#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <climits>
#include <filesystem>
#include <functional>

#include "engine/platform/files.h"
#include "engine/platform/streams.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "importers/onnx/graph_import.h"
#include "importers/onnx/proto_walk.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/onnx/text_model.h"

namespace nodediff::onnx_io {
namespace {

using google::protobuf::internal::WireFormatLite;

constexpr std::size_t kDetachAbove = 4096;

/// Protobuf's own limit would stop at 33 nested subgraphs.
bool merge(google::protobuf::MessageLite& message, std::string_view bytes) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kDeepestMessage);
  return message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

/// Merges a serialised message into `message`, but hands each occurrence of one nested field to `divert`.
bool merge_except(google::protobuf::MessageLite& message, std::string_view bytes, int field,
                  const std::function<bool(std::string_view)>& divert) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::size_t merged = 0;
  while (stream.CurrentPosition() < bytes.size()) {
    const std::size_t start = stream.CurrentPosition();
    const std::uint32_t tag = stream.ReadTag();
    if (tag != WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      if (tag == 0 || !WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int length = 0;
    if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return false;
    if (!merge(message, bytes.substr(merged, start - merged))) return false;
    merged = stream.CurrentPosition();
    if (!divert(bytes.substr(merged - length, length))) return false;
  }
  return merge(message, bytes.substr(merged));
}

/// Says what a file is, if its first bytes give away that it is no model.
void reject_impostors(std::string_view bytes) {
  require(!bytes.empty(), "the file is empty");
  require(!bytes.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
  require(!bytes.starts_with("PK\x03\x04"),
          "this is a zip archive, such as a PyTorch checkpoint, not an ONNX model; export it with torch.onnx.export");
  require(bytes.size() < 2 || bytes[0] != '\x80' || bytes[1] < 2 || bytes[1] > 5,
          "this is a Python pickle, such as a PyTorch checkpoint, not an ONNX model; export it with torch.onnx.export");
  const std::size_t first = bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  const std::string_view start = bytes.substr(std::min(first, bytes.size()));
  require(!start.starts_with("<!") && !start.starts_with("<html") && !start.starts_with("<HTML") &&
              !start.starts_with("<?xml"),
          "this is a web page, not an ONNX model; download the raw file");
  require(bytes.size() < 8 || bytes.substr(4, 4) != "ORTM",
          "this is ONNX Runtime's own .ort format; give the .onnx file");
  require(bytes.size() <= INT_MAX, "the file is over 2 GB, which ONNX allows only as external data");
}

std::shared_ptr<ModelFile> parse_binary(std::string_view bytes, const std::shared_ptr<MappedFile>& mapping) {
  auto file = std::make_shared<ModelFile>();
  file->proto = std::make_shared<onnx::ModelProto>();
  onnx::ModelProto& model = *file->proto;

  // Weights go from the mapping straight to their tensors: protobuf would make a second copy of each.
  std::vector<std::pair<onnx::TensorProto*, std::string_view>> weights;
  const auto read_initializer = [&](std::string_view message) {
    onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    return merge_except(tensor, message, onnx::TensorProto::kRawDataFieldNumber, [&](std::string_view data) {
      if (data.size() > kDetachAbove) {
        weights.emplace_back(&tensor, data);
      } else {
        tensor.set_raw_data(data);
      }
      return true;
    });
  };
  const bool parsed = merge_except(model, bytes, onnx::ModelProto::kGraphFieldNumber, [&](std::string_view graph) {
    return merge_except(*model.mutable_graph(), graph, onnx::GraphProto::kInitializerFieldNumber, read_initializer);
  });
  require(
      parsed,
      "this is not an ONNX model, or it is truncated: its {} bytes do not parse, or nest subgraphs more than {} deep",
      bytes.size(), kDeepestNesting);
  require(model.has_graph(), "this is not an ONNX model, or it is truncated: it has no graph");

  // No tensor can hold these, so their data stays in the model.
  for (const auto& [proto, data] : weights) {
    if (is_later_type(proto->data_type())) proto->set_raw_data(data);
  }
  std::erase_if(weights, [](const auto& weight) { return is_later_type(weight.first->data_type()); });
  std::vector<Tensor> tensors(weights.size());
  parallel_for(std::ssize(weights), 1, [&](std::int64_t i, std::int64_t /*end*/) {
    const auto& [proto, data] = weights[i];
    try {
      const DType dtype = dtype_from_onnx(proto->data_type());
      const Shape shape(proto->dims().begin(), proto->dims().end());
      tensors[i] = mapping ? weight_in(mapping, dtype, shape, data) : tensor_from_packed(dtype, shape, data);
    } catch (const std::runtime_error& error) {
      fail("tensor '{}': {}", proto->name(), error.what());
    }
  });
  for (std::size_t i = 0; i < weights.size(); ++i) file->detached[weights[i].first] = tensors[i];

  for (const auto& opset : model.opset_import()) file->opsets[canonical_domain(opset.domain())] = known_version(opset);
  require(!file->opsets.empty(), "the model imports no opset, so it may be truncated");
  return file;
}

std::shared_ptr<ModelFile> parse(std::string_view bytes, const std::shared_ptr<MappedFile>& mapping) {
  reject_impostors(bytes);
  if (const std::optional<std::string> binary = binary_of_text_model(bytes)) return parse_binary(*binary, nullptr);
  auto file = parse_binary(bytes, mapping);
  file->loadable = mapping != nullptr;
  return file;
}

}  // namespace

std::shared_ptr<ModelFile> load_model_file(const std::string& path) {
  const auto mapping = std::make_shared<MappedFile>(path);
  auto file = parse(mapping->contents(), mapping);
  file->path = path;
  // A descriptor's path means another file in another process.
  std::error_code ignored;
  file->loadable = file->loadable && descriptor_named(path) < 0 && std::filesystem::is_regular_file(path, ignored);
  return file;
}

std::shared_ptr<ModelFile> parse_model(std::string_view bytes) { return parse(bytes, nullptr); }

}  // namespace nodediff::onnx_io
