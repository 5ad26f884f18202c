#include "driver/diff/diff.h"

#include "cli/command.h"
#include "cli/outputs.h"
#include "driver/options/table.h"
#include "driver/report/formats.h"

namespace nodediff::cli {
namespace {

int diff_command(const Parse& parse) {
  DiffRequest request;
  CheckRequest shared;
  std::string json;
  const Options options =
      Options{{"A", "", request.expected, "The expected tensors: a file or a folder"},
              {"B", "", request.actual, "The actual tensors"},
              {"--allow-unchecked", "", request.allow_unchecked, "A tensor on one side only is not inconclusive"},
              {"--json", "FILE", json, "The result as JSON; '-' is standard output"}} +
      only(options_of(shared), {"--atol", "--rtol"});
  parse(options);
  request.atol = shared.atol;
  request.rtol = shared.rtol;
  require_harmless({.json = json}, options);
  const CheckResult result = run_diff(request);
  write_reports({[&](bool /*colour*/) { return diff_text(result); }, [&] { return json_report(result); }},
                {.json = json});
  return exit_status(result.status);
}

const Subcommand kDiff({
    .name = "diff",
    .summary = "Compare two tensor files or dump folders",
    .examples = {"diff expected.npy actual.npy", "diff cpu-tensors npu-tensors --rtol 1e-3 --atol 1e-5"},
    .order = 30,
    .run = diff_command,
});

}  // namespace
}  // namespace nodediff::cli
