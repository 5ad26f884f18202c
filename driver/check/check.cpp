#include "driver/check/check.h"

#include "driver/check/check_state.h"
#include "driver/options/scoped_limits.h"
#include "engine/platform/files.h"

namespace nodediff {

CheckResult run_check(const CheckRequest& request, const Progress& progress, const Stop& stop) {
  const ScopedLimits limits(request.threads, request.memory);
  if (!request.repro.empty()) require_writable(request.repro, true);
  const auto free_unless_read = [](CheckState* check) {
    if (!has_abandoned_calls()) std::default_delete<CheckState>()(check);
  };
  const std::shared_ptr<CheckState> check(
      std::make_unique<CheckState>(request, name_candidates(request), progress, stop).release(), free_unless_read);
  if (load(*check)) {
    check_samples(*check);
    check_variants(*check);
  }
  return conclude(*check);
}

}  // namespace nodediff
