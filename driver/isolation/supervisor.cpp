#include "driver/isolation/supervisor.h"

#include <cstdio>
#include <cstdlib>

#include "driver/candidates/gpu_executors.h"
#include "driver/candidates/registry.h"
#include "driver/candidates/wrapper.h"
#include "engine/platform/child_process.h"
#include "engine/platform/interrupt.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/faulty/faulty.h"
#include "executors/process/process.h"
#include "executors/process/server.h"
#include "executors/python/python.h"

namespace nodediff {
namespace {

/// This process is the child that runs one candidate. Set before any thread starts.
bool serving = false;

std::unique_ptr<Executor> make_process(const Spec& spec, double timeout) {
  spec.require_keys({"cmd", "python", "via"});
  const bool is_far = spec.keys.contains("via");
  require(is_far || !spec.keys.contains("python"), "executor 'process' takes python only with via");
  require(!spec.get("cmd").empty(), "executor 'process' needs a command, as in 'process:cmd=python adapter.py'");
  const process::Launch launch{spec.get("cmd"), timeout};
  return process::make_executor(is_far ? python::relayed(launch, spec) : launch);
}

const ExecutorEntries kEntries{{
    .name = "process",
    .summary = "any program that speaks the process protocol: process:cmd=COMMAND",
    .needs_keys = true,
    .start = make_process,
}};

/// A runtime reports a failed allocation as it does any error. This throws OutOfMemory for it instead.
template <class Work>
auto minding_shortage(const Work& work) {
  const std::uint64_t before = shortages();
  try {
    auto result = work();
    if (result || shortages() == before) return result;
  } catch (const std::exception&) {
    if (shortages() == before) throw;
  }
  throw OutOfMemory("the machine ran out of memory while a candidate ran; use smaller inputs, or raise its limits");
}

class SupervisedPlan final : public Plan {
 public:
  SupervisedPlan(std::unique_ptr<Plan> inner, Watchdog* watchdog) : inner_(std::move(inner)), watchdog_(watchdog) {}
  ~SupervisedPlan() override {
    const Watchdog::Call call(watchdog_);
    inner_.reset();
  }

  Result<Outputs> run(std::span<const Value> inputs) override {
    const Watchdog::Call call(watchdog_);
    return minding_shortage([&] { return inner_->run(inputs); });
  }

 private:
  std::unique_ptr<Plan> inner_;
  Watchdog* watchdog_;
};

/// A candidate that is called in this process. Without a watchdog, its crash or hang is another process's concern.
class SupervisedExecutor final : public ExecutorWrapper {
 public:
  SupervisedExecutor(const Spec& spec, std::span<const std::string> faults, double timeout,
                     std::unique_ptr<Watchdog> watchdog = nullptr)
      : watchdog_(std::move(watchdog)) {
    std::vector<faulty::Fault> planted;
    for (const std::string& fault : faults) planted.push_back(faulty::Fault::parse(fault));
    const Watchdog::Call call(watchdog_.get());
    inner_ = faulty::wrap(make_executor(spec, timeout), std::move(planted));
  }
  /// The watchdog sees the candidate's end too.
  ~SupervisedExecutor() override { inner_.reset(); }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    const Watchdog::Call call(watchdog_.get());
    Result<std::unique_ptr<Plan>> plan = minding_shortage([&] { return inner_->prepare(window, inputs, constants); });
    if (!plan) return plan;
    return std::unique_ptr<Plan>(std::make_unique<SupervisedPlan>(std::move(*plan), watchdog_.get()));
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    const Watchdog::Call call(watchdog_.get());
    return inner_->run_together(windows, loads);
  }

 private:
  std::unique_ptr<Watchdog> watchdog_;
};

std::unique_ptr<Executor> make_isolated(const Spec& spec, std::span<const std::string> faults, double timeout) {
  std::string command = text("exec {} serve --threads {} --memory {} --timeout {} {}", shell_quote(program_file()),
                             thread_count(), memory_limit(), timeout, shell_quote(spec.to_string()));
  for (const std::string& fault : faults) command += " --inject=" + shell_quote(fault);
  // The child's last words are all that names a fault.
  return process::make_executor(
      {.command = command, .timeout = timeout, .logged = uses_gpu(spec), .builds = python::builds_of(spec)});
}

}  // namespace

std::unique_ptr<Executor> make_candidate(const Spec& spec, std::span<const std::string> faults, double timeout,
                                         const Stop& stop) {
  if (stop) {
    const std::vector<std::string> planted(faults.begin(), faults.end());
    return stoppable([=] { return make_candidate(spec, planted, timeout); }, stop);
  }
  if (timeout <= 0) timeout = kDefaultTimeout;
  if (program_file().empty() || (runs_apart(spec) && faults.empty()))
    return std::make_unique<SupervisedExecutor>(spec, faults, timeout);
  // A watchdog would take a long build for a hang.
  if (!restart_cause().empty() || python::builds_of(spec) != process::Builds::Never)
    return make_isolated(spec, faults, timeout);
  // After a stop, the report is about to be written.
  const auto is_ending = [] { return was_interrupted() || has_abandoned_calls(); };
  return std::make_unique<SupervisedExecutor>(spec, faults, timeout, std::make_unique<Watchdog>(timeout, is_ending));
}

void leave_faulted_process(const std::string& cause) {
  if (!serving) return restart_after_device_fault();
  std::fprintf(stderr, "%s\n", cause.c_str());
  std::_Exit(EXIT_FAILURE);
}

void serve(const Spec& spec, std::span<const std::string> faults, double timeout) {
  serving = true;
  forbid_core_files();
  // Faults are planted by the names of nodes.
  process::answer_requests(
      [&] { return std::make_unique<SupervisedExecutor>(spec, faults, timeout > 0 ? timeout : kDefaultTimeout); },
      faults.empty() ? process::Names::Any : process::Names::Kept);
}

}  // namespace nodediff
