#include "engine/support/shortage.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <new>

#include "engine/support/text.h"

namespace nodediff {
namespace {

std::atomic<std::uint64_t> count{0};

std::size_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::size_t least_ulimit() {
  std::size_t least = SIZE_MAX;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) least = std::min<std::size_t>(least, limit.rlim_cur);
  }
  return least;
}

/// A group is bound by those above it too. A container sees its own group at the top.
std::size_t least_of_groups(const std::string& root) {
  std::size_t least = SIZE_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3 || (!fields[1].empty() && fields[1] != "memory")) continue;
    const char* name = fields[1].empty() ? "memory.max" : "memory.limit_in_bytes";
    std::string folder = text("{}/sys/fs/cgroup/{}", root, fields[1]);
    for (const std::string& part : split(fields[2], '/')) {
      folder += part + "/";
      if (std::size_t bytes = 0; std::ifstream(folder + name) >> bytes && bytes > 0) least = std::min(least, bytes);
    }
  }
  return least;
}

}  // namespace

std::size_t granted_memory(const std::string& root) {
  return std::min({physical_memory(), least_ulimit(), least_of_groups(root)});
}

void note_shortage(std::size_t bytes) {
  if (bytes <= physical_memory()) ++count;
}

std::uint64_t shortages() { return count; }

void note_shortages_of_new() {
  if (least_ulimit() == SIZE_MAX) return;
  std::set_new_handler([] {
    ++count;
    throw std::bad_alloc();
  });
}

}  // namespace nodediff
