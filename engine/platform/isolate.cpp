#include "engine/platform/isolate.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Sends the result and then its size, which shows that it is whole.
[[noreturn]] void work_and_exit(const std::function<std::string()>& work, unsigned seconds, int pipe) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM})
    static_cast<void>(std::signal(signal, SIG_DFL));
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  alarm(seconds);
  try {
    std::string result = work();
    const std::uint64_t size = result.size();
    result.append(reinterpret_cast<const char*>(&size), sizeof size);
    for (std::string_view rest = result; !rest.empty();) {
      const ssize_t written = write(pipe, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) _exit(1);
      if (written > 0) rest.remove_prefix(written);
    }
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

std::optional<std::string> run_isolated(const std::function<std::string()>& work, unsigned seconds) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  const pid_t child = fork();
  if (child == 0) work_and_exit(work, seconds, ends[1]);
  const int cause = errno;
  close(ends[1]);
  std::string result;
  std::array<char, 65536> buffer;
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) != 0;) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) result.append(buffer.data(), count);
  }
  close(ends[0]);
  if (child < 0) fail("cannot start a process: {}", std::strerror(cause));
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  std::uint64_t size = 0;
  if (result.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, result.data() + result.size() - sizeof size, sizeof size);
  if (size != result.size() - sizeof size) return std::nullopt;
  result.resize(size);
  return result;
}

}  // namespace nodediff
