// The formats that hold JSON. They share a file because the JSON library is slow to compile.
#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "engine/support/text.h"
#include "importers/onnx/tensor_proto.h"
#include "importers/tensors/manifest.h"

namespace nodediff {
namespace {

// A dump lists its tensors in graph order, which `diff` and `show` keep.
using Json = nlohmann::ordered_json;

constexpr std::string_view kModelAxes = "NCDHW";

/// The library copies values by recursion.
void require_shallow(std::string_view json) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') in_string = !in_string;
    if (json[i] == '\\') {
      ++i;
    } else if (!in_string) {
      depth += static_cast<int>(json[i] == '[' || json[i] == '{') - static_cast<int>(json[i] == ']' || json[i] == '}');
      if (depth > kDeepest) fail("its JSON is nested more than {} deep", kDeepest);
    }
  }
}

Json parse_json(std::string_view json) {
  require_shallow(json);
  if (json.starts_with("\xef\xbb\xbf")) json.remove_prefix(3);
  try {
    return Json::parse(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("this is not valid JSON: {}", message.substr(message.find("] ") + 2, 200));
  }
}

const Json& member(const Json& object, const char* key) {
  require(object.is_object() && object.contains(key), "'{}' is missing", key);
  return object[key];
}

const std::string& string_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  require(value.is_string(), "'{}' must be a string", key);
  return value.get_ref<const std::string&>();
}

std::int64_t count_of(const Json& value, std::string_view key) {
  require(value.is_number_integer() && value.get<std::int64_t>() >= 0, "'{}' takes whole numbers from 0 up", key);
  return value.get<std::int64_t>();
}

Shape counts_at(const Json& object, const char* key) {
  const Json& list = member(object, key);
  require(list.is_array(), "'{}' must be a list", key);
  Shape counts;
  for (const Json& item : list) counts.push_back(count_of(item, key));
  return counts;
}

void require_keys(const Json& object, const std::vector<std::string>& known) {
  require(object.is_object(), "an object with the keys {} is expected", join(known, ", "));
  for (auto item = object.begin(); item != object.end(); ++item) {
    if (std::ranges::count(known, item.key()) == 0)
      fail("there is no key '{}' (there are {}){}", item.key(), join(known, ", "), suggestion(item.key(), known));
  }
}

DType safetensors_dtype(std::string_view code) {
  static constexpr std::array<std::pair<std::string_view, DType>, 19> kCodes{{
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
  }};
  for (const auto& [name, dtype] : kCodes) {
    if (name == code) return dtype;
  }
  fail("type '{}' has no counterpart in ONNX", code);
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
StoredValues polygraphy_arrays(const Json& arrays, const Owner& owner) {
  require(arrays.is_object(), "an iteration must map names to arrays");
  StoredValues values;
  for (auto item = arrays.begin(); item != arrays.end(); ++item) {
    const Json& array = item->contains("values") ? member(*item, "values") : *item;
    const std::string& encoded = string_at(array, "array");
    const auto load = [owner, &encoded](const Type&) {
      const std::string bytes = decode_base64(encoded);
      require(!bytes.starts_with("PK"), "it is a pickled PyTorch tensor; give Polygraphy NumPy arrays");
      return read_npy(bytes);
    };
    values.push_back({item.key(), load});
  }
  return values;
}

DType dtype_named(const std::string& name) {
  if (const auto dtype = dtype_from_name(name)) return *dtype;
  std::vector<std::string> names;
  for (int i = 1; i <= static_cast<int>(DType::Int2); ++i) names.emplace_back(name_of(static_cast<DType>(i)));
  fail("there is no type '{}'{}", name, suggestion(name, names));
}

ManifestEntry manifest_entry(const std::string& name, const Json& json) {
  ManifestEntry entry{.name = name};
  if (!json.is_string()) require_keys(json, {"file", "key", "type", "shape", "strides", "offset", "layout"});
  entry.file = json.is_string() ? json.get<std::string>() : string_at(json, "file");
  std::ranges::replace(entry.file, '\\', '/');
  const std::filesystem::path path = std::filesystem::path(entry.file).lexically_normal();
  require(!path.empty() && path.is_relative() && *path.begin() != "..", "'{}' is not a path inside the folder",
          entry.file);
  entry.file = path.string();
  if (json.contains("key")) entry.key = string_at(json, "key");
  if (json.contains("layout")) entry.layout = string_at(json, "layout");
  for (const char axis : entry.layout) {
    require(kModelAxes.find(axis) != std::string_view::npos && std::ranges::count(entry.layout, axis) == 1,
            "layout '{}' must be made of the letters {}, each at most once", entry.layout, kModelAxes);
  }
  if (json.contains("type") || json.contains("shape") || json.contains("strides") || json.contains("offset")) {
    entry.raw = RawLayout{dtype_named(string_at(json, "type")), counts_at(json, "shape")};
    if (json.contains("strides")) entry.raw->strides = counts_at(json, "strides");
    if (json.contains("offset")) entry.raw->offset = count_of(json["offset"], "offset");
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
  const Json header = parse_json(bytes.substr(0, length));
  require(header.is_object(), "its header is not a JSON object");
  bytes.remove_prefix(length);

  StoredValues values;
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() == "__metadata__") continue;
    const Shape span = counts_at(*item, "data_offsets");
    require(span.size() == 2 && span[0] <= span[1] && span[1] <= std::ssize(bytes),
            "tensor '{}' lies outside the file, which may be truncated", item.key());
    const auto load = [owner, code = string_at(*item, "dtype"), shape = counts_at(*item, "shape"),
                       data = bytes.substr(span[0], span[1] - span[0])](const Type&) {
      return onnx_io::tensor_from_packed(safetensors_dtype(code), shape, data, owner);
    };
    values.push_back({item.key(), load});
  }
  return values;
}

