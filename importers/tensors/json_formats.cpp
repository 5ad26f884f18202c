// The formats that hold JSON.
#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "engine/support/json.h"
#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/tensors/manifest.h"

namespace nodediff {
namespace {

constexpr std::string_view kModelAxes = "NCDHW";

std::int64_t count_of(const JsonValue& json) {
  if (!json || json.integer() < 0) json.reject("whole numbers from 0 up");
  return json.integer();
}

Shape counts_of(const JsonValue& json) {
  Shape counts;
  for (const JsonValue& item : json.items()) counts.push_back(count_of(item));
  return counts;
}

void require_keys(const JsonValue& object, const std::vector<std::string>& known) {
  require(object.is_object(), "an object with the keys {} is expected", join(known, ", "));
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(known, key) == 0)
      fail("there is no key '{}' (there are {}){}", key, join(known, ", "), suggestion(key, known));
  }
}

DType safetensors_dtype(std::string_view code) {
  static constexpr std::array<std::pair<std::string_view, DType>, 20> kCodes{{
      {"BOOL", DType::Bool},
      {"U8", DType::UInt8},
      {"I8", DType::Int8},
      {"U16", DType::UInt16},
      {"I16", DType::Int16},
      {"U32", DType::UInt32},
      {"I32", DType::Int32},
      {"U64", DType::UInt64},
      {"I64", DType::Int64},
      {"F16", DType::Float16},
      {"BF16", DType::BFloat16},
      {"F32", DType::Float32},
      {"F64", DType::Float64},
      {"C64", DType::Complex64},
      {"F8_E4M3", DType::Float8E4M3FN},
      {"F8_E5M2", DType::Float8E5M2},
      {"F8_E4M3FNUZ", DType::Float8E4M3FNUZ},
      {"F8_E5M2FNUZ", DType::Float8E5M2FNUZ},
      {"F8_E8M0", DType::Float8E8M0},
      {"F4", DType::Float4E2M1},
  }};
  for (const auto& [name, dtype] : kCodes) {
    if (name == code) return dtype;
  }
  fail("type '{}' has no counterpart in ONNX; save it as float32", code);
}

std::string decode_base64(std::string_view encoded) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<int, 256> values{};
  values.fill(-1);
  for (int i = 0; i < kDigits.size(); ++i) values[kDigits[i]] = i;
  std::string bytes;
  bytes.reserve(encoded.size() / 4 * 3);
  unsigned held = 0;
  unsigned bits = 0;
  for (const unsigned char digit : encoded.substr(0, encoded.find('='))) {
    if (values[digit] < 0) fail("its array is not base64");
    held = held << 6U | values[digit];
    bits += 6;
    if (bits >= 8) bytes += static_cast<char>(held >> (bits -= 8));
  }
  return bytes;
}

/// One iteration: an object from names to arrays, each of which may be wrapped in {"values": ...}.
StoredValues polygraphy_arrays(const JsonValue& arrays) {
  require(arrays.is_object(), "an iteration must map names to arrays");
  StoredValues values;
  for (const auto& [name, array] : arrays.members()) {
    const auto load = [encoded = (array["values"] ? array["values"] : array).at("array")](const Type& expected) {
      const std::string bytes = decode_base64(encoded.string());
      require(!bytes.starts_with("PK"), "it is a pickled PyTorch tensor; give Polygraphy NumPy arrays");
      return read_npy(bytes, {}, expected.dtype);
    };
    values.push_back({name, load});
  }
  return values;
}

DType dtype_named(const std::string& name) {
  if (const auto dtype = dtype_from_name(name)) return *dtype;
  std::vector<std::string> names;
  for (int i = 1; i <= static_cast<int>(DType::Int2); ++i) names.emplace_back(name_of(static_cast<DType>(i)));
  fail("there is no type '{}'{}", name, suggestion(name, names));
}

ManifestEntry manifest_entry(const std::string& name, const JsonValue& json) {
  if (!json.is_text()) require_keys(json, {"file", "key", "type", "shape", "strides", "offset", "layout"});
  ManifestEntry entry{.name = name, .file = (json.is_text() ? json : json.at("file")).string()};
  std::ranges::replace(entry.file, '\\', '/');
  const std::filesystem::path path = std::filesystem::path(entry.file).lexically_normal();
  require(!path.empty() && path.is_relative() && *path.begin() != "..", "'{}' is not a path inside the folder",
          entry.file);
  entry.file = path.string();
  if (json.is_text()) return entry;
  entry.key = json["key"].string();
  entry.layout = json["layout"].string();
  for (const char axis : entry.layout) {
    require(kModelAxes.find(axis) != std::string_view::npos && std::ranges::count(entry.layout, axis) == 1,
            "layout '{}' must be made of the letters {}, each at most once", entry.layout, kModelAxes);
  }
  if (json["type"] || json["shape"] || json["strides"] || json["offset"]) {
    entry.raw = RawLayout{dtype_named(json.at("type").string()), counts_of(json.at("shape"))};
    if (json["strides"]) entry.raw->strides = counts_of(json["strides"]);
    if (json["offset"]) entry.raw->offset = count_of(json["offset"]);
  }
  return entry;
}

}  // namespace

