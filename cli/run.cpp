#include "driver/run.h"

#include "cli/options.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

class Run final : public Command {
 public:
  void declare(Options& options) override {
    options.positional("MODEL", request_.model, "A .onnx file, or a folder with model.onnx and test_data_set_0");
    options.option("-e,--executor", "EXECUTOR", request_.executor, "NAME or NAME:KEY=VALUE,... (default cpu)");
    options.option("--save", "DIR", request_.save, "Write DIR/input_N.pb and DIR/output_N.pb");
    options.option("--dump", "DIR", request_.dump, "Write every tensor, for 'diff' or for 'check -c dump:dir=DIR'");
    options.option("--inject", "NODE:KIND[=ARG]", request_.inject, "Plant a fault in the executor; repeatable");
    add_input_options(options, request_.inputs);
    add_limit_options(options, request_.threads, request_.memory, request_.timeout);
  }

  int run() override {
    write_file("-", run_model(request_));
    return 0;
  }

 private:
  RunRequest request_;
};

const Subcommand<Run> kRun{{
    .name = "run",
    .summary = "Run a model on one executor, and save its tensors",
    .examples = {"run model.onnx -e ort --save case/test_data_set_0",
                 "run model.onnx -e ort --inputs x.npy --dump tensors"},
    .order = 20,
}};

}  // namespace
}  // namespace nodediff::cli
