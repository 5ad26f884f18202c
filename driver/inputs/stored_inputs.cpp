#include "driver/inputs/stored_inputs.h"

#include <filesystem>

#include "engine/generate/settings.h"
#include "engine/platform/file_log.h"
#include "engine/platform/folders.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// Kyanite keeps check data beside the model, under its name.
bool has_check_data(const std::string& path, const Graph& graph) {
  std::error_code ignored;
  if (!look_for_file(path) || fs::file_size(path, ignored) % 4 != 1) return false;
  try {
    return !open_tensors(path, {.graph = &graph}).front().entries.front().nameless;
  } catch (const Error&) {
    return false;
  }
}

bool fits(const Value& value, const Type& type) {
  if (value.kind() == Value::Kind::None) return type.optional;
  if (type.dtype != DType::Undefined && value.dtype() != type.dtype) return false;
  if (!value.is_tensor()) return type.kind != Type::Kind::Tensor;
  return type.kind != Type::Kind::Sequence && inputs::suits(value.tensor().shape(), type);
}

}  // namespace

std::string model_file(const std::string& model) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored)) return model;
  std::vector<std::string> found;
  for (const fs::directory_entry& item : fs::directory_iterator(model, ignored)) {
    if (item.path().filename() == "model.onnx") return item.path().string();
    if (extension_of(item.path()) == ".onnx") found.push_back(item.path().string());
  }
  require(found.size() == 1, "{}: the folder has no model.onnx; name a .onnx file, or check many with 'nodediff zoo'",
          model);
  return found.front();
}

std::string inputs_beside(const std::string& model, const Graph& graph, const InputRequest& request) {
  if (fs::is_directory(model))
    return !data_set_folders(model).empty() || fs::exists(fs::path(model) / "input_0.pb") ? model : "";
  const bool generating = !request.dims.empty() || !request.shapes.empty() || !request.ranges.empty();
  const std::string data = fs::path(model).replace_extension(".bin").string();
  return !generating && has_check_data(data, graph) ? data : "";
}

Value load_input(const Graph& graph, const Edge& input, const TensorEntry& entry, std::vector<std::string>& notes) {
  const Value stored = entry.load(input.type);
  Value value = convert_stored(stored, input.type);
  require(fits(value, input.type), "{}: input '{}' is {}, but the model wants {}", entry.file, input.name,
          describe(stored), wanted_inputs(graph));
  if (stored.is_tensor() && stored.dtype() != value.dtype())
    notes.push_back(
        text("input '{}' was converted from {} to {}", input.name, name_of(stored.dtype()), name_of(value.dtype())));
  return value;
}

}  // namespace nodediff
