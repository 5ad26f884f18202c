#include "cli/command.h"
#include "driver/supervisor.h"
#include "engine/support/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"

namespace nodediff::cli {
namespace {

class Serve final : public Command {
 public:
  void declare(Options& options) override {
    options.positional("EXECUTOR", spec_, "The executor that answers the process protocol");
    options.option("--inject", "NODE:KIND[=ARG]", faults_, "Plant a fault in it");
    options.option("--threads", "N", threads_, "Use at most this many threads");
    options.option("--memory", "BYTES", memory_, "Hold at most this much tensor memory");
    options.option("--timeout", "SECONDS", timeout_, "For an executor that is itself a process");
  }

  int run() override {
    const ThreadLimit limit(static_cast<int>(parse_integer(threads_, "--threads")));
    set_memory_limit(parse_integer(memory_, "--memory"));
    serve(Spec::parse(spec_), faults_, parse_real(timeout_, "--timeout"));
    return 0;
  }

 private:
  std::string spec_;
  std::vector<std::string> faults_;
  std::string threads_ = "0";
  std::string memory_ = "0";
  std::string timeout_ = "0";
};

const Subcommand<Serve> kServe({.name = "serve", .examples = {"check model.onnx -c 'process:cmd=nodediff serve ort'"}});

}  // namespace
}  // namespace nodediff::cli
