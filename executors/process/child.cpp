#include "executors/process/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "engine/support/text.h"
#include "executors/process/protocol.h"

namespace nodediff::process {
namespace {

constexpr int kPollMilliseconds = 5;
constexpr int kPollsOfGrace = 400;
constexpr std::size_t kLongestLine = std::size_t{256} << 20U;

/// Each line names the process group to kill at the end of input, or none.
constexpr const char* kKeeper =
    "trap '' HUP INT TERM; group=; while read -r line; do group=$line; done; "
    "[ -z \"$group\" ] || kill -s KILL -- \"-$group\" 2>/dev/null; command -p rm -rf -- \"$1\"";

/// The command names its own group to the keeper, so that at no moment does it run unguarded.
constexpr const char* kEnlist = "echo $$ >&3; exec 3>&-; ";

std::string cause() { return std::generic_category().message(errno); }

/// With both ends open here, opening never waits and writing never raises SIGPIPE.
Descriptor make_pipe(const std::string& path) {
  unlink(path.c_str());
  Descriptor pipe(mkfifo(path.c_str(), 0600) == 0 ? open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1);
  if (pipe.number() < 0) unsupported("cannot make the pipe {}: {}", path, cause());
  return pipe;
}

}  // namespace

Workspace::Workspace() {
  const char* chosen = std::getenv("TMPDIR");
  const std::filesystem::path parent = std::filesystem::absolute(chosen != nullptr && *chosen != 0 ? chosen : "/tmp");
  auto [ours, theirs] = socket_pair();
  lifeline_ = std::move(ours);
  folder_ = (parent / "nodediff-XXXXXX").string();
  if (mkdtemp(folder_.data()) == nullptr)
    unsupported("cannot make a temporary folder in {}: {}; set TMPDIR", parent.string(), cause());
  try {
    keeper_.emplace(Subprocess::Setup{.words = {"/bin/sh", "-c", kKeeper, "nodediff-keeper", folder_},
                                      .descriptors = {theirs.number(), STDERR_FILENO},
                                      .own_session = true});
  } catch (const Error&) {
    rmdir(folder_.c_str());
    throw;
  }
}

Workspace::~Workspace() {
  shutdown(lifeline_.number(), SHUT_WR);
  keeper_->wait();
}

Child::Child(const Workspace& workspace, const std::string& command)
    : workspace_(workspace),
      requests_(make_pipe(workspace.folder() + "/requests")),
      replies_(make_pipe(workspace.folder() + "/replies")),
      process_({.words = {"/bin/sh", "-c", kEnlist + command},
                .variables = {text("{}={}/requests", kRequestsVariable, workspace.folder()),
                              text("{}={}/replies", kRepliesVariable, workspace.folder())},
                .descriptors = {-1, STDERR_FILENO, STDERR_FILENO, workspace.lifeline()},
                .own_session = true}) {}

Child::~Child() {
  requests_ = Descriptor();
  for (int polls = 0; polls < kPollsOfGrace && !has_ended(); ++polls) poll(nullptr, 0, kPollMilliseconds);
  stop();
}

std::string Child::stop() {
  process_.kill();
  send_all(workspace_.lifeline(), "\n");
  return process_.wait();
}

Result<std::string> Child::exchange(std::string_view line, double timeout) {
  std::size_t searched = 0;
  for (Stopwatch waited;;) {
    const bool ended = has_ended();
    const ssize_t written = line.empty() ? 0 : write(requests_.number(), line.data(), line.size());
    if (written > 0) line.remove_prefix(written);
    const bool heard = read_some(replies_.number(), received_);
    if (const std::size_t end = received_.find('\n', searched); end != std::string::npos) {
      std::string reply = received_.substr(0, end);
      received_.erase(0, end + 1);
      return reply;
    }
    searched = received_.size();

    const char* partial = received_.empty() ? "" : ", leaving a reply without its newline";
    if (ended && !heard) return Failure{Failure::Kind::Crash, text("the process {}{}", stop(), partial)};
    if (received_.size() > kLongestLine) {
      stop();
      return Failure{Failure::Kind::Error, "the process sent a reply that does not end"};
    }
    if (waited.seconds() > timeout) {
      stop();
      return Failure{Failure::Kind::Timeout,
                     text("no answer within {:g} s{}; raise --timeout if it is only slow", timeout, partial)};
    }
    std::array<pollfd, 2> pipes{{{replies_.number(), POLLIN}, {line.empty() ? -1 : requests_.number(), POLLOUT}}};
    poll(pipes.data(), pipes.size(), kPollMilliseconds);
  }
}

}  // namespace nodediff::process
