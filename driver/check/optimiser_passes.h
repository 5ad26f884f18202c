#pragma once

#include "driver/candidates/stoppable.h"
#include "driver/options/request.h"
#include "engine/trial/ledger.h"
#include "executors/spec.h"

namespace nodediff {

/// For ONNX Runtime: runs the evidence of each finding of several nodes with optimiser passes switched off, and names
/// in the finding those without which it goes away.
void blame_passes(const CheckRequest& request, const Spec& spec, const std::vector<Annotation>& findings,
                  const Stop& stop = {});

}  // namespace nodediff
