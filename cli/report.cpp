#include "cli/options.h"
#include "driver/report/zoo_result.h"

namespace nodediff::cli {
namespace {

class Report final : public Command {
 public:
  void declare(Options& options) override {
    options.positional("RESULT", files_, "What check, zoo or gate wrote with --json");
    add_output_options(options, paths_);
  }

  int run() override {
    require_writable(paths_);
    return exit_status(report_again(files_, paths_));
  }

 private:
  std::vector<std::string> files_;
  ReportPaths paths_;
};

const Subcommand<Report> kReport({
    .name = "report",
    .summary = "Merge saved results and render them again",
    .examples = {"report result.json --html result.html", "report shard-*.json --json all.json"},
    .order = 70,
});

}  // namespace
}  // namespace nodediff::cli
