#include "cli/zoo_options.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/options.h"
#include "cli/progress.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff::cli {
namespace {

void on_interrupt(int signal) {
  constexpr std::string_view kAdvice = "\nnodediff: interrupted; run the same command with --resume to go on\n";
  std::ignore = write(STDERR_FILENO, kAdvice.data(), kAdvice.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void add_zoo_options(Options& options, zoo::ZooRequest& request, ReportPaths& paths) {
  options.positional("PATH", request.paths, "Folders to search, models, or suites in TOML");
  options.heading("Running");
  const auto jobs = [&request](const std::string& number) {
    const long long count = parse_integer(number, "--jobs");
    require(count >= 1 && count <= 1024, "--jobs must be from 1 to 1024, not {}", number);
    request.jobs = static_cast<int>(count);
  };
  const auto shard = [&request](const std::string& typed) { request.shard = zoo::Shard::parse(typed); };
  options.option("-j,--jobs", "N", jobs,
                 "Models at once, which share --threads and --memory (default: one per thread)");
  options.option("--shard", "I/N", shard, "Check only the Ith of N parts, from 1; 'nodediff report' merges them");
  options.flag("--resume", request.resume, "Keep the saved results of this run that still hold, and do the rest");
  options.option("--state", "DIR", request.state, "Where results are saved (default ~/.cache/nodediff/results)");
  add_check_options(options, request.check);
  add_input_options(options, request.check.inputs);
  add_limit_options(options, request.check.threads, request.check.memory, request.check.timeout,
                    "How long one model may take (default 3600)");
  add_output_options(options, paths);
  options.option("--repro", "DIR", request.check.repro, "A small model for each finding, in a folder per model");
}

int run_and_report(zoo::ZooRequest& request, const ReportPaths& paths,
                   const std::function<ZooResult(const zoo::ZooProgress&)>& run) {
  require_writable(paths);
  if (!request.check.repro.empty()) require_writable(request.check.repro, true);
  request.check.measure_drift = !paths.html.empty();
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, on_interrupt) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  ProgressBar bar;
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const ZooResult zoo = run([&](const CheckResult& result, bool resumed, std::size_t done, std::size_t total) {
    if (!terminal || (result.status != Status::Pass && !resumed)) {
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

}  // namespace nodediff::cli
