// `zoo`, and `gate`, which is a zoo with a baseline.
#include <cstdio>

#include "cli/command.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "driver/options/table.h"
#include "driver/zoo/worker.h"
#include "engine/platform/files.h"
#include "engine/platform/interrupt.h"
#include "engine/platform/system.h"

namespace nodediff::cli {
namespace {

/// Calls `run` with progress on standard error, writes the reports and gives the exit status.
int run_and_report(zoo::ZooRequest& request, const ReportPaths& paths,
                   const std::function<ZooResult(const zoo::ZooProgress&)>& run) {
  require_harmless(paths, options_of(request));
  if (!request.check.repro.empty()) require_writable(request.check.repro, true);
  request.check.measure_drift = !paths.html.empty();
  advise_on_interrupt("\nnodediff: interrupted; run the same command with --resume to go on\n");
  ProgressBar bar;
  const ZooResult zoo = run([&](const CheckResult& result, bool resumed, std::size_t done, std::size_t total) {
    if (!is_terminal(stderr) || (result.status != Status::Pass && !resumed)) {
      bar.clear();
      const std::string line = text("[{}/{}] {:<12} {}{}\n", done, total, name_of(result.status),
                                    printable(result.model), resumed ? " (resumed)" : "");
      std::fputs(line.c_str(), stderr);
    }
    bar.update("models", done, total);
  });
  bar.clear();
  write_reports(zoo, paths);
  return exit_status(zoo.status);
}

int zoo_command(const Parse& parse) {
  zoo::ZooRequest request;
  ReportPaths paths;
  request.given = parse(options_of(request) + options_of(paths));
  return run_and_report(request, paths, [&](const zoo::ZooProgress& progress) {
    return zoo::run_zoo(request, zoo::collect(request), progress);
  });
}

int gate_command(const Parse& parse) {
  zoo::GateRequest request;
  ReportPaths paths;
  request.zoo.given = parse(options_of(request) + options_of(paths));
  require_no_report_at(request.baseline, "the baseline", paths);
  return run_and_report(request.zoo, paths,
                        [&](const zoo::ZooProgress& progress) { return zoo::run_gate(request, progress); });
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

const Subcommand kGate({
    .name = "gate",
    .summary = "Check models as zoo does, and fail only on what got worse than a baseline",
    .examples = {"gate models/ --baseline baseline.json --update",
                 "gate models/ --baseline baseline.json --junit gate.xml"},
    .order = 60,
    .run = gate_command,
});

const Subcommand kWorker({.name = zoo::kWorkerCommand, .run = worker_command});

}  // namespace
}  // namespace nodediff::cli
