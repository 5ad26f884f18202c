#include "executors/process/workspace.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "engine/support/text.h"

namespace nodediff::process {
namespace {

/// Each line names the process group to kill at the end of input, or none.
constexpr const char* kKeeper =
    "trap '' HUP INT TERM; group=; while read -r line; do group=$line; done; "
    "[ -z \"$group\" ] || kill -s KILL -- \"-$group\" 2>/dev/null; command -p rm -rf -- \"$1\"";

std::string cause(int number = errno) { return std::generic_category().message(number); }

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Spawns, because a fork of a process that runs threads may deadlock. `input` is a descriptor, or -1 for none.
pid_t spawn_shell(std::vector<std::string> words, int input, const std::vector<std::string>& variables) {
  std::vector<std::string> environment = variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const std::string& added) { return added.starts_with(name); }))
      environment.emplace_back(text);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input >= 0) {
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // In a session of its own it is never stopped for printing to the terminal.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  words.insert(words.begin(), {"sh", "-c"});
  pid_t child = 0;
  const int error =
      posix_spawn(&child, "/bin/sh", &actions, &attributes, pointers_to(words).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) unsupported("cannot start /bin/sh: {}", cause(error));
  return child;
}

int wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Workspace::Workspace() {
  const char* chosen = std::getenv("TMPDIR");
  const std::filesystem::path parent = std::filesystem::absolute(chosen != nullptr && *chosen != 0 ? chosen : "/tmp");
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    unsupported("cannot make a socket pair: {}", cause());
  lifeline_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);

  folder_ = (parent / "nodediff-XXXXXX").string();
  if (mkdtemp(folder_.data()) == nullptr)
    unsupported("cannot make a temporary folder in {}: {}; set TMPDIR", parent.string(), cause());
  try {
    keeper_ = spawn_shell({kKeeper, "nodediff-keeper", folder_}, far_end.number(), {});
  } catch (const Unsupported&) {
    rmdir(folder_.c_str());
    throw;
  }
}

Workspace::~Workspace() {
  shutdown(lifeline_.number(), SHUT_WR);
  wait_for(keeper_);
}

pid_t Workspace::start(const std::string& command, const std::vector<std::string>& variables) const {
  const pid_t child = spawn_shell({command}, -1, variables);
  tell_keeper(text("{}\n", child));
  return child;
}

int Workspace::stop(pid_t command) const {
  kill(-command, SIGKILL);
  tell_keeper("\n");
  return wait_for(command);
}

void Workspace::tell_keeper(const std::string& line) const {
  send(lifeline_.number(), line.data(), line.size(), MSG_NOSIGNAL);
}

}  // namespace nodediff::process
