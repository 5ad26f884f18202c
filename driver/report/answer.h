#pragma once

#include <string>

#include "nodediff/result.h"

namespace nodediff {

/// What every report of a candidate leads with. Each part is printable, and never empty.
struct Answer {
  /// How far off the outputs are.
  std::string outputs;
  /// Whether that is rounding or a fault.
  std::string cause;
  /// What to do.
  std::string next;
};

/// It follows from the result alone, so a stored one has it too.
Answer answer_of(const CheckResult& result, const CandidateResult& candidate);

}  // namespace nodediff
