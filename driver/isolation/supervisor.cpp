#include "driver/isolation/supervisor.h"

#include <cstdio>
#include <cstdlib>

#include "driver/candidates/gpu_executors.h"
#include "driver/candidates/registry.h"
#include "driver/candidates/shortage_guard.h"
#include "driver/isolation/restart.h"
#include "engine/platform/subprocess.h"
#include "engine/support/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/faulty/faulty.h"
#include "executors/process/process.h"
#include "executors/process/server.h"

namespace nodediff {
namespace {

/// This process is the child that runs one candidate. Set before any thread starts.
bool serving = false;

std::unique_ptr<Executor> make_process(const Spec& spec, double timeout) {
  spec.require_keys({"cmd"});
  require(!spec.get("cmd").empty(), "executor 'process' needs a command, as in 'process:cmd=python adapter.py'");
  return process::make_executor({spec.get("cmd"), timeout});
}

const ExecutorEntries kEntries{{
    .name = "process",
    .summary = "any program that speaks the process protocol: process:cmd=COMMAND",
    .needs_keys = true,
    .start = make_process,
}};

std::unique_ptr<Executor> make_here(const Spec& spec, std::span<const std::string> faults, double timeout) {
  std::vector<faulty::Fault> planted;
  for (const std::string& fault : faults) planted.push_back(faulty::Fault::parse(fault));
  auto executor = guard_against_shortage(make_executor(spec, timeout));
  return planted.empty() ? std::move(executor) : faulty::wrap(std::move(executor), std::move(planted));
}

std::unique_ptr<Executor> make_isolated(const Spec& spec, std::span<const std::string> faults, double timeout) {
  std::string command = text("exec {} serve --threads {} --memory {} --timeout {} {}", shell_quote(armed_program()),
                             thread_count(), memory_limit(), timeout, shell_quote(spec.to_string()));
  for (const std::string& fault : faults) command += " --inject=" + shell_quote(fault);
  // The child's last words are all that names a fault.
  return process::make_executor({.command = command, .timeout = timeout, .logged = uses_gpu(spec)});
}

}  // namespace

std::unique_ptr<Executor> make_candidate(const Spec& spec, std::span<const std::string> faults, double timeout,
                                         const Stop& stop) {
  if (stop) {
    const std::vector<std::string> planted(faults.begin(), faults.end());
    return stoppable([=] { return make_candidate(spec, planted, timeout); }, stop);
  }
  if (timeout <= 0) timeout = kDefaultTimeout;
  const auto make = [&] { return make_here(spec, faults, timeout); };
  if (armed_program().empty() || (runs_apart(spec) && faults.empty())) return make();
  return restart_cause().empty() ? restart_on_failure(make, timeout) : make_isolated(spec, faults, timeout);
}

void leave_faulted_process(const std::string& cause) {
  if (!serving) return restart_after_device_fault();
  std::fprintf(stderr, "%s\n", cause.c_str());
  std::_Exit(EXIT_FAILURE);
}

void serve(const Spec& spec, std::span<const std::string> faults, double timeout) {
  serving = true;
  forbid_core_files();
  process::answer_requests([&] { return make_here(spec, faults, timeout > 0 ? timeout : kDefaultTimeout); });
}

}  // namespace nodediff
