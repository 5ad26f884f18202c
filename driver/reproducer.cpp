#include "driver/reproducer.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "driver/report/report.h"
#include "driver/version.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"
#include "engine/trial/question.h"
#include "importers/onnx/slice.h"
#include "importers/tensors/save.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTitle = "# Reproducer: ";
constexpr std::size_t kLongestName = 48;
/// With more weights than this, the model keeps them in a file of their own, as protobuf demands.
constexpr std::size_t kLargestInline = std::size_t{1} << 30U;

std::string plain_name(std::string_view node) {
  std::string name;
  for (const char letter : node) {
    const bool plain = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (plain || (!name.empty() && name.back() != '_')) name += plain ? letter : '_';
  }
  return name.empty() ? "node" : name.substr(name.size() - std::min(name.size(), kLongestName));
}

/// A folder that an earlier check wrote may be replaced; anything else is the user's.
bool is_free(const fs::path& path) {
  const fs::path readme = path / "README.md";
  return !fs::exists(fs::symlink_status(path)) ||
         (fs::is_regular_file(readme) && read_text(readme).starts_with(kTitle));
}

fs::path choose_folder(const std::string& parent, const Finding& finding, std::set<fs::path>& used) {
  std::string name = finding.nodes.empty() ? "model" : plain_name(finding.nodes.front());
  if (finding.nodes.size() > 1) name += "-" + plain_name(finding.nodes.back());
  fs::path path = fs::path(parent) / name;
  for (int number = 2; !is_free(path) || !used.insert(path).second; ++number)
    path = fs::path(parent) / text("{}-{}", name, number);
  return path;
}

/// The options, without faults planted in nodes that are not there.
std::string command_for(const std::string& path, const std::string& spec, const std::vector<std::string>& options,
                        const Finding& finding) {
  const std::string folder = path.starts_with('-') ? "./" + path : path;
  std::string command = text("nodediff check {} -c {}", shell_quote(folder), shell_quote(spec));
  if (finding.evidence->copy) command += " --candidate-model " + shell_quote(text("{}/{}", folder, kConvertedFile));
  const std::vector<std::string>& nodes = finding.evidence->copy ? finding.candidate_nodes : finding.nodes;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const bool planted = options[i] == "--inject" && i + 1 < options.size();
    if (planted && std::ranges::count(nodes, options[i + 1].substr(0, options[i + 1].rfind(':'))) == 0) {
      ++i;
    } else {
      command += " " + shell_quote(options[i]);
    }
  }
  return command;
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

void write_case(const fs::path& folder, const Evidence& evidence) {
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

std::string readme(const Finding& finding, const CandidateResult& candidate, const std::string& model,
                   const std::string& command, bool verified) {
  // All that came from the model stands in indented blocks, where Markdown leaves it as text.
  const auto block = [](const std::string& line) { return "    " + printable(line) + "\n"; };
  std::string page = text("{}a wrong result in {}\n\n", kTitle, counted(std::ssize(finding.nodes), "node"));
  page +=
      "`model.onnx` holds these nodes of the original model. `test_data_set_0` holds the inputs that reached them\n"
      "and the right outputs, computed in float64.\n\n";
  for (std::size_t i = 0; i < finding.nodes.size(); ++i)
    page += block(text("{} ({})", finding.nodes[i], finding.ops[i]));
  if (finding.scope == Scope::Fused) page += "\nEach is right alone; together they are wrong.\n";
  page += "\n## What is wrong\n\n" + block(text("{} {}", finding.tensor, finding.type));
  if (finding.total > 0) page += block(text("{} of {} elements wrong", finding.wrong, finding.total));
  if (!finding.hint.empty()) page += block(finding.hint);
  for (const WrongElement& element : finding.worst) {
    page += block(text("{} expected {}, got {}, allowed {:.3g}", to_string(element.index), element.expected,
                       element.actual, element.allowed));
  }
  page += "\n## To see it\n\nIn this folder:\n\n" + block(command);
  page += verified ? "\nThis failed when the folder was written.\n"
                   : "\nThis did NOT fail when the folder was written: the fault needs more than these nodes, or comes "
                     "and goes.\n";
  return page + "\n## Versions\n\n" + block(text("executor  {} {}", candidate.spec, candidate.version)) +
         block(text("nodediff  {}", version())) + block(text("model     {}", fs::path(model).filename().string()));
}

}  // namespace

void write_reproducers(CandidateResult& candidate, const std::string& folder, const std::string& model,
                       const std::vector<std::string>& options, const std::function<bool(const std::string&)>& fails) {
  std::set<fs::path> used;
  for (Finding& finding : candidate.findings) {
    if (!finding.evidence) continue;
    try {
      const fs::path path = choose_folder(folder, finding, used);
      const fs::path partial = path.parent_path() / ("." + path.filename().string() + ".partial");
      fs::remove_all(partial);
      write_case(partial, *finding.evidence);
      const bool verified = fails(partial);
      write_file(partial / "README.md",
                 readme(finding, candidate, model, command_for(".", candidate.spec, options, finding), verified));
      fs::remove_all(path);
      fs::rename(partial, path);
      if (verified) finding.reproduce = command_for(path, candidate.spec, options, finding);
      if (!verified) candidate.warnings.push_back(text("the reproducer in {} does not fail on its own", path.string()));
    } catch (const std::runtime_error& error) {
      // The verdict stands, and must not be lost for want of its reproducer.
      candidate.warnings.push_back(text("no reproducer for tensor '{}': {}", finding.tensor, error.what()));
    }
  }
}

}  // namespace nodediff
