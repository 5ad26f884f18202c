#include "driver/zoo/gate.h"

#include <filesystem>

#include "cli/zoo_options.h"
#include "engine/support/text.h"

namespace nodediff::cli {
namespace {

class Gate final : public Command {
 public:
  void declare(Options& options) override {
    options.required("--baseline", "FILE", request_.baseline, "What to compare with");
    options.flag("--update", request_.update, "Record this run in the baseline");
    options.flag("--prune", request_.prune, "With --update: also drop what this run did not find or could not check");
    add_zoo_options(options, request_.zoo, paths_);
  }

  int run() override {
    const auto place = [](const std::string& path) {
      return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
    };
    for (const std::string& path : {paths_.json, paths_.html, paths_.junit, paths_.markdown}) {
      require(path.empty() || place(path) != place(request_.baseline), "{}: a report would overwrite the baseline",
              path);
    }
    return run_and_report(request_.zoo, paths_,
                          [this](const zoo::ZooProgress& progress) { return zoo::run_gate(request_, progress); });
  }

 private:
  zoo::GateRequest request_;
  ReportPaths paths_;
};

const Subcommand<Gate> kGate({
    .name = "gate",
    .summary = "Check models as zoo does, and fail only on what got worse than a baseline",
    .examples = {"gate models/ --baseline baseline.json --update",
                 "gate models/ --baseline baseline.json --junit gate.xml"},
    .order = 60,
});

}  // namespace
}  // namespace nodediff::cli
