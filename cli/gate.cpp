#include "driver/gate/gate.h"

#include <filesystem>

#include "cli/zoo_options.h"

namespace nodediff::cli {
namespace {

int gate_command(const Parse& parse) {
  zoo::GateRequest request;
  ReportPaths paths;
  request.zoo.given = parse(options_of(request) + options_of(paths));
  const auto place = [](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  for (const std::string& path : {paths.json, paths.html, paths.junit, paths.markdown}) {
    require(path.empty() || place(path) != place(request.baseline), "{}: a report would overwrite the baseline", path);
  }
  return run_and_report(request.zoo, paths,
                        [&](const zoo::ZooProgress& progress) { return zoo::run_gate(request, progress); });
}

const Subcommand kGate({
    .name = "gate",
    .summary = "Check models as zoo does, and fail only on what got worse than a baseline",
    .examples = {"gate models/ --baseline baseline.json --update",
                 "gate models/ --baseline baseline.json --junit gate.xml"},
    .order = 60,
    .run = gate_command,
});

}  // namespace
}  // namespace nodediff::cli
