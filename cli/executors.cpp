#include "cli/command.h"
#include "driver/show/show.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

class Executors final : public Command {
 public:
  void declare(Options& options) override {
    options.flag("--operators", operators_, "List the operators that the built-in executors have kernels for");
  }

  int run() override {
    write_file("-", operators_ ? show_operators() : show_executors());
    return 0;
  }

 private:
  bool operators_ = false;
};

const Subcommand<Executors> kExecutors{{
    .name = "executors",
    .summary = "List what can run on this machine, and why the rest cannot",
    .examples = {"executors", "executors --operators"},
    .order = 200,
}};

}  // namespace
}  // namespace nodediff::cli
