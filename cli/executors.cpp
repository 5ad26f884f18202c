#include "cli/command.h"
#include "driver/show/show.h"
#include "engine/support/files.h"

namespace nodediff::cli {
namespace {

class Executors final : public Command {
 public:
  void declare(Options& /*options*/) override {}

  int run() override {
    write_file("-", show_executors());
    return 0;
  }
};

const Subcommand<Executors> kExecutors{{
    .name = "executors",
    .summary = "List what can run on this machine, and why the rest cannot",
    .examples = {"executors"},
    .order = 200,
}};

}  // namespace
}  // namespace nodediff::cli
