// The libFuzzer entry point. NODEDIFF_FUZZ_TARGET chooses the reader. Each may refuse its input, and do nothing worse.
#include <cstdint>
#include <cstdlib>
#include <map>

#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "importers/onnx/import.h"
#include "importers/onnx/slice.h"
#include "importers/tensors/formats.h"
#include "importers/tensors/manifest.h"

namespace nodediff {
namespace {

constexpr std::size_t kMemoryLimit = std::size_t{16} << 20U;

/// Keeps nothing alive, but lets a reader borrow the bytes as it does from a mapped file.
const Owner kOwner = std::make_shared<int>();

template <class Work>
void refusable(const Work& work) {
  try {
    work();
  } catch (const Error&) {
  } catch (const Unsupported&) {
  }
}

/// Reads every element, so that a view that reaches too far is seen.
void touch(const Value& value) {
  if (value.is_tensor() || value.kind() == Value::Kind::Sequence) write_value_proto("value", value.dense());
}

void touch(const StoredValues& values) {
  for (const StoredValue& value : values) refusable([&] { touch(value.load({.dtype = DType::Int4})); });
}

void slice_each_node(const Graph& graph) {
  for (NodeId node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const auto& body : graph.nodes[node].bodies) slice_each_node(*body);
    if (graph.is_constant(node)) continue;
    const Window window = window_of(graph, {node});
    std::vector<Type> inputs;
    Values constants;
    for (const ValueId input : window.inputs) inputs.push_back(graph.edges[input].type);
    for (const ValueId constant : window.constants) constants.push_back(graph.edges[constant].constant);
    refusable([&] { slice_model(window, inputs, constants); });
  }
}

void fuzz_model(std::string_view bytes) { slice_each_node(*import_model_bytes(bytes)); }

void fuzz_npy(std::string_view bytes) {
  for (const DType expected : {DType::Undefined, DType::Float8E4M3FN, DType::Float4E2M1, DType::Int4, DType::UInt2})
    refusable([&] { touch(read_npy(bytes, kOwner, expected)); });
}

void fuzz_proto(std::string_view bytes) {
  tensor_proto_name(bytes);
  for (const Type& type : {Type{}, Type{.kind = Type::Kind::Sequence}, Type{.optional = true}})
    refusable([&] { touch(read_value_proto(bytes, type)); });
}

void fuzz_polygraphy(std::string_view bytes) {
  for (const PolygraphyRun& run : read_polygraphy(bytes)) {
    for (const StoredValues& iteration : run.iterations) touch(iteration);
  }
}

/// A manifest, a zero byte, and the buffer that all of its entries describe.
void fuzz_manifest(std::string_view bytes) {
  const std::size_t end = std::min(bytes.find('\0'), bytes.size());
  const std::string_view buffer = bytes.substr(std::min(end + 1, bytes.size()));
  for (const ManifestEntry& entry : read_manifest(bytes.substr(0, end))) {
    if (!entry.raw) continue;
    const Tensor tensor = read_raw(buffer, *entry.raw, kOwner);
    touch(entry.layout.empty() ? tensor : to_model_layout(tensor, entry.layout));
  }
}

/// What a model might declare, from the first five bytes: a type, a rank, and three extents, negative if open.
Type take_type(std::string_view& bytes) {
  require(bytes.size() >= 5, "too short");
  Type type{.kind = Type::Kind::Tensor, .dtype = dtype_from_onnx(bytes[0]), .dimensions = std::vector<Dimension>()};
  for (const char extent : bytes.substr(2, static_cast<unsigned char>(bytes[1]) % 4))
    type.dimensions->push_back({extent == 127 ? std::int64_t{1} << 40 : static_cast<signed char>(extent), {}});
  bytes.remove_prefix(5);
  return type;
}

void fuzz_raw(std::string_view bytes) {
  const Type type = take_type(bytes);
  touch(read_raw(bytes, type, kOwner));
}

void fuzz_check_data(std::string_view bytes) {
  const std::vector<Type> types{take_type(bytes), take_type(bytes)};
  for (const Tensor& tensor : read_check_data(bytes, types)) touch(tensor);
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  const std::map<std::string, Target> targets{
      {"model", fuzz_model},
      {"npy", fuzz_npy},
      {"npz", [](std::string_view bytes) { touch(read_npz(bytes, kOwner)); }},
      {"proto", fuzz_proto},
      {"safetensors", [](std::string_view bytes) { touch(read_safetensors(bytes, kOwner)); }},
      {"polygraphy", fuzz_polygraphy},
      {"manifest", fuzz_manifest},
      {"raw", fuzz_raw},
      {"check-data", fuzz_check_data},
  };
  const char* name = std::getenv("NODEDIFF_FUZZ_TARGET");
  require(name != nullptr && targets.contains(name), "NODEDIFF_FUZZ_TARGET must name a target");
  set_memory_limit(kMemoryLimit);
  return targets.at(name);
}

}  // namespace
}  // namespace nodediff

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = nodediff::chosen_target();
  nodediff::refusable([&] { target({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
