#include "driver/run/run.h"

#include "cli/command.h"
#include "cli/outputs.h"
#include "driver/options/table.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

int run_command(const Parse& parse) {
  RunRequest request;
  const Options options =
      Options{{"MODEL", "", request.check.model, "A .onnx file, or a folder with model.onnx and test_data_set_0"},
              {"-e,--executor", "EXECUTOR", request.executor, "NAME or NAME:KEY=VALUE,... (default cpu)"},
              {"--save", "DIR", request.save, "Write DIR/input_N.pb and DIR/output_N.pb"},
              {"--dump", "DIR", request.dump, "Write every tensor, for 'diff' or for 'check -c dump:dir=DIR'"},
              {"--inject", "NODE:KIND[=ARG]", request.check.inject, "Plant a fault in the executor; repeatable"}} +
      only(options_of(request.check),
           {"--inputs", "--dim", "--shape", "--range", "--seed", "--threads", "--memory", "--timeout"});
  parse(options);
  for (const std::string& folder : {request.save, request.dump}) require_no_input(folder, only(options, {"--inputs"}));
  write_file("-", run_model(request));
  return 0;
}

const Subcommand kRun({
    .name = "run",
    .summary = "Run a model on one executor, and save its tensors",
    .examples = {"run model.onnx -e ort --save case/test_data_set_0",
                 "run model.onnx -e ort --inputs x.npy --dump tensors"},
    .order = 20,
    .run = run_command,
});

}  // namespace
}  // namespace nodediff::cli
