#include "cli/command.h"
#include "driver/isolation/supervisor.h"
#include "driver/options/scoped_limits.h"
#include "driver/options/table.h"

namespace nodediff::cli {
namespace {

int serve_command(const Parse& parse) {
  std::string spec;
  CheckRequest request;
  parse(Options{{"EXECUTOR", "", spec, "The executor that answers the process protocol"}} +
        only(options_of(request), {"--inject", "--threads", "--memory", "--timeout"}));
  const ScopedLimits limits(request.threads, request.memory);
  serve(Spec::parse(spec), request.inject, request.timeout);
  return 0;
}

const Subcommand kServe({.name = "serve",
                         .examples = {"check model.onnx -c 'process:cmd=nodediff serve ort'"},
                         .run = serve_command});

}  // namespace
}  // namespace nodediff::cli
