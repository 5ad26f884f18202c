#include "driver/reproduce/reproducer.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "driver/report/report.h"
#include "driver/show/version.h"
#include "engine/platform/files.h"
#include "engine/support/json.h"
#include "engine/support/text.h"
#include "engine/trial/question.h"
#include "importers/onnx/slice.h"
#include "importers/tensors/save.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

/// With more weights than this, the model keeps them in a file of their own, as protobuf demands.
constexpr std::size_t kLargestInline = std::size_t{1} << 30U;

void add_with_bodies(const Node& node, std::vector<const Node*>& nodes) {
  nodes.push_back(&node);
  for (const auto& body : node.bodies) {
    for (const Node& inner : body->nodes) add_with_bodies(inner, nodes);
  }
}

/// TOML quotes text as JSON does.
std::string table_of(std::string_view section, const std::string& name, const Tolerance& tolerance) {
  JsonWriter key;
  key.string(name);
  std::string quoted = key.finish();
  quoted.pop_back();
  return text("\n[{}.{}]\natol = {}\nrtol = {}\n", section, quoted, tolerance.atol, tolerance.rtol);
}

void write_model(const fs::path& file, const Evidence& evidence) {
  Window window = evidence.window;
  std::vector<Type> types = evidence.types;
  if (types.empty()) {
    std::ranges::transform(evidence.inputs, std::back_inserter(types), type_of);
    window.output_types.clear();
    std::ranges::transform(evidence.expected, std::back_inserter(window.output_types), type_of);
  }
  std::size_t weights = 0;
  for (const Value& constant : evidence.constants) weights += constant.byte_size();
  SliceOptions options{.data_file = file.stem().string() + ".weights"};
  if (weights > kLargestInline) options.detach_above = 4096;
  const Slice slice = slice_model(window, types, evidence.constants, options);
  write_file(file, slice.model);
  std::string data;
  for (const Slice::Detached& constant : slice.detached) {
    data.resize(constant.offset);
    data.append(reinterpret_cast<const char*>(constant.tensor.bytes()), constant.tensor.byte_size());
  }
  if (!data.empty()) write_file(file.parent_path() / options.data_file, data);
}

/// In a fusion, another kernel ran than the nodes' own.
std::string kernel_at_fault(const Finding& finding, const CandidateResult& candidate) {
  if (finding.scope != Scope::Node || finding.nodes.size() != 1) return "";
  const auto node = std::ranges::find(candidate.nodes, finding.nodes[0], &NodeResult::name);
  return node != candidate.nodes.end() ? node->kernel : "";
}

}  // namespace

std::vector<const Node*> nodes_within(const Window& window) {
  std::vector<const Node*> nodes;
  for (const NodeId node : window.nodes) add_with_bodies(window.graph->nodes[node], nodes);
  return nodes;
}

void write_case(const std::string& path, const Evidence& evidence) {
  const fs::path folder = path;
  const Window& window = evidence.window;
  write_model(folder / "model.onnx", evidence);
  if (evidence.copy) write_model(folder / kConvertedFile, *evidence.copy);
  std::vector<ValueId> edges;
  Values outputs;
  const auto add = [&](ValueId edge) {
    edges.push_back(edge);
    outputs.push_back(evidence.expected[std::ranges::find(window.outputs, edge) - window.outputs.begin()]);
  };
  for (const ValueId edge : window.outputs) {
    if (std::ranges::count(edges, edge) == 0) add(edge);
  }
  std::ranges::for_each(window.shared_outputs, add);
  // The runs that came before are the first data sets.
  const auto set_at = [&](std::size_t run) { return folder / text("test_data_set_{}", run); };
  for (std::size_t run = 0; run < evidence.earlier.size(); ++run)
    save_test_data(set_at(run), "input", *window.graph, window.inputs, evidence.earlier[run]);
  const fs::path data_set = set_at(evidence.earlier.size());
  fs::create_directories(data_set);
  save_test_data(data_set, "input", *window.graph, window.inputs, evidence.inputs);
  save_test_data(data_set, "output", *window.graph, edges, outputs);
}

