#include "driver/isolation/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "driver/isolation/restart.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using zoo::kChannel;
using zoo::Message;

constexpr int kTickMilliseconds = 100;
/// What a worker's libraries may take on top of its memory limit.
constexpr std::size_t kOverhead = std::size_t{512} << 20U;

/// However the parent ends, its end of the socket closes.
void die_with_parent() {
  pollfd channel{kChannel, POLLRDHUP};
  while (poll(&channel, 1, -1) <= 0) continue;
  kill(0, SIGKILL);
}

}  // namespace

void WorkerProcess::start() {
  auto [ours, theirs] = socket_pair();
  socket_ = std::move(ours);
  log_ = Descriptor(memfd_create("nodediff-worker", MFD_CLOEXEC));
  fcntl(log_.number(), F_SETFL, O_APPEND);
  inbox_ = {};
  static_assert(kChannel == 3);
  process_.emplace(Subprocess::Setup{.words = {armed_program(), command_},
                                     .descriptors = {-1, log_.number(), log_.number(), theirs.number()}});
}

std::variant<Message, WorkerProcess::Silence> WorkerProcess::receive(double timeout, std::size_t memory,
                                                                     const Stop& give_up) {
  if (!process_) start();
  for (Stopwatch waited;;) {
    if (std::optional<Message> message = inbox_.take()) return std::move(*message);
    Silence silence{Silence::Cause::TimedOut};
    if (waited.seconds() <= timeout) {
      pollfd channel{socket_.number(), POLLIN};
      const bool has_spoken = poll(&channel, 1, kTickMilliseconds) > 0;
      if (has_spoken ? !inbox_.read_from(channel.fd) : process_->has_ended()) {
        const std::string said = last_line();
        process_->kill();
        silence = {Silence::Cause::Died, process_->wait() + (said.empty() ? "" : ": ") + said};
      } else if (!has_spoken && memory > 0 && process_->memory_in_use() > memory + kOverhead) {
        silence = {Silence::Cause::OutOfMemory};
      } else if (!has_spoken && give_up && give_up()) {
        silence = {Silence::Cause::GivenUp};
      } else {
        continue;
      }
    }
    stop();
    return silence;
  }
}

void WorkerProcess::send(std::string_view request) const {
  zoo::send_message(socket_.number(), Message::Kind::Request, request);
}

std::string WorkerProcess::last_line() const {
  std::array<char, 400> buffer;
  const off_t start = std::max<off_t>(0, lseek(log_.number(), 0, SEEK_END) - std::ssize(buffer));
  std::string_view tail(buffer.data(), std::max<ssize_t>(0, pread(log_.number(), buffer.data(), buffer.size(), start)));
  tail = tail.substr(0, tail.find_last_not_of('\n') + 1);
  return std::string(tail.substr(tail.rfind('\n') + 1));
}

bool WorkerProcess::refresh(std::size_t allowed) const {
  return process_ && process_->memory_in_use() <= std::max(allowed, kOverhead / 2) && ftruncate(log_.number(), 0) == 0;
}

int serve_requests(const std::function<void(const std::string&)>& answer) {
  require(getpgrp() == getpid() && zoo::send_message(kChannel, Message::Kind::Ready),
          "a worker is started by 'nodediff zoo', 'nodediff gate' and 'nodediff hunt' only");
  forbid_core_files();
  std::thread(die_with_parent).detach();
  for (zoo::Inbox inbox; inbox.read_from(kChannel);) {
    const std::optional<Message> request = inbox.take();
    if (!request) continue;
    answer(request->body);
    if (!zoo::send_message(kChannel, Message::Kind::Ready)) break;
  }
  return 0;
}

}  // namespace nodediff
