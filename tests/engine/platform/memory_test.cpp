#include "engine/platform/memory.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "engine/platform/files.h"

namespace nodediff {
namespace {

TEST(GrantedMemory, IsTheLeastOfAControlGroupAndThoseAboveIt) {
  const std::string root = testing::TempDir() + "nodediff-granted-memory";
  write_file(root + "/proc/self/cgroup", "0::/jobs/7\n");
  write_file(root + "/sys/fs/cgroup/jobs/7/memory.max", "max\n");
  write_file(root + "/sys/fs/cgroup/jobs/memory.max", "5000000\n");
  EXPECT_EQ(granted_memory(root), 5000000);

  write_file(root + "/proc/self/cgroup", "5:cpu:/other\n4:memory:/container/9\n");
  write_file(root + "/sys/fs/cgroup/memory/memory.limit_in_bytes", "3000000\n");
  EXPECT_EQ(granted_memory(root), 3000000);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace nodediff
