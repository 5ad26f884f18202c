#include "executors/process/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <system_error>

#include "engine/support/text.h"
#include "executors/process/protocol.h"

namespace nodediff::process {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kPollMilliseconds = 5;
constexpr int kPollsOfGrace = 400;
/// A longer gap between polls means that this process was suspended, which is not the command's fault.
constexpr double kLongestGap = 1;
constexpr std::size_t kLongestLine = std::size_t{256} << 20U;

/// With both ends open here, opening never waits and writing never raises SIGPIPE.
Descriptor make_pipe(const std::string& path) {
  unlink(path.c_str());
  Descriptor pipe(mkfifo(path.c_str(), 0600) == 0 ? open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1);
  if (pipe.number() < 0) unsupported("cannot make the pipe {}: {}", path, std::generic_category().message(errno));
  return pipe;
}

std::string describe_end(int status) {
  // A shell reports the signal that ended its command as 128 and the signal's number.
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  if (signal > 0 && signal < 32) return text("was ended by signal {} ({})", signal, strsignal(signal));
  return text("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

Child::Child(const Workspace& workspace, const std::string& command)
    : workspace_(workspace),
      requests_(make_pipe(workspace.folder() + "/requests")),
      replies_(make_pipe(workspace.folder() + "/replies")),
      id_(workspace.start(command, {text("{}={}/requests", kRequestsVariable, workspace.folder()),
                                    text("{}={}/replies", kRepliesVariable, workspace.folder())})) {}

Child::~Child() {
  requests_ = Descriptor();
  for (int polls = 0; polls < kPollsOfGrace && !has_ended(); ++polls) poll(nullptr, 0, kPollMilliseconds);
  if (id_ != 0) stop();
}

bool Child::has_ended() const {
  // It is not reaped here, so that its number cannot pass to another process before its group is killed.
  siginfo_t info{};
  return id_ == 0 || waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

int Child::stop() { return workspace_.stop(std::exchange(id_, 0)); }

bool Child::receive() {
  std::array<char, 65536> buffer;
  const ssize_t count = read(replies_.number(), buffer.data(), buffer.size());
  if (count > 0) received_.append(buffer.data(), count);
  return count > 0;
}

Result<std::string> Child::exchange(std::string_view line, double timeout) {
  std::size_t searched = 0;
  double waited = 0;
  for (Clock::time_point last = Clock::now();;) {
    const bool ended = has_ended();
    const ssize_t written = line.empty() ? 0 : write(requests_.number(), line.data(), line.size());
    if (written > 0) line.remove_prefix(written);
    const bool heard = receive();
    if (const std::size_t end = received_.find('\n', searched); end != std::string::npos) {
      std::string reply = received_.substr(0, end);
      received_.erase(0, end + 1);
      return reply;
    }
    searched = received_.size();

    const char* partial = received_.empty() ? "" : ", leaving a reply without its newline";
    if (ended && !heard) return Failure{Failure::Kind::Crash, text("the process {}{}", describe_end(stop()), partial)};
    if (received_.size() > kLongestLine) {
      stop();
      return Failure{Failure::Kind::Error, "the process sent a reply that does not end"};
    }
    if (waited > timeout) {
      stop();
      return Failure{Failure::Kind::Timeout,
                     text("no answer within {:g} s{}; raise --timeout if it is only slow", timeout, partial)};
    }
    std::array<pollfd, 2> pipes{{{replies_.number(), POLLIN}, {line.empty() ? -1 : requests_.number(), POLLOUT}}};
    poll(pipes.data(), pipes.size(), kPollMilliseconds);
    const Clock::time_point before = std::exchange(last, Clock::now());
    waited += std::min(std::chrono::duration<double>(last - before).count(), kLongestGap);
  }
}

}  // namespace nodediff::process
