#include "engine/platform/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <map>
#include <mutex>

#include "engine/platform/memory.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// How long a named pipe may be without a writer.
constexpr int kWriterMilliseconds = 2000;

Descriptor drain(const std::string& path, const Descriptor& pipe) {
  Descriptor copy(memfd_create("nodediff-pipe", MFD_CLOEXEC));
  if (copy.number() < 0) fail_with_errno(path, errno);
  pollfd writer{pipe.number(), POLLIN};
  const bool heard = descriptor_named(path) >= 0 || poll(&writer, 1, kWriterMilliseconds) > 0;
  fcntl(pipe.number(), F_SETFL, 0);
  std::size_t size = 0;
  for (std::string part; read_some(pipe.number(), part); part.clear()) {
    size += part.size();
    if (size > memory_limit())
      throw OutOfMemory(text("{}: the pipe holds more than the memory limit of {}", path, size_text(memory_limit())));
    if (!write_all(copy.number(), part)) fail_with_errno(path, errno);
  }
  require(heard || size > 0, "{}: is not a regular file, but a pipe that nothing writes to", path);
  return copy;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

int descriptor_named(const std::string& path) {
  const std::string name = std::filesystem::path(path).lexically_normal();
  if (name == "/dev/stdin") return STDIN_FILENO;
  if (name == "/dev/stdout") return STDOUT_FILENO;
  if (name == "/dev/stderr") return STDERR_FILENO;
  int number = -1;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    const char* end = name.data() + name.size();
    if (name.starts_with(folder) && std::from_chars(name.data() + folder.size(), end, number).ptr != end) return -1;
  }
  return number;
}

bool read_some(int descriptor, std::string& bytes) {
  std::array<char, 65536> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, buffer.data(), buffer.size()));
  if (count > 0) bytes.append(buffer.data(), count);
  return count > 0;
}

bool write_all(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(descriptor, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

Descriptor contents_of_pipe(const std::string& path, const Descriptor& pipe) {
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, Descriptor> copies;
  struct stat status{};
  fstat(pipe.number(), &status);
  const std::scoped_lock lock(mutex);
  Descriptor& copy = copies[{status.st_dev, status.st_ino}];
  if (copy.number() < 0) copy = drain(path, pipe);
  if (const int named = descriptor_named(path); named >= 0) dup2(copy.number(), named);
  return Descriptor(fcntl(copy.number(), F_DUPFD_CLOEXEC, 0));
}

void fail_with_errno(const std::string& what, int code) {
  const std::string message = text("{}: {}", what, std::generic_category().message(code));
  if (code == ENOMEM) throw OutOfMemory(message);
  if (code == ENOSPC || code == EDQUOT || code == EFBIG || code == EMFILE || code == ENFILE)
    throw MachineTrouble(message);
  throw Error(message);
}

}  // namespace nodediff
