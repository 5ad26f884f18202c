#include "engine/platform/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "engine/platform/system.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr int kChannel = 3;
constexpr std::size_t kLogBytesShown = 600;

/// Each line that it reads names the process group to kill, or none.
constexpr const char* kCleaner =
    "trap '' HUP INT TERM; group=; while read -r line <&3; do group=$line; done; "
    "[ -z \"$group\" ] || kill -s KILL -- \"-$group\" 2>/dev/null; command -p rm -rf -- \"$1\"";
/// A command names its own group to the cleaner, so that at no moment could it outlive this process.
constexpr const char* kTellCleaner = "echo $$ >&3; exec 3>&-; ";

/// It must be read often, as it takes a long gap for time spent suspended.
class Stopwatch {
 public:
  double seconds() {
    constexpr double kLongestGap = 1;
    const auto before = std::exchange(last_, std::chrono::steady_clock::now());
    return seconds_ += std::min(std::chrono::duration<double>(last_ - before).count(), kLongestGap);
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  double seconds_ = 0;
};

std::string words_for(int error) { return std::generic_category().message(error); }

[[noreturn]] void refused(const std::string& what, int error = errno) {
  throw MachineTrouble(text("cannot {}: {}", what, words_for(error)));
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// With both ends open here, opening never waits and writing never raises SIGPIPE.
Descriptor make_pipe(const std::string& path) {
  unlink(path.c_str());
  Descriptor pipe(mkfifo(path.c_str(), 0600) == 0 ? open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1);
  if (pipe.number() < 0) unsupported("cannot make the pipe {}: {}", path, words_for(errno));
  return pipe;
}

void become_child() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  forbid_core_files();
}

}  // namespace

ChildProcess::ChildProcess(Program program) {
  open_socket();
  spawn(std::move(program), other_end_.number());
}

ChildProcess::ChildProcess(const Workspace& workspace, const std::string& command, Program program)
    : workspace_(&workspace), channel_(make_pipe(workspace.replies()), make_pipe(workspace.requests())) {
  program.words = {"/bin/sh", "-c", kTellCleaner + command};
  spawn(std::move(program), workspace.cleaner_->channel_.out());
}

ChildProcess::ChildProcess(const std::function<std::string()>& work) {
  open_socket();
  id_ = fork();
  if (id_ < 0) refused("start a process");
  // Both do this, as either may run first.
  setpgid(id_, 0);
  if (id_ != 0) return;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) static_cast<void>(std::signal(signal, SIG_DFL));
  become_child();
  try {
    _exit(Channel(std::move(other_end_)).send(work()) ? 0 : 1);
  } catch (...) {
    _exit(1);
  }
}

void ChildProcess::finish() {
  channel_.close();
  for (Stopwatch waited; !has_ended() && waited.seconds() < grace_;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  end(Ending::Cause::Stopped);
}

void ChildProcess::open_socket() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refused("make a socket pair");
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  channel_ = Channel(Descriptor(ends[0]));
  other_end_ = Descriptor(ends[1]);
}

