#include "driver/zoo/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "driver/report/report.h"
#include "driver/zoo/job.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

using Clock = std::chrono::steady_clock;

/// Seconds for one model where no timeout is given.
constexpr double kDefaultModelTimeout = 3600;
constexpr double kStartTimeout = 120;
constexpr int kTickMilliseconds = 100;
/// A longer tick means that this process was suspended, which is not the model's fault.
constexpr double kLongestTick = 1;
/// What a worker's libraries may take on top of its memory limit.
constexpr std::size_t kOverhead = std::size_t{512} << 20U;
/// Bounds what slow leaks can add up to.
constexpr int kMaxChecks = 500;

Answer failure(Answer::End end, std::string message) {
  return {end, {.status = Status::Error, .error = std::move(message)}};
}

/// The same file under a number that none of the worker's own will take.
int moved_up(int descriptor) {
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, kChannel + 1);
  close(descriptor);
  return moved;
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

void Worker::start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start a worker: {}", std::generic_category().message(errno));
  }
  socket_ = ends[0];
  const int theirs = moved_up(ends[1]);
  log_ = moved_up(memfd_create("nodediff-worker", MFD_CLOEXEC));
  fcntl(log_, F_SETFL, O_APPEND);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, log_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, log_, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, theirs, kChannel);
  // A group of its own keeps Ctrl-C from it, and lets it be killed with whatever it started.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  static std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string command = "worker";
  const std::array<char*, 3> words{program.data(), command.data(), nullptr};
  const int error = posix_spawn(&id_, program.c_str(), &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(theirs);
  if (error != 0) {
    id_ = 0;
    stop();
    fail("cannot start a worker: {}: {}", program, std::generic_category().message(error));
  }
}

int Worker::stop() {
  int status = 0;
  if (id_ != 0) {
    kill(-id_, SIGKILL);
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) continue;
  }
  for (int* descriptor : {&socket_, &log_}) {
    if (*descriptor >= 0) close(std::exchange(*descriptor, -1));
  }
  id_ = 0;
  checks_ = 0;
  inbox_ = {};
  return status;
}

bool Worker::has_ended() const {
  // It is not reaped here, so that its number cannot pass to another process before its group is killed.
  siginfo_t info{};
  return waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::size_t Worker::memory_in_use() const {
  std::FILE* file = std::fopen(text("/proc/{}/statm", id_).c_str(), "re");
  if (file == nullptr) return 0;
  std::size_t resident = 0;
  std::size_t backed = 0;
  const bool known = std::fscanf(file, "%*u %zu %zu", &resident, &backed) == 2 && resident > backed;
  std::fclose(file);
  return known ? (resident - backed) * sysconf(_SC_PAGESIZE) : 0;
}

Answer Worker::explain_death() {
  const std::string said = last_line(log_);
  const int status = stop();
  const std::string how = WIFSIGNALED(status)
                              ? text("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
                              : text("exited with status {}", WEXITSTATUS(status));
  return failure(Answer::End::Died, text("its worker {}{}{}", how, said.empty() ? "" : ": ", said));
}

Answer Worker::read_answer(const Message& message, bool restarted) {
  Answer answer = failure(Answer::End::OutOfMemory, message.body);
  if (message.kind == Message::Kind::Result) {
    try {
      answer = {.result = parse_json_report(message.body, "its worker's answer")};
    } catch (const Error& error) {
      answer = failure(Answer::End::Died, error.what());
    }
  }
  if (restarted || answer.end != Answer::End::Finished || may_have_done_damage(answer.result) ||
      ++checks_ >= kMaxChecks || memory_in_use() > kOverhead / 2 || ftruncate(log_, 0) != 0) {
    stop();
  }
  return answer;
}

Answer Worker::attempt(const CheckRequest& request) {
  if (id_ == 0) start();
  const double timeout = request.timeout > 0 ? request.timeout : kDefaultModelTimeout;
  int sent = 0;
  double waited = 0;
  for (Clock::time_point last = Clock::now();;) {
    while (const std::optional<Message> message = inbox_.take()) {
      if (message->kind != Message::Kind::Ready) return read_answer(*message, sent > 1);
      if (sent++ == 0) waited = 0;
      send_message(socket_, Message::Kind::Request, encode(request));
    }
    if (waited > (sent > 0 ? timeout : kStartTimeout)) {
      stop();
      return failure(Answer::End::TimedOut,
                     text("timed out after {:g} s; raise --timeout if it is only slow", timeout));
    }
    pollfd channel{socket_, POLLIN};
    if (poll(&channel, 1, kTickMilliseconds) > 0 ? !inbox_.read_from(socket_) : has_ended()) return explain_death();
    if (request.memory > 0 && memory_in_use() > request.memory + kOverhead) {
      stop();
      return failure(Answer::End::OutOfMemory,
                     text("needs more than the memory limit of {}; raise --memory", size_text(request.memory)));
    }
    const Clock::time_point before = std::exchange(last, Clock::now());
    waited += std::min(std::chrono::duration<double>(last - before).count(), kLongestTick);
  }
}

Answer Worker::check(const CheckRequest& request) {
  Answer answer = attempt(request);
  // An earlier model or a signal from outside may have been the cause.
  return answer.end == Answer::End::Died ? attempt(request) : answer;
}

}  // namespace nodediff::zoo