StoredValues read_safetensors(std::string_view bytes, const Owner& owner) {
  std::uint64_t length = 0;
  require(bytes.size() >= sizeof length, "this is not a safetensors file, or it is truncated");
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  require(length <= bytes.size(), "this is not a safetensors file, or it is truncated");
  const JsonValue header = JsonValue::parse(bytes.substr(0, length));
  require(header.is_object(), "its header is not a JSON object");
  bytes.remove_prefix(length);

  StoredValues values;
  for (const auto& [name, tensor] : header.members()) {
    if (name == "__metadata__") continue;
    const Shape span = counts_of(tensor.at("data_offsets"));
    require(span.size() == 2 && span[0] <= span[1] && span[1] <= std::ssize(bytes),
            "tensor '{}' lies outside the file, which may be truncated", name);
    const auto load = [owner, code = tensor.at("dtype").string(), shape = counts_of(tensor.at("shape")),
                       data = bytes.substr(span[0], span[1] - span[0])](const Type&) {
      return onnx_io::tensor_from_packed(safetensors_dtype(code), shape, data, owner);
    };
    values.push_back({name, load});
  }
  return values;
}

std::vector<PolygraphyRun> read_polygraphy(std::string_view bytes) {
  const JsonValue json = JsonValue::parse(bytes);
  try {
    std::vector<PolygraphyRun> runs;
    if (json.is_list()) {
      runs.emplace_back();
      for (const JsonValue& iteration : json.items()) runs.back().iterations.push_back(polygraphy_arrays(iteration));
      return runs;
    }
    // Given a folder, it writes each iteration's inputs as a file of their own.
    if (json.is_object() && !json.members().empty() && json.members().front().second.is_object())
      return {{"", {polygraphy_arrays(json)}}};
    for (const JsonValue& item : json.at("lst").items()) {
      const std::vector<JsonValue> run = item.items();
      require(run.size() == 2 && run[0].is_text(), "a run must be a name and its iterations");
      runs.push_back({run[0].string(), {}});
      for (const JsonValue& iteration : run[1].items())
        runs.back().iterations.push_back(polygraphy_arrays(iteration.at("outputs")));
    }
    return runs;
  } catch (const Error& error) {
    fail("this is not what Polygraphy's --save-inputs or --save-outputs writes: {}", error.what());
  }
}

std::vector<ManifestEntry> read_manifest(std::string_view json) {
  const JsonValue manifest = JsonValue::parse(json);
  const std::int64_t schema = manifest["schema"] ? count_of(manifest["schema"]) : 1;
  require(schema <= kManifestSchema, "schema {} is newer than this nodediff, which reads up to {}; upgrade it", schema,
          kManifestSchema);
  require_keys(manifest, {"schema", "tensors"});
  const JsonValue tensors = manifest.at("tensors");
  require(tensors.is_object(), "'tensors' must map names to files");
  std::vector<ManifestEntry> entries;
  for (const auto& [name, tensor] : tensors.members()) {
    try {
      entries.push_back(manifest_entry(name, tensor));
    } catch (const Error& error) {
      fail("tensor '{}': {}", name, error.what());
    }
  }
  return entries;
}

std::string write_manifest(const std::vector<ManifestEntry>& entries) {
  JsonWriter json;
  json.object().key("schema").integer(kManifestSchema);
  json.key("tensors").object();
  for (const ManifestEntry& entry : entries) json.key(entry.name).string(entry.file);
  return json.end().end().finish();
}

Tensor to_model_layout(const Tensor& tensor, std::string_view layout) {
  require(tensor.rank() == std::ssize(layout), "layout {} does not suit {}", layout, describe(tensor));
  Shape shape;
  Shape strides;
  for (const char letter : kModelAxes) {
    const std::size_t axis = layout.find(letter);
    if (axis == std::string_view::npos) continue;
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(tensor.strides()[axis]);
  }
  return Tensor(tensor.dtype(), shape, strides, tensor.offset(), tensor.storage()).dense();
}

}  // namespace nodediff
