#include "driver/check/check.h"

#include "cli/command.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "driver/options/table.h"
#include "engine/platform/interrupt.h"
#include "engine/platform/restart.h"

namespace nodediff::cli {
namespace {

int check_command(const Parse& parse) {
  CheckRequest request;
  ReportPaths reports;
  const Options options =
      Options{{"MODEL", "", request.model, "A .onnx file, or a folder with model.onnx and test_data_set_N"}} +
      options_of(request) + options_of(reports) + netron_options(reports.netron);
  parse(options);
  require_harmless(reports, options);
  request.measure_drift = !reports.html.empty();
  stop_on_interrupt();
  ProgressBar bar;
  // The check's own clock begins anew when a candidate's crash makes the program start again.
  const auto is_late = [&] {
    return request.time > 0 &&
           std::chrono::steady_clock::now() - launch_time() >= std::chrono::duration<double>(request.time);
  };
  const CheckResult result = run_check(request, std::bind_front(&ProgressBar::update, &bar), is_late);
  bar.clear();
  write_reports(result, reports);
  return exit_status(result.status);
}

const Subcommand kCheck({
    .name = "check",
    .summary = "Find the nodes at which an executor goes wrong on a model",
    .examples = {"check model.onnx",
                 "check model.onnx -c ort:opt=none -c ort:opt=all --inputs batch.npz --html report.html",
                 "check model.onnx -c dump:dir=tensors", "check model.onnx --candidate-model model-f16.onnx"},
    .order = 10,
    .run = check_command,
});

}  // namespace
}  // namespace nodediff::cli
