#include "driver/process_entry.h"

#include "driver/registry.h"
#include "driver/supervisor.h"
#include "engine/support/text.h"
#include "executors/process/process.h"

namespace nodediff {
namespace {

const ExecutorEntries kEntries{{
    .name = "process",
    .summary = "any program that speaks the process protocol: process:cmd=COMMAND",
    .make = [](const Spec& spec) { return make_process(spec, kDefaultTimeout); },
    .needs_keys = true,
}};

}  // namespace

std::unique_ptr<Executor> make_process(const Spec& spec, double timeout) {
  spec.require_keys({"cmd"});
  require(!spec.get("cmd").empty(), "executor 'process' needs a command, as in 'process:cmd=python adapter.py'");
  return process::make_executor(spec.get("cmd"), timeout);
}

}  // namespace nodediff
