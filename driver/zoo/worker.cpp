#include "driver/zoo/worker.h"

#include <algorithm>

#include "driver/report/report.h"
#include "driver/report/summary.h"
#include "driver/zoo/job.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

/// Seconds for one model where no timeout is given.
constexpr double kDefaultModelTimeout = 3600;
constexpr double kStartTimeout = 120;
/// Bounds what slow leaks can add up to.
constexpr int kMaxChecks = 500;

Answer failure(Answer::End end, std::string message) {
  return {end, {.status = Status::Error, .error = std::move(message)}};
}

Answer failure(const WorkerProcess::Silence& silence, double timeout, std::size_t memory) {
  using Cause = WorkerProcess::Silence::Cause;
  if (silence.cause == Cause::Died) return failure(Answer::End::Died, "its worker " + silence.how);
  if (silence.cause == Cause::TimedOut)
    return failure(Answer::End::TimedOut, text("timed out after {:g} s; raise --timeout if it is only slow", timeout));
  return failure(Answer::End::OutOfMemory,
                 text("needs more than the memory limit of {}; raise --memory", size_text(memory)));
}

/// A wrong kernel may also have written where it should not, and a device that failed may stay failed. A run that
/// was stopped may still be going.
bool may_have_done_damage(const CheckResult& result) {
  return result.status == Status::Diverged || std::ranges::any_of(result.candidates, was_cut_short) ||
         std::ranges::any_of(result.candidates, [](const auto& c) { return !c.problem.empty() && c.runs > 0; });
}

}  // namespace

bool failed_to_start(const CandidateResult& candidate) {
  return !candidate.problem.empty() && candidate.runs == 0 && !was_cut_short(candidate);
}

Answer Worker::read_answer(const Message& message, bool restarted) {
  Answer answer =
      failure(message.kind == Message::Kind::Trouble ? Answer::End::Trouble : Answer::End::OutOfMemory, message.body);
  if (message.kind == Message::Kind::Result) {
    try {
      answer = {.result = parse_json_report(message.body, "its worker's answer")};
    } catch (const Error& error) {
      answer = failure(Answer::End::Died, error.what());
    }
  }
  // An adapter says why it cannot start on standard error, which a zoo does not show.
  for (CandidateResult& candidate : answer.result.candidates) {
    const std::string said = failed_to_start(candidate) ? process_.last_line() : "";
    if (!said.empty()) candidate.problem += "; the last line printed was: " + said;
  }
  if (restarted || answer.end != Answer::End::Finished || may_have_done_damage(answer.result) ||
      ++checks_ >= kMaxChecks || !process_.refresh()) {
    process_.stop();
    checks_ = 0;
  }
  return answer;
}

Answer Worker::attempt(const CheckRequest& request) {
  const double timeout = request.timeout > 0 ? request.timeout : kDefaultModelTimeout;
  int sent = 0;
  std::vector<std::string> files;
  for (Stopwatch waited;;) {
    const auto heard = process_.receive((sent > 0 ? timeout : kStartTimeout) - waited.seconds(), request.memory);
    const auto* message = std::get_if<Message>(&heard);
    if (message == nullptr) {
      checks_ = 0;
      return failure(std::get<WorkerProcess::Silence>(heard), timeout, request.memory);
    }
    if (message->kind == Message::Kind::Files) {
      files = split(message->body, '\0');
      std::erase(files, "");
    } else if (message->kind == Message::Kind::Ready) {
      if (sent++ == 0) waited = {};
      process_.send(encode(request));
    } else {
      Answer answer = read_answer(*message, sent > 1);
      answer.files = std::move(files);
      return answer;
    }
  }
}

Answer Worker::check(const CheckRequest& request) {
  Answer answer = attempt(request);
  // An earlier model or a signal from outside may have been the cause.
  return answer.end == Answer::End::Died ? attempt(request) : answer;
}

}  // namespace nodediff::zoo
