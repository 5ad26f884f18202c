#include "cli/command.h"
#include "driver/show/show.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

int executors_command(const Parse& parse) {
  bool operators = false;
  parse({{"--operators", "", operators, "List the operators that the built-in executors have kernels for"}});
  write_file("-", operators ? show_operators() : show_executors());
  return 0;
}

const Subcommand kExecutors({
    .name = "executors",
    .summary = "List what can run on this machine, and why the rest cannot",
    .examples = {"executors", "executors --operators"},
    .order = 200,
    .run = executors_command,
});

}  // namespace
}  // namespace nodediff::cli
