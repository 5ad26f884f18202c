#include "driver/zoo/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "driver/report/report.h"
#include "driver/restart.h"
#include "driver/zoo/job.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

/// Seconds for one model where no timeout is given.
constexpr double kDefaultModelTimeout = 3600;
constexpr double kStartTimeout = 120;
constexpr int kTickMilliseconds = 100;
/// What a worker's libraries may take on top of its memory limit.
constexpr std::size_t kOverhead = std::size_t{512} << 20U;
/// Bounds what slow leaks can add up to.
constexpr int kMaxChecks = 500;

Answer failure(Answer::End end, std::string message) {
  return {end, {.status = Status::Error, .error = std::move(message)}};
}

std::string last_line(int log) {
  std::array<char, 400> buffer;
  const off_t start = std::max<off_t>(0, lseek(log, 0, SEEK_END) - std::ssize(buffer));
  std::string_view tail(buffer.data(), std::max<ssize_t>(0, pread(log, buffer.data(), buffer.size(), start)));
  tail = tail.substr(0, tail.find_last_not_of('\n') + 1);
  return std::string(tail.substr(tail.rfind('\n') + 1));
}

/// A wrong kernel may also have written where it should not, and a device that failed may stay failed.
bool may_have_done_damage(const CheckResult& result) {
  return result.status == Status::Diverged ||
         std::ranges::any_of(result.candidates, [](const auto& c) { return !c.problem.empty() && c.runs > 0; });
}

}  // namespace

bool failed_to_start(const CandidateResult& candidate) { return !candidate.problem.empty() && candidate.runs == 0; }

void Worker::start() {
  auto [ours, theirs] = socket_pair();
  socket_ = std::move(ours);
  log_ = Descriptor(memfd_create("nodediff-worker", MFD_CLOEXEC));
  fcntl(log_.number(), F_SETFL, O_APPEND);
  checks_ = 0;
  inbox_ = {};
  static_assert(kChannel == 3);
  process_.emplace(Subprocess::Setup{.words = {armed_program(), "worker"},
                                     .descriptors = {-1, log_.number(), log_.number(), theirs.number()}});
}

Answer Worker::explain_death() {
  const std::string said = last_line(log_.number());
  process_->kill();
  const std::string how = process_->wait();
  process_.reset();
  return failure(Answer::End::Died, text("its worker {}{}{}", how, said.empty() ? "" : ": ", said));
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
    const std::string said = failed_to_start(candidate) ? last_line(log_.number()) : "";
    if (!said.empty()) candidate.problem += "; the last line printed was: " + said;
  }
  if (restarted || answer.end != Answer::End::Finished || may_have_done_damage(answer.result) ||
      ++checks_ >= kMaxChecks || process_->memory_in_use() > kOverhead / 2 || ftruncate(log_.number(), 0) != 0) {
    process_.reset();
  }
  return answer;
}

Answer Worker::attempt(const CheckRequest& request) {
  if (!process_) start();
  const double timeout = request.timeout > 0 ? request.timeout : kDefaultModelTimeout;
  int sent = 0;
  std::vector<std::string> files;
  for (Stopwatch waited;;) {
    while (const std::optional<Message> message = inbox_.take()) {
      if (message->kind == Message::Kind::Files) {
        files = split(message->body, '\0');
        std::erase(files, "");
        continue;
      }
      if (message->kind != Message::Kind::Ready) {
        Answer answer = read_answer(*message, sent > 1);
        answer.files = std::move(files);
        return answer;
      }
      if (sent++ == 0) waited = {};
      send_message(socket_.number(), Message::Kind::Request, encode(request));
    }
    if (waited.seconds() > (sent > 0 ? timeout : kStartTimeout)) {
      process_.reset();
      return failure(Answer::End::TimedOut,
                     text("timed out after {:g} s; raise --timeout if it is only slow", timeout));
    }
    pollfd channel{socket_.number(), POLLIN};
    if (poll(&channel, 1, kTickMilliseconds) > 0 ? !inbox_.read_from(channel.fd) : process_->has_ended())
      return explain_death();
    if (request.memory > 0 && process_->memory_in_use() > request.memory + kOverhead) {
      process_.reset();
      return failure(Answer::End::OutOfMemory,
                     text("needs more than the memory limit of {}; raise --memory", size_text(request.memory)));
    }
  }
}

Answer Worker::check(const CheckRequest& request) {
  Answer answer = attempt(request);
  // An earlier model or a signal from outside may have been the cause.
  return answer.end == Answer::End::Died ? attempt(request) : answer;
}

}  // namespace nodediff::zoo
