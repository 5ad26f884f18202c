#pragma once

#include "driver/candidates/candidates.h"

namespace nodediff {

/// Whether arithmetic that loses precision on purpose is held to a least SQNR although no --min-sqnr is given.
enum class Lossy { No, AsFitted, Yes };

/// Applies the user's acceptances and least SQNR to a candidate, and adds what helps to act on its findings.
void explain_findings(const CheckRequest& request, const Graph& graph, NamedCandidate& candidate, const Stop& stop,
                      Lossy lossy = Lossy::AsFitted);

}  // namespace nodediff
