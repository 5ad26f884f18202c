#include "driver/show/show.h"

#include <algorithm>
#include <filesystem>

#include "driver/candidates/gpu_executors.h"
#include "driver/candidates/registry.h"
#include "driver/inputs/inputs.h"
#include "driver/report/report.h"
#include "engine/ir/elements.h"
#include "engine/ir/ops/basic.h"
#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "executors/cpu/evaluate.h"
#include "importers/onnx/catalogue.h"
#include "importers/onnx/import.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// A set of more tensors than this gets one line for each.
constexpr std::size_t kMostInFull = 4;
constexpr std::int64_t kLargestInlineConstant = 6;

std::string typed(const Edge& edge) { return printable(text("{} {}", edge.name, to_string(edge.type))); }

std::string operand_text(const Graph& graph, ValueId id) {
  if (id == kAbsent) return "_";
  const Edge& edge = graph.edges[id];
  if (!edge.constant) return printable(edge.name);
  const Tensor& value = edge.constant.tensor();
  const bool small = value.rank() <= 1 && value.size() <= kLargestInlineConstant;
  return small ? printable(elements_text(value, true)) : typed(edge);
}

void append_graph(std::string& out, const Graph& graph, const std::string& indent) {
  for (std::size_t i = 0; i < graph.inputs.size() - graph.captures; ++i)
    out += text("{}input  {}\n", indent, typed(graph.edges[graph.inputs[i]]));
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.is_constant(id)) continue;
    const Node& node = graph.nodes[id];
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (std::size_t i = 0; i < node.inputs.size() - node.captures; ++i)
      inputs.push_back(operand_text(graph, node.inputs[i]));
    for (const ValueId output : node.outputs) outputs.push_back(output == kAbsent ? "_" : typed(graph.edges[output]));
    const auto* opaque = node.op.get_if<op::Opaque>();
    out += text("{}  {}: {}({}) -> {}{}\n", indent, printable(node.name),
                printable(node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type), join(inputs, ", "),
                join(outputs, ", "), opaque != nullptr ? "  # " + printable(opaque->reason) : "");
    for (const auto& body : node.bodies) {
      out += text("{}    body {}\n", indent, printable(body->name));
      append_graph(out, *body, indent + "      ");
    }
  }
  for (const ValueId output : graph.outputs) out += text("{}output {}\n", indent, typed(graph.edges[output]));
}

std::string value_text(const std::string& name, const Value& value, bool elements, bool all) {
  std::string out = text("{}  {}", printable(name), describe(value));
  if (value.is_tensor()) {
    const std::string statistics = statistics_text(value.tensor());
    out += statistics.empty() ? "\n" : "  " + statistics + "\n";
    if (!elements) return out;
    for (const std::string& line : split(elements_text(value.tensor(), all), '\n')) out += printable(line) + "\n";
    return out;
  }
  out += '\n';
  if (value.kind() != Value::Kind::Sequence || !elements) return out;
  for (std::size_t i = 0; i < value.items().size(); ++i)
    out += value_text(text("{}[{}]", name, i), value.items()[i], true, all);
  return out;
}

std::string model_text(const std::string& path, const std::string& tensor, bool all) {
  const std::shared_ptr<const Graph> graph = import_model(path, {.infer_types = true});
  std::vector<std::string> constants;
  double bytes = 0;
  for (const Edge& edge : graph->edges) {
    if (!edge.constant) continue;
    if (!tensor.empty() && edge.name == tensor) return value_text(edge.name, edge.constant, true, all);
    constants.push_back(edge.name);
    bytes += static_cast<double>(edge.constant.byte_size());
  }
  require(tensor.empty(), "{}: the model has no constant '{}'{}", path, tensor, suggestion(tensor, constants));
  std::string out = text("{}: {}, {} of constants\n", printable(path),
                         counted(std::ssize(whole_window(*graph).nodes), "node"), size_text(bytes));
  append_graph(out, *graph, "");
  return out;
}

std::string tensors_text(const std::string& path, const std::string& tensor, bool all) {
  // Kyanite's check data can be read only with the model beside it.
  const fs::path model = fs::path(path).replace_extension(".onnx");
  const auto graph = extension_of(path) == ".bin" && fs::exists(model) ? import_model(model.string()) : nullptr;
  const std::vector<TensorSet> sets = open_tensors(path, {.graph = graph.get()});
  std::string out;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    if (sets.size() > 1) out += text("sample {}\n", i);
    const bool elements = all || !tensor.empty() || sets[i].entries.size() <= kMostInFull;
    for (const TensorEntry& entry : sets[i].entries) {
      names.push_back(entry.name);
      const bool renamed = !entry.inner_name.empty() && entry.inner_name != entry.name;
      if (renamed) names.push_back(entry.inner_name);
      if (!tensor.empty() && tensor != entry.name && tensor != entry.inner_name) continue;
      out += value_text(renamed ? text("{} ({})", entry.name, entry.inner_name) : entry.name, entry.load({}), elements,
                        all);
    }
  }
  require(!names.empty(), "{}: holds no tensors", path);
  require(tensor.empty() || std::ranges::count(names, tensor) > 0, "{}: has no tensor '{}'{}", path, tensor,
          suggestion(tensor, names));
  return out;
}

bool is_model(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return fs::exists(fs::path(path) / "model.onnx", ignored);
  const MappedFile file(path);
  const std::string_view start = file.contents().substr(0, 32);
  if (extension_of(path) == ".json")
    return start.find("\"ir_version\"") != std::string_view::npos ||
           start.find("\"irVersion\"") != std::string_view::npos;
  return !is_tensor_file(path) && !start.starts_with("\x93NUMPY");
}

}  // namespace

std::string show_file(const std::string& path, const std::string& tensor, bool all) {
  return is_model(path) ? model_text(model_file(path), tensor, all) : tensors_text(path, tensor, all);
}

std::string show_executors() {
  std::string out;
  for (const ExecutorEntry& entry : known_executors()) {
    std::string state = "available";
    std::string detail;
    try {
      if (!entry.needs_keys) detail = "version " + make_executor({.name = entry.name})->traits().version;
    } catch (const std::runtime_error& error) {
      state = "unavailable";
      detail = error.what();
    }
    out += text("{:<11}{:<13}{}{}\n", entry.name, state, entry.summary,
                detail.empty() ? "" : " (" + printable(detail) + ")");
  }
  return out;
}

std::string show_operators() {
  const std::vector<std::string> gpu = gpu_operators("cuda");
  std::string table = "| Operator | `cpu` | `cuda`, `cudnn`, `cuda-host` |\n|---|---|---|\n";
  for (const onnx_io::CatalogueEntry& entry : onnx_io::catalogue()) {
    const bool on_cpu = entry.imported && (entry.op_name.empty() || cpu::has_kernel(entry.op_name));
    const bool on_gpu = std::ranges::binary_search(gpu, entry.op_name);
    table += text("| {} | {} | {} |\n", entry.op_type, on_cpu ? "yes" : "no", on_gpu ? "yes" : "no");
  }
  return table;
}

}  // namespace nodediff