std::vector<PolygraphyRun> read_polygraphy(std::string_view bytes) {
  const auto json = std::make_shared<const Json>(parse_json(bytes));
  try {
    std::vector<PolygraphyRun> runs;
    if (json->is_array()) {
      runs.emplace_back();
      for (const Json& iteration : *json) runs.back().iterations.push_back(polygraphy_arrays(iteration, json));
      return runs;
    }
    for (const Json& run : member(*json, "lst")) {
      require(run.is_array() && run.size() == 2 && run[0].is_string(), "a run must be a name and its iterations");
      runs.push_back({run[0].get<std::string>(), {}});
      for (const Json& iteration : run[1])
        runs.back().iterations.push_back(polygraphy_arrays(member(iteration, "outputs"), json));
    }
    return runs;
  } catch (const Error& error) {
    fail("this is not what Polygraphy's --save-inputs or --save-outputs writes: {}", error.what());
  }
}

std::vector<ManifestEntry> read_manifest(std::string_view json) {
  const Json manifest = parse_json(json);
  const std::int64_t schema = manifest.contains("schema") ? count_of(manifest["schema"], "schema") : 1;
  require(schema <= kManifestSchema, "schema {} is newer than this nodediff, which reads up to {}; upgrade it", schema,
          kManifestSchema);
  require_keys(manifest, {"schema", "tensors"});
  const Json& tensors = member(manifest, "tensors");
  require(tensors.is_object(), "'tensors' must map names to files");
  std::vector<ManifestEntry> entries;
  for (auto item = tensors.begin(); item != tensors.end(); ++item) {
    try {
      entries.push_back(manifest_entry(item.key(), *item));
    } catch (const Error& error) {
      fail("tensor '{}': {}", item.key(), error.what());
    }
  }
  return entries;
}

std::string write_manifest(const std::vector<ManifestEntry>& entries) {
  const auto quoted = [](const std::string& name) {
    return Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<std::string> lines;
  lines.reserve(entries.size());
  for (const ManifestEntry& entry : entries)
    lines.push_back(text("    {}: {}", quoted(entry.name), quoted(entry.file)));
  return text("{{\n  \"schema\": {},\n  \"tensors\": {{\n{}\n  }}\n}}\n", kManifestSchema, join(lines, ",\n"));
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
