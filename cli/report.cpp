#include "cli/command.h"
#include "cli/outputs.h"
#include "driver/hunt/result.h"
#include "driver/mix/mix.h"
#include "driver/options/table.h"
#include "driver/report/zoo_result.h"

namespace nodediff::cli {
namespace {

int report_command(const Parse& parse) {
  Words files;
  ReportPaths paths;
  const Options options = Options{{"RESULT", "", files, "What check, mix, zoo, gate or hunt wrote with --json"}} +
                          options_of(paths) + netron_options(paths.netron);
  parse(options);
  require_harmless(paths, options);
  require_no_shard(paths.json, files);
  if (const std::optional<Status> status = mix_precision::report_again(files, paths)) return exit_status(*status);
  if (const std::optional<Status> status = hunt::report_again(files, paths)) return exit_status(*status);
  return exit_status(report_again(files, paths));
}

const Subcommand kReport({
    .name = "report",
    .summary = "Merge saved results and render them again",
    .examples = {"report result.json --html result.html", "report shard-*.json --json all.json"},
    .order = 70,
    .run = report_command,
});

}  // namespace
}  // namespace nodediff::cli
