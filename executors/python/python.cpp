#include "executors/python/python.h"

#include "engine/platform/child_process.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"
#include "executors/process/process.h"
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
      {"python/__main__.py", "from nodediff.runtimes.__main__ import main\nmain()\n"}};
  for (std::string_view rest = python_files; !rest.empty();) {
    const std::string_view file = rest.substr(1, rest.find('\f', 1) - 1);
    files.emplace(file.substr(0, file.find('\n')), file.substr(file.find('\n') + 1));
    rest.remove_prefix(file.size() + 1);
  }
  return files;
}

}  // namespace

std::string interpreter_of(const Spec& spec) {
  return spec.get("python", environment_variable("NODEDIFF_PYTHON", "python3"));
}

std::unique_ptr<Executor> start_adapter(const std::string& interpreter, const std::string& runtime,
                                        const std::map<std::string, std::string>& options, double timeout) {
  std::string command =
      text("exec {} -u \"${{{}%/*}}/python\" {}", shell_quote(interpreter), process::kRequestsVariable, runtime);
  for (const auto& [key, value] : options) command += " " + shell_quote(text("{}={}", key, value));
  return process::make_executor(
      {.command = command, .timeout = timeout, .name = interpreter, .logged = true, .files = adapter_files()});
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