void ChildProcess::spawn(Program program, int descriptor_3) {
  grace_ = program.grace;
  std::vector<std::string> environment = program.variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::string_view(*entry).find('=') + 1);
    if (std::ranges::none_of(program.variables, [&](const std::string& added) { return added.starts_with(name); }))
      environment.emplace_back(*entry);
  }
  if (program.logged) {
    log_ = Descriptor(memfd_create("nodediff-log", MFD_CLOEXEC));
    if (log_.number() < 0 || fcntl(log_.number(), F_SETFL, O_APPEND) != 0) refused("start " + program.words[0]);
  }
  // Copies with numbers above those being set, so that setting one cannot close the source of another.
  const Descriptor output(fcntl(program.logged ? log_.number() : STDERR_FILENO, F_DUPFD_CLOEXEC, kChannel + 1));
  const Descriptor channel(fcntl(descriptor_3, F_DUPFD_CLOEXEC, kChannel + 1));
  if (output.number() < 0 || channel.number() < 0) refused("start " + program.words[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&actions, output.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.number(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel.number(), kChannel);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // In a session of its own, a command is never stopped for using the terminal.
  posix_spawnattr_setflags(&attributes, workspace_ != nullptr ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&id_, program.words[0].c_str(), &actions, &attributes,
                                pointers_to(program.words).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) refused("start " + program.words[0], error);
}

std::optional<std::string> ChildProcess::receive(const Limits& limits) {
  using enum Ending::Cause;
  for (Stopwatch waited; id_ != 0;) {
    // What a child wrote before it ended is still read. The looks at one that takes long grow rarer.
    const bool had_ended = has_ended();
    const bool idle = !channel_.transfer(had_ended ? 0 : static_cast<int>(std::clamp(50 * waited.seconds(), 5., 100.)));
    if (std::optional<std::string> message = channel_.take()) return message;
    if (idle && had_ended) {
      end(Died);
    } else if (channel_.received_.size() > limits.message_size) {
      end(MessageTooLong);
    } else if (waited.seconds() > limits.seconds) {
      end(TimedOut);
    } else if (idle && limits.memory != SIZE_MAX && memory_in_use() > limits.memory) {
      end(OutOfMemory);
    } else if (idle && limits.stop && limits.stop()) {
      end(Stopped);
    }
  }
  return std::nullopt;
}

void ChildProcess::end(Ending::Cause cause) {
  if (id_ == 0) return;
  kill(-id_, SIGKILL);
  if (workspace_ != nullptr) workspace_->cleaner_->channel_.send("");
  int status = 0;
  const int id = std::exchange(id_, 0);
  TEMP_FAILURE_RETRY(waitpid(id, &status, 0));
  // A shell reports the signal that ended its command as 128 and the signal's number.
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  ending_ = {cause, text("exited with status {}", WEXITSTATUS(status)), !channel_.received_.empty()};
  if (WIFSIGNALED(status) || (signal > 0 && signal < 32))
    ending_.how = text("was ended by signal {} ({})", signal, strsignal(signal));
}

bool ChildProcess::has_ended() const {
  // It is not reaped here, so that its number cannot pass to another process before its group is killed.
  siginfo_t info{};
  return id_ == 0 || waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::size_t ChildProcess::memory_in_use() const {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t backed = 0;
  std::ifstream(text("/proc/{}/statm", id_)) >> mapped >> resident >> backed;
  return resident > backed ? (resident - backed) * sysconf(_SC_PAGESIZE) : 0;
}

std::string ChildProcess::last_output() const {
  std::string tail(kLogBytesShown, '\0');
  const off_t start = std::max<off_t>(0, lseek(log_.number(), 0, SEEK_END) - std::ssize(tail));
  tail.resize(std::max<ssize_t>(0, pread(log_.number(), tail.data(), tail.size(), start)));
  std::vector<std::string> lines = split(tail, '\n');
  std::erase(lines, "");
  return lines.empty() ? "" : text("; it printed: {}{}", start > 0 ? "..." : "", join(lines, " | "));
}

void ChildProcess::forget_output() const { std::ignore = ftruncate(log_.number(), 0); }

std::optional<Channel> channel_to_parent() {
  struct stat status{};
  if (getpgrp() != getpid() || fstat(kChannel, &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  become_child();
  return Channel(Descriptor(kChannel));
}

void forbid_core_files() {
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

Workspace::Workspace() {
  const std::filesystem::path parent = std::filesystem::absolute(environment_variable("TMPDIR", "/tmp"));
  folder_ = parent / "nodediff-XXXXXX";
  if (mkdtemp(folder_.data()) == nullptr)
    unsupported("cannot make a temporary folder in {}: {}; set TMPDIR", parent.string(), words_for(errno));
  try {
    cleaner_.emplace(
        ChildProcess::Program{.words = {"/bin/sh", "-c", kCleaner, "nodediff-cleaner", folder_}, .grace = INFINITY});
  } catch (const Error&) {
    rmdir(folder_.c_str());
    throw;
  }
}

std::optional<std::string> run_isolated(const std::function<std::string()>& work, unsigned seconds) {
  return ChildProcess(work).receive({.seconds = static_cast<double>(seconds)});
}

}  // namespace nodediff
