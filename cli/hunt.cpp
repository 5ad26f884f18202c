#include "driver/hunt/hunt.h"

#include <cstdio>

#include "cli/command.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "driver/options/table.h"
#include "engine/platform/interrupt.h"

namespace nodediff::cli {
namespace {

int hunt_command(const Parse& parse) {
  hunt::Request request;
  ReportPaths paths;
  parse(options_of(request) + options_of(paths));
  require_no_report_at(request.baseline, "the baseline", paths);
  require_harmless(paths, options_of(request));
  stop_on_interrupt();

  ProgressBar bar;
  const auto show = [&](const hunt::Result& so_far, std::span<const hunt::Group> fresh, double done) {
    const std::string totals =
        text("{}, {}", counted(so_far.graphs, "graph"), counted(std::ssize(so_far.groups), "group"));
    for (const hunt::Group& group : fresh) {
      if (group.known) continue;
      bar.clear();
      std::fputs(text("[graph {}] {}: {}\n", group.graph, printable(group.label), printable(group.key)).c_str(),
                 stderr);
    }
    bar.update(totals, static_cast<std::int64_t>(100 * done), 100);
  };
  const hunt::Result result = run_hunt(request, show);
  bar.clear();
  write_reports(result, paths);
  return exit_status(result.status);
}

int hunter_command(const Parse& parse) {
  hunt::Request request;
  parse(options_of(request));
  return serve_hunts(request);
}

const Subcommand kHunt({
    .name = "hunt",
    .summary = "Generate graphs, and find an executor's bugs with no model at all",
    .examples = {"hunt -c ort --time 300 --repro bugs --html hunt.html",
                 "hunt -c cuda --graphs 100000 --baseline known.json"},
    .order = 65,
    .run = hunt_command,
});

const Subcommand kHunter({.name = hunt::kWorkerCommand, .run = hunter_command});

}  // namespace
}  // namespace nodediff::cli
