#include "engine/platform/subprocess.h"

#include <gtest/gtest.h>

#include "engine/support/errors.h"

namespace nodediff {
namespace {

std::string read_to_end(const Descriptor& descriptor) {
  std::string bytes;
  while (read_some(descriptor.number(), bytes)) continue;
  return bytes;
}

TEST(Subprocess, GetsItsWordsVariablesAndDescriptors) {
  auto [ours, theirs] = socket_pair();
  Subprocess shell({.words = {"/bin/sh", "-c", "echo \"$0 $HOME\" >&3; exit 7", "a word"},
                    .variables = {"HOME=elsewhere"},
                    .descriptors = {-1, -1, -1, theirs.number()}});
  theirs = Descriptor();
  EXPECT_EQ(read_to_end(ours), "a word elsewhere\n");
  EXPECT_EQ(shell.wait(), "exited with status 7");
  EXPECT_TRUE(shell.has_ended());
}

TEST(Subprocess, IsKilledWithWhatItStarted) {
  auto [ours, theirs] = socket_pair();
  Subprocess shell({.words = {"/bin/sh", "-c", "(sleep 60; echo alive) & echo started; wait"},
                    .descriptors = {-1, theirs.number()}});
  theirs = Descriptor();
  std::string started;
  ASSERT_TRUE(read_some(ours.number(), started));
  shell.kill();
  EXPECT_TRUE(shell.wait().starts_with("was ended by signal 9"));
  EXPECT_EQ(read_to_end(ours), "");
}

TEST(Subprocess, AProgramThatIsNotThereIsTheMachinesTrouble) {
  EXPECT_THROW(Subprocess({.words = {"/no/such/program"}}), MachineTrouble);
}

}  // namespace
}  // namespace nodediff
