#include "driver/supervisor.h"

#include "driver/registry.h"
#include "engine/support/text.h"

namespace nodediff {

void arm_supervisor(char** /*argv*/) {}

std::unique_ptr<Executor> make_candidate(const Spec& spec, std::span<const std::string> faults, double /*timeout*/) {
  require(faults.empty(), "this build cannot inject faults");
  return make_executor(spec);
}

std::string restart_cause() { return {}; }

int serve(std::span<const std::string> /*words*/) { fail("this build cannot isolate candidates"); }

}  // namespace nodediff
