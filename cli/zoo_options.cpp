#include "cli/zoo_options.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/outputs.h"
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

int run_and_report(zoo::ZooRequest& request, const ReportPaths& paths,
                   const std::function<ZooResult(const zoo::ZooProgress&)>& run) {
  require_harmless(paths, options_of(request));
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
