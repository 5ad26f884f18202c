#include "cli/command.h"
#include "cli/outputs.h"
#include "driver/options/scoped_limits.h"
#include "driver/options/table.h"
#include "driver/torch/session.h"

namespace nodediff::cli {
namespace {

int torch_command(const Parse& parse) {
  CheckRequest request;
  ReportPaths reports;
  const Options options = only(options_of(request), {"--seed", "--atol", "--rtol", "--allow", "--allow-unchecked",
                                                     "--reference-device", "--threads", "--memory"}) +
                          options_of(reports);
  parse(options);
  require_harmless(reports, options);
  const ScopedLimits limits(request.threads, request.memory);
  const CheckResult result = torch::run_session(request, stdin, stdout);
  write_reports(result, reports);
  return exit_status(result.status);
}

/// Only `nodediff.torch.check` starts it.
const Subcommand kTorch({.name = "torch", .examples = {"torch --json result.json"}, .run = torch_command});

}  // namespace
}  // namespace nodediff::cli
