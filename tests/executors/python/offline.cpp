// Preloaded into a program, this keeps it from making any internet socket or looking up any name, and notes each
// attempt in the file that NODEDIFF_ATTEMPTS names.

#include <netdb.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace {

void note(const char* attempt) {
  if (std::FILE* file = std::fopen(std::getenv("NODEDIFF_ATTEMPTS"), "a")) {
    std::fprintf(file, "%s\n", attempt);
    std::fclose(file);
  }
}

}  // namespace

int socket(int domain, int type, int protocol) noexcept {
  if (domain != AF_INET && domain != AF_INET6) return static_cast<int>(syscall(SYS_socket, domain, type, protocol));
  note("socket");
  errno = EACCES;
  return -1;
}

int getaddrinfo(const char* name, const char* /*service*/, const addrinfo* /*hints*/, addrinfo** /*found*/) {
  note(name != nullptr ? name : "getaddrinfo");
  return EAI_FAIL;
}
