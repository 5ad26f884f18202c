#include "engine/platform/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <new>

#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kAlignment = 64;

std::atomic<std::size_t> limit{0};
std::atomic<std::size_t> held{0};
std::atomic<std::uint64_t> shortage_count{0};

class HostStorage final : public Storage {
 public:
  HostStorage(void* data, std::size_t size) : Storage(data, size) { held += size + kTensorOverhead; }
  ~HostStorage() override {
    held -= size() + kTensorOverhead;
    free_aligned(data());
  }
};

std::size_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::size_t least_ulimit() {
  std::size_t least = SIZE_MAX;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit set{};
    if (getrlimit(resource, &set) == 0) least = std::min<std::size_t>(least, set.rlim_cur);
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

void* allocate_aligned(std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  return std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
#else
  if (bytes > SIZE_MAX - 2 * kAlignment) return nullptr;
  auto* block = static_cast<unsigned char*>(std::malloc(bytes + 2 * kAlignment));
  if (block == nullptr) {
    note_shortage(bytes);
    return nullptr;
  }
  const std::size_t skipped = kAlignment - reinterpret_cast<std::uintptr_t>(block) % kAlignment;
  block[skipped - 1] = static_cast<unsigned char>(skipped);
  return block + skipped;
#endif
}

void free_aligned(void* data) {
  auto* block = static_cast<unsigned char*>(data);
#ifndef __SANITIZE_ADDRESS__
  if (block != nullptr) block -= block[-1];
#endif
  std::free(block);
}

std::shared_ptr<const Storage> allocate(std::size_t bytes) {
  require_memory(bytes);
  void* data = allocate_aligned(bytes);
  if (data == nullptr) throw OutOfMemory(text("out of memory: cannot allocate {}", size_text(bytes)));
  return std::make_shared<HostStorage>(data, bytes);
}

void set_memory_limit(std::size_t bytes) { limit = bytes; }

std::size_t memory_limit() {
  static const std::size_t granted = granted_memory();
  const std::size_t chosen = limit;
  return chosen != 0 ? chosen : granted;
}

std::size_t memory_held() { return held; }

void require_memory(std::size_t bytes) {
  const std::size_t most = memory_limit();
  if (bytes <= most && held <= most - bytes) return;
  throw OutOfMemory(
      text("a tensor of {} on top of {} in use exceeds the memory limit of {}; use smaller inputs or raise --memory",
           size_text(bytes), size_text(held), size_text(most)));
}

std::string size_text(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (bytes < 1000) return text("{:.3g} {}", bytes, unit);
    bytes /= 1024;
  }
  return text("{:.3g} TiB", bytes);
}

std::size_t granted_memory(const std::string& root) {
  return std::min({physical_memory(), least_ulimit(), least_of_groups(root)});
}

void note_shortage(std::size_t bytes) {
  if (bytes <= physical_memory()) ++shortage_count;
}

std::uint64_t shortages() { return shortage_count; }

void note_shortages_of_new() {
  if (least_ulimit() == SIZE_MAX) return;
  std::set_new_handler([] {
    ++shortage_count;
    throw std::bad_alloc();
  });
}

}  // namespace nodediff
