#include "driver/zoo/worker.h"

#include <algorithm>

#include "driver/check/check.h"
#include "driver/isolation/supervisor.h"
#include "driver/options/words.h"
#include "driver/report/report.h"
#include "driver/report/summary.h"
#include "engine/platform/file_log.h"
#include "engine/support/errors.h"

namespace nodediff::zoo {
namespace {

using Kind = Reply::Kind;

/// Seconds for one model where no timeout is given.
constexpr double kDefaultModelTimeout = 3600;
/// Bounds what slow leaks can add up to.
constexpr int kMaxChecks = 500;

/// A wrong kernel may also have written where it should not, and a device that failed may stay failed. A run that
/// was stopped may still be going.
bool may_have_done_damage(const CheckResult& result) {
  return result.status == Status::Diverged || std::ranges::any_of(result.candidates, was_cut_short) ||
         std::ranges::any_of(result.candidates, [](const auto& c) { return !c.problem.empty() && c.runs > 0; });
}

Checked attempt(Worker& worker, const CheckRequest& request) {
  const Reply reply = worker.ask([&](bool /*is_new*/) { return encode(request); },
                                 request.timeout > 0 ? request.timeout : kDefaultModelTimeout, request.memory);
  Checked checked{reply.kind, {.status = Status::Error, .error = reply.body}, reply.files};
  if (reply.kind == Kind::Died) checked.result.error = "its worker " + reply.body + reply.output;
  try {
    if (reply.kind == Kind::Answer) checked.result = parse_json_report(reply.body, "its worker's answer");
  } catch (const Error& error) {
    checked = {Kind::Died, {.status = Status::Error, .error = error.what()}};
  }
  for (CandidateResult& candidate : checked.result.candidates) {
    if (failed_to_start(candidate)) candidate.problem += reply.output;
  }
  if (checked.kind == Kind::Died || may_have_done_damage(checked.result) || worker.answers() >= kMaxChecks)
    worker.replace();
  worker.replace_if_above(0);
  return checked;
}

CheckResult version_of(const std::string& spec) try {
  return {.status = Status::Pass, .candidates = {{.version = make_candidate(Spec::parse(spec))->traits().version}}};
} catch (const Unsupported& error) {
  return {.status = Status::Pass, .candidates = {{.problem = error.what()}}};
}

CheckResult answer(const CheckRequest& request) try {
  return request.model.empty() ? version_of(request.candidates.at(0)) : run_check(request);
} catch (const MachineTrouble&) {
  throw;
} catch (const std::bad_alloc&) {
  throw;
} catch (const Unsupported& error) {
  return {.seed = request.inputs.seed, .status = Status::Inconclusive, .error = error.what()};
} catch (const std::exception& error) {
  return {.seed = request.inputs.seed, .status = Status::Error, .error = error.what()};
}

}  // namespace

bool failed_to_start(const CandidateResult& candidate) {
  return !candidate.problem.empty() && candidate.runs == 0 && !was_cut_short(candidate);
}

Checked check_in(Worker& worker, const CheckRequest& request) {
  Checked checked = attempt(worker, request);
  // An earlier model or a signal from outside may have been the cause.
  return checked.kind == Kind::Died ? attempt(worker, request) : checked;
}

int serve_checks() {
  return serve_requests([](const std::string& request) {
    const FileLog log;
    Reply reply = reply_from([&] { return json_report(answer(decode(request))); });
    std::ranges::copy(log.files(), std::back_inserter(reply.files));
    return reply;
  });
}

}  // namespace nodediff::zoo
