#include "cli/zoo_options.h"
#include "driver/zoo/worker.h"

namespace nodediff::cli {
namespace {

class Zoo final : public Command {
 public:
  void declare(Options& options) override { add_zoo_options(options, request_, paths_); }

  int run() override {
    return run_and_report(request_, paths_, [this](const zoo::ZooProgress& progress) {
      return zoo::run_zoo(request_, zoo::collect(request_.paths, request_.check), progress);
    });
  }

 private:
  zoo::ZooRequest request_;
  ReportPaths paths_;
};

class Worker final : public Command {
 public:
  void declare(Options& /*options*/) override {}
  int run() override { return zoo::serve_checks(); }
};

const Subcommand<Zoo> kZoo({
    .name = "zoo",
    .summary = "Check every model under some folders, or in a suite file",
    .examples = {"zoo models/ --timeout 300 --html zoo.html", "zoo suite.toml --shard 1/4 --json shard-1.json"},
    .order = 50,
});

const Subcommand<Worker> kWorker({.name = "worker"});

}  // namespace
}  // namespace nodediff::cli
