#include "driver/mix/mix.h"

#include "cli/command.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "driver/options/table.h"

namespace nodediff::cli {
namespace {

int mix_command(const Parse& parse) {
  mix_precision::Request request;
  ReportPaths paths;
  const Options options = options_of(request) + only(options_of(paths), {"--json", "--html"});
  parse(options);
  require_harmless(paths, options);
  require_no_input(request.output, options);
  for (const char* suffix : {"", ".data"}) require_no_report_at(request.output + suffix, "the mixed model", paths);
  ProgressBar bar;
  const mix_precision::Result result = run_mix(request, std::bind_front(&ProgressBar::update, &bar));
  bar.clear();
  write_reports(result, paths);
  return exit_status(result.status);
}

const Subcommand kMix({
    .name = "mix",
    .summary = "Write a float16 or quantised model that works, with the least kept precise",
    .examples = {"mix model.onnx --to f16 --inputs samples -o mixed.onnx",
                 "mix model.onnx --candidate-model int8.onnx --inputs samples --min-sqnr 30 -o repaired.onnx"},
    .order = 15,
    .run = mix_command,
});

}  // namespace
}  // namespace nodediff::cli
