#pragma once

#include <string>

#include "driver/isolation/worker_process.h"
#include "driver/options/request.h"
#include "nodediff/result.h"

namespace nodediff::zoo {

struct Answer {
  /// Unless it Finished, the result is an error that says what happened.
  enum class End { Finished, OutOfMemory, TimedOut, Died, Trouble };
  End end = End::Finished;
  CheckResult result;
  /// What the check read, looked for, or wrote as a reproducer.
  std::vector<std::string> files;
};

bool failed_to_start(const CandidateResult& candidate);

/// A spawned copy of this program that checks one model after another, which saves loading the libraries for each. It
/// is replaced after anything that may have damaged it.
class Worker {
 public:
  /// The request's timeout is for the whole check. A request with no model asks for its one candidate's version.
  Answer check(const CheckRequest& request);

 private:
  Answer attempt(const CheckRequest& request);
  Answer read_answer(const Message& message, bool restarted);

  WorkerProcess process_{"worker"};
  int checks_ = 0;
};

/// What such a process runs, as the hidden subcommand `worker`.
int serve_checks();

}  // namespace nodediff::zoo