bool write_actual(const std::string& folder, const Evidence& evidence) {
  std::vector<ValueId> edges = evidence.window.inputs;
  Values values = evidence.inputs;
  for (std::size_t i = 0; i < std::min(evidence.actual.size(), evidence.window.outputs.size()); ++i) {
    if (!evidence.actual[i]) continue;
    edges.push_back(evidence.window.outputs[i]);
    values.push_back(evidence.actual[i]);
  }
  if (values.size() == evidence.inputs.size()) return false;
  save_dump(fs::path(folder) / kActualFolder, *evidence.window.graph, edges, values);
  return true;
}

bool write_tolerances(const std::string& folder, const Evidence& evidence, const Tolerances& tolerances) {
  std::set<std::string> tables;
  for (const Node* node : nodes_within(evidence.window)) {
    if (const auto found = tolerances.by_op.find(node->op_type); found != tolerances.by_op.end())
      tables.insert(table_of("op", found->first, found->second));
    if (const auto found = tolerances.by_node.find(node->name); found != tolerances.by_node.end())
      tables.insert(table_of("node", found->first, found->second));
  }
  std::string config = "schema = 1\n";
  for (const std::string& table : tables) config += table;
  if (!tables.empty()) write_file(fs::path(folder) / kTolerancesFile, config);
  return !tables.empty();
}

std::string readme(const Finding& finding, const CandidateResult& candidate, const std::string& model,
                   const Attempt& live, const std::optional<Attempt>& stored, const Generated* generated) {
  // All that came from the model stands in indented blocks, where Markdown leaves it as text.
  const auto block = [](const std::string& line) { return "    " + printable(line) + "\n"; };
  std::string page = text("# Reproducer: a wrong result in {}\n\n", counted(std::ssize(finding.nodes), "node"));
  if (generated != nullptr) {
    page +=
        "`model.onnx` is this model. The last `test_data_set_N` holds these inputs and the right outputs, computed "
        "in\nfloat64.\n\n";
    for (const std::string& line : generated->listing) page += block(line);
    if (!generated->needs.empty())
      page += "\nThe fault goes away without any one of: " + join(generated->needs, ", ") + ".\n";
  } else {
    page +=
        "`model.onnx` holds these nodes of the original model. `test_data_set_0` holds the inputs that reached them\n"
        "and the right outputs, computed in float64.\n\n";
    for (std::size_t i = 0; i < finding.nodes.size(); ++i)
      page += block(text("{} ({})", finding.nodes[i], finding.ops[i]));
  }
  if (finding.scope == Scope::Fused) page += "\nEach is right alone; together they are wrong.\n";
  page += "\n## What is wrong\n\n" + block(text("{} {}", finding.tensor, finding.type));
  if (finding.total > 0) page += block(text("{} of {} elements wrong", finding.wrong, finding.total));
  if (!finding.hint.empty()) page += block(finding.hint);
  for (const WrongElement& element : finding.worst) {
    page += block(text("{} expected {}, got {}, allowed {:.3g}", to_string(element.index), element.expected,
                       element.actual, element.allowed));
  }
  if (!finding.pass.empty()) page += "\nIt goes away without the optimiser's pass:\n\n" + block(finding.pass);
  const std::string kernel = generated != nullptr ? generated->kernel : kernel_at_fault(finding, candidate);
  if (!kernel.empty()) page += "\nThe kernel at fault:\n\n" + block(kernel);
  page += "\n## To see it\n\nIn this folder:\n\n" + block(live.command);
  if (live.outcome == Rerun::Failed) page += "\nThis failed when the folder was written.\n";
  if (live.outcome == Rerun::Stopped) page += "\nThe check was stopped before this could be tried.\n";
  if (live.outcome == Rerun::Passed)
    page +=
        "\nThis did NOT fail when the folder was written: the fault needs more than these nodes, or comes and goes.\n";
  if (stored) {
    page += text("\n`{}` holds what the executor gave. ", kActualFolder);
    page += stored->outcome == Rerun::Passed ? "Those values alone do not show the fault.\n"
                                             : "To see that on a machine without it:\n\n" + block(stored->command);
  }
  return page + "\n## Versions\n\n" + block(text("executor  {} {}", candidate.spec, candidate.version)) +
         block(text("nodediff  {}", version())) +
         block(generated != nullptr ? "graph     " + generated->number
                                    : "model     " + fs::path(model).filename().string());
}

}  // namespace nodediff
