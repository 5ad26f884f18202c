#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver/candidates/stoppable.h"
#include "driver/options/request.h"
#include "engine/trial/ledger.h"
#include "executors/spec.h"
#include "nodediff/executor.h"

namespace nodediff {

/// The label of the outputs that lay beside the inputs.
inline constexpr std::string_view kStoredLabel = "stored";

/// The candidate that nodediff.torch names: the model itself, held to the module that it was exported from.
inline constexpr std::string_view kExportName = "export";

/// A candidate as the user named it, and its ledger over all samples.
struct NamedCandidate {
  Spec spec;
  /// Null for a dump, and for an executor that cannot run here.
  std::shared_ptr<Executor> executor;
  Ledger ledger;
  /// How many samples the ledger covers.
  int samples = 0;

  const CandidateResult& result() const { return ledger.result(); }
  /// It ran elsewhere, and only its tensors are here.
  bool is_dump() const { return spec.name == "dump" || spec.name == kExportName; }
  void add_sample(Ledger sample, int number);
  /// All at once.
  void add_samples(Ledger all, int count);
};

/// Labels the candidates of a request. Throws Error for a malformed spec and for a label that is used twice.
std::vector<NamedCandidate> name_candidates(const CheckRequest& request);

/// Makes their executors. One that cannot run here gets a problem in its result instead.
void start_candidates(std::vector<NamedCandidate>& candidates, const CheckRequest& request, const Stop& stop = {});

}  // namespace nodediff
