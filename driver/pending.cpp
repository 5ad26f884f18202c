// Weak placeholders that refuse to work, so that the program links until the engine defines these.
#include "driver/reproducer.h"
#include "engine/check/check.h"
#include "engine/check/outside_reference.h"
#include "engine/support/text.h"
#include "executors/faulty/faulty.h"
#define W __attribute__((weak))
namespace nodediff {
W SampleResult check_sample(const Graph&, const Values&, const Oracle&, std::span<Executor* const>,
                            const CheckSettings&) {
  unsupported("this build has no check engine");
}
W CandidateResult check_recording(const Graph&, const Values&, const Oracle&, const Recording&, const CheckSettings&) {
  unsupported("this build has no check engine");
}
W Result<std::optional<Finding>> check_outputs(const Window&, const Values&, const Values&, const Oracle&,
                                               const CheckSettings&) {
  unsupported("this build has no check engine");
}
W std::optional<Tolerance> Tolerances::of(const Node&) const { return all; }
W void merge_sample(CandidateResult&, CandidateResult, int) {}
W Status status_of(const CandidateResult&, bool) { return Status::Inconclusive; }
W Status status_of(std::span<const CandidateResult>) { return Status::Inconclusive; }
W std::unique_ptr<Oracle> outside_reference(Executor&, const Oracle&, const Graph&) { return {}; }
W void write_reproducers(CandidateResult&, const std::string&, const std::string&, const std::vector<std::string>&,
                         const std::function<bool(const std::string&)>&) {}
W faulty::Fault faulty::Fault::parse(std::string_view) { return {}; }
W void faulty::Fault::require_plantable(const Graph&) const {}
}  // namespace nodediff
