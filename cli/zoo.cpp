#include "cli/zoo_options.h"
#include "driver/zoo/worker.h"

namespace nodediff::cli {
namespace {

int zoo_command(const Parse& parse) {
  zoo::ZooRequest request;
  ReportPaths paths;
  request.given = parse(options_of(request) + options_of(paths));
  return run_and_report(request, paths, [&](const zoo::ZooProgress& progress) {
    return zoo::run_zoo(request, zoo::collect(request), progress);
  });
}

int worker_command(const Parse& parse) {
  parse({});
  return zoo::serve_checks();
}

const Subcommand kZoo({
    .name = "zoo",
    .summary = "Check every model under some folders, or in a suite file",
    .examples = {"zoo models/ --timeout 300 --html zoo.html", "zoo suite.toml --shard 1/4 --json shard-1.json"},
    .order = 50,
    .run = zoo_command,
});

const Subcommand kWorker({.name = "worker", .run = worker_command});

}  // namespace
}  // namespace nodediff::cli
