#include "driver/check.h"

#include "cli/options.h"
#include "cli/progress.h"

namespace nodediff::cli {
namespace {

class Check final : public Command {
 public:
  void declare(Options& options) override {
    options.positional("MODEL", request_.model, "A .onnx file, or a folder with model.onnx and test_data_set_N");
    add_check_options(options, request_);
    options.heading("Executors");
    options.option("--candidate-model", "FILE", request_.candidate_model,
                   "The candidates run this converted copy of MODEL");
    add_input_options(options, request_.inputs);
    add_output_options(options, reports_);
    options.option("--repro", "DIR", request_.repro, "A small model and its data for each finding");
    add_limit_options(options, request_);
  }

  int run() override {
    require_writable(reports_);
    request_.measure_drift = !reports_.html.empty();
    ProgressBar bar;
    const CheckResult result = run_check(request_, [&bar](std::string_view stage, std::int64_t done,
                                                          std::int64_t total) { bar.update(stage, done, total); });
    bar.clear();
    write_reports(result, reports_);
    return exit_status(result.status);
  }

 private:
  CheckRequest request_;
  ReportPaths reports_;
};

const Subcommand<Check> kCheck{{
    .name = "check",
    .summary = "Find the nodes at which an executor goes wrong on a model",
    .examples = {"check model.onnx",
                 "check model.onnx -c ort:opt=none -c ort:opt=all --inputs batch.npz --html report.html",
                 "check model.onnx -c dump:dir=tensors", "check model.onnx --candidate-model model-f16.onnx"},
    .order = 10,
}};

}  // namespace
}  // namespace nodediff::cli
