#pragma once

#include "driver/isolation/worker.h"
#include "driver/options/request.h"
#include "nodediff/result.h"

namespace nodediff::zoo {

/// The hidden subcommand that runs `serve_checks`.
inline constexpr const char* kWorkerCommand = "worker";

struct Checked {
  /// Unless it is an Answer, the result is an error that says what happened.
  Reply::Kind kind = Reply::Kind::Answer;
  CheckResult result;
  /// What the check read, looked for, or wrote as a reproducer.
  std::vector<std::string> files;
};

bool failed_to_start(const CandidateResult& candidate);

/// The request's timeout is for the whole check. A request with no model asks for its one candidate's version. The
/// worker is replaced after anything that may have damaged it.
Checked check_in(Worker& worker, const CheckRequest& request);

int serve_checks();

}  // namespace nodediff::zoo
