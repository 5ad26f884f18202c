#pragma once

#include "engine/trial/sample_ledger.h"

namespace nodediff {

/// What the node pass is for an executor: judges each stretch of a converted copy or a recording.
inline void run_stretch_pass(const Context& context, const Candidate& candidate) {
  const auto count = static_cast<std::int64_t>(candidate.source->plan_stretches(context, *candidate.ledger));
  for (std::int64_t number = 0; number < count; ++number) {
    context.settings.report("tensors", number + 1, count);
    candidate.ledger->enter(candidate.source->run_stretch(context, number));
  }
}

}  // namespace nodediff
