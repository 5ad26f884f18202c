#include "driver/diff.h"

#include "cli/options.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

class Diff final : public Command {
 public:
  void declare(Options& options) override {
    options.positional("A", request_.expected, "The expected tensors: a file or a folder");
    options.positional("B", request_.actual, "The actual tensors");
    add_tolerance_options(options, request_.atol, request_.rtol);
    options.flag("--allow-unchecked", request_.allow_unchecked,
                 "A tensor on one side only does not make the result inconclusive");
    options.option("--json", "FILE", json_, "The result as JSON; '-' is standard output");
  }

  int run() override {
    if (!json_.empty()) require_writable(json_);
    const CheckResult result = run_diff(request_);
    if (!json_.empty()) write_file(json_, json_report(result));
    if (json_ != "-") write_file("-", diff_text(result));
    return exit_status(result.status);
  }

 private:
  DiffRequest request_;
  std::string json_;
};

const Subcommand<Diff> kDiff{{
    .name = "diff",
    .summary = "Compare two tensor files or dump folders",
    .examples = {"diff expected.npy actual.npy", "diff cpu-tensors npu-tensors --rtol 1e-3 --atol 1e-5"},
    .order = 30,
}};

}  // namespace
}  // namespace nodediff::cli
