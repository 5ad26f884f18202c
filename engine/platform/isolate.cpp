#include "engine/platform/isolate.h"

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstring>

#include "engine/platform/subprocess.h"

namespace nodediff {
namespace {

/// Sends the result and then its size, which shows that it is whole.
[[noreturn]] void work_and_exit(const std::function<std::string()>& work, unsigned seconds, int socket) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM})
    static_cast<void>(std::signal(signal, SIG_DFL));
  forbid_core_files();
  alarm(seconds);
  try {
    std::string result = work();
    const std::uint64_t size = result.size();
    _exit(send_all(socket, result.append(reinterpret_cast<const char*>(&size), sizeof size)) ? 0 : 1);
  } catch (...) {
    _exit(1);
  }
}

}  // namespace

std::optional<std::string> run_isolated(const std::function<std::string()>& work, unsigned seconds) {
  auto [ours, theirs] = socket_pair();
  const pid_t id = fork();
  if (id == 0) work_and_exit(work, seconds, theirs.number());
  Subprocess child(id);
  theirs = Descriptor();
  std::string result;
  while (read_some(ours.number(), result)) continue;
  child.wait();
  std::uint64_t size = 0;
  if (result.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, result.data() + result.size() - sizeof size, sizeof size);
  if (size != result.size() - sizeof size) return std::nullopt;
  result.resize(size);
  return result;
}

}  // namespace nodediff
