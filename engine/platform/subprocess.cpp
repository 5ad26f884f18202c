#include "engine/platform/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

[[noreturn]] void refused(const std::string& what, int error = errno) {
  throw MachineTrouble(text("cannot {}: {}", what, std::generic_category().message(error)));
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) refused("make a socket pair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

bool read_some(int descriptor, std::string& bytes) {
  std::array<char, 65536> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, buffer.data(), buffer.size()));
  if (count > 0) bytes.append(buffer.data(), count);
  return count > 0;
}

void forbid_core_files() {
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

Subprocess::Subprocess(Setup setup) {
  std::vector<std::string> environment = setup.variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::string_view(*entry).find('=') + 1);
    if (std::ranges::none_of(setup.variables, [&](const std::string& added) { return added.starts_with(name); }))
      environment.emplace_back(*entry);
  }
  // Copies with numbers above those being set, so that setting one cannot close the source of another.
  std::vector<Descriptor> sources;
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int source : setup.descriptors) {
    sources.emplace_back(fcntl(source < 0 ? nothing.number() : source, F_DUPFD_CLOEXEC, setup.descriptors.size()));
    if (sources.back().number() < 0) refused("start " + setup.words[0]);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < sources.size(); ++i) posix_spawn_file_actions_adddup2(&actions, sources[i].number(), i);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, setup.own_session ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&id_, setup.words[0].c_str(), &actions, &attributes, pointers_to(setup.words).data(),
                                pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) refused("start " + setup.words[0], error);
}

Subprocess::Subprocess(int forked) : id_(forked) {
  if (forked < 0) refused("start a process");
}

Subprocess::~Subprocess() {
  kill();
  wait();
}

bool Subprocess::has_ended() const {
  // It is not reaped here, so that its number cannot pass to another process before its group is killed.
  siginfo_t info{};
  return id_ == 0 || waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

std::size_t Subprocess::memory_in_use() const {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t backed = 0;
  std::ifstream(text("/proc/{}/statm", id_)) >> mapped >> resident >> backed;
  return resident > backed ? (resident - backed) * sysconf(_SC_PAGESIZE) : 0;
}

void Subprocess::kill() const {
  if (id_ != 0) ::kill(-id_, SIGKILL);
}

std::string Subprocess::wait() {
  int status = 0;
  if (const int id = std::exchange(id_, 0); id != 0) TEMP_FAILURE_RETRY(waitpid(id, &status, 0));
  // A shell reports the signal that ended its command as 128 and the signal's number.
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  if (WIFSIGNALED(status) || (signal > 0 && signal < 32))
    return text("was ended by signal {} ({})", signal, strsignal(signal));
  return text("exited with status {}", WEXITSTATUS(status));
}

double Stopwatch::seconds() {
  constexpr double kLongestGap = 1;
  const auto before = std::exchange(last_, std::chrono::steady_clock::now());
  return seconds_ += std::min(std::chrono::duration<double>(last_ - before).count(), kLongestGap);
}

}  // namespace nodediff
