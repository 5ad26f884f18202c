#include "executors/python/python.h"

#include <algorithm>
#include <cctype>

#include "engine/platform/child_process.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"
#include "executors/process/protocol.h"

namespace nodediff {

/// Each file is a form feed, its name on one line, and its text.
extern const std::string_view python_files;

namespace python {
namespace {

std::map<std::string, std::string_view> adapter_files() {
  // The package's own __init__.py would import the client too.
  std::map<std::string, std::string_view> files{
      {"python/nodediff/__init__.py", ""},
      {"python/__main__.py", "from nodediff.runtimes.__main__ import main\nmain()\n"},
      {"python/nodediff_via.py", "from nodediff.via.near import main\nmain()\n"}};
  for (std::string_view rest = python_files; !rest.empty();) {
    const std::string_view file = rest.substr(1, rest.find('\f', 1) - 1);
    files.emplace(file.substr(0, file.find('\n')), file.substr(file.find('\n') + 1));
    rest.remove_prefix(file.size() + 1);
  }
  return files;
}

std::string own_interpreter() { return environment_variable("NODEDIFF_PYTHON", "python3"); }

/// A shell's word for one of `adapter_files`.
std::string adapter_file(std::string_view name) { return text("\"${{{}%/*}}/{}\"", process::kRequestsVariable, name); }

}  // namespace

std::unique_ptr<Executor> start_adapter(const Spec& spec, const std::map<std::string, std::string>& options,
                                        double timeout) {
  const bool is_far = spec.keys.contains("via");
  const std::string interpreter = spec.get("python", is_far ? "python3" : own_interpreter());
  std::string command = text("exec {} -u {} {}", is_far ? "\"$NODEDIFF_PYTHON\"" : shell_quote(interpreter),
                             adapter_file("python"), spec.name);
  for (const auto& [key, value] : options) command += " " + shell_quote(text("{}={}", key, value));
  const process::Launch launch{.command = command,
                               .timeout = timeout,
                               .name = interpreter,
                               .logged = true,
                               .files = adapter_files(),
                               .builds = builds_of(spec)};
  return process::make_executor(is_far ? relayed(launch, spec) : launch);
}

process::Launch relayed(process::Launch launch, const Spec& spec) {
  const std::string via = spec.get("via");
  const std::string interpreter = spec.get("python", "python3");
  require(!via.empty(), "executor '{}': via needs a command, as in 'via=ssh gpu-box'", spec.name);
  // ssh hands its words to another shell and docker does not, so no quoting would suit both.
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-+~@:").find(static_cast<char>(letter)) != std::string::npos;
  };
  require(std::ranges::all_of(interpreter, is_plain),
          "executor '{}': with via, python must be a path that needs no quotes, not '{}'", spec.name, interpreter);
  launch.command =
      text("exec {} -E -S {} {} {} {} {} {} {}", shell_quote(own_interpreter()), adapter_file("python/nodediff_via.py"),
           shell_quote(via), shell_quote(interpreter), shell_quote(launch.command), launch.start_seconds(),
           launch.load_seconds(), launch.run_seconds());
  launch.name = via;
  launch.files = adapter_files();
  launch.relays = true;
  return launch;
}

process::Builds builds_of(const Spec& spec) {
  if (spec.name == "tensorrt") return process::Builds::AtLoad;
  // These providers build again whenever they meet other shapes.
  const std::string provider = spec.name == "ort" ? spec.get("provider") : "";
  const bool is_tensorrt = !std::ranges::search(provider, std::string_view("tensorrt"), {}, [](unsigned char letter) {
                              return std::tolower(letter);
                            }).empty();
  return is_tensorrt ? process::Builds::AtLoadAndRun : process::Builds::Never;
}

std::string package_folder(const std::string& interpreter, const std::string& package) {
  // The answer has a descriptor of its own, as an interpreter may print when it starts.
  const std::string code = text(
      "import importlib.util, os; "
      "os.write(3, os.fsencode(importlib.util.find_spec('{}').submodule_search_locations[0]) + b'\\n')",
      package);
  ChildProcess asked({.words = {"/bin/sh", "-c", "exec \"$0\" -c \"$1\"", interpreter, code}});
  return asked.receive({}).value_or("");
}

}  // namespace python
}  // namespace nodediff
