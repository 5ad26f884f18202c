#include "engine/platform/child_process.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "engine/support/errors.h"

namespace nodediff {
namespace {

using Cause = ChildProcess::Ending::Cause;

const ChildProcess::Limits kGenerous{.seconds = 120};

ChildProcess shell(const std::string& script) { return ChildProcess({.words = {"/bin/sh", "-c", script}}); }

/// Waits for that, since a signal takes a moment.
bool is_gone(const std::string& process) {
  for (int tries = 0; tries < 3000; ++tries) {
    std::string state = "Z";
    std::string skipped;
    std::ifstream("/proc/" + process + "/stat") >> skipped >> skipped >> state;
    if (state == "Z") return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

TEST(ChildProcess, GetsItsWordsAndVariablesAndIsHeardAfterItsEnd) {
  ChildProcess child({.words = {"/bin/sh", "-c", "echo \"$0 $HOME\" >&3; echo one; echo two >&2; exit 7", "a word"},
                      .variables = {"HOME=elsewhere"}});
  while (!child.has_ended()) std::this_thread::yield();
  EXPECT_EQ(child.receive(kGenerous), "a word elsewhere");
  EXPECT_EQ(child.receive(kGenerous), std::nullopt);
  EXPECT_EQ(child.ending().cause, Cause::Died);
  EXPECT_EQ(child.ending().how, "exited with status 7");
  EXPECT_EQ(child.last_output(), "; it printed: one | two");
  child.forget_output();
  EXPECT_EQ(child.last_output(), "");
}

TEST(ChildProcess, AMessageHoldsAnyBytesAndMoreThanASocketDoes) {
  std::string message = "\x1bn\x1b\x1b\n\x1b";
  for (int i = 0; i < 3'000'000; ++i) message += static_cast<char>(i);
  ChildProcess echo = shell("cat <&3 >&3");
  for (const std::string& sent : {message, std::string(), message + "\x1b"}) {
    echo.send(sent);
    EXPECT_TRUE(echo.receive(kGenerous) == sent);
  }
}

TEST(ChildProcess, OneThatDoesNotReadTimesOutAndIsKilledWithWhatItStarted) {
  ChildProcess child = shell("sleep 600 & echo $! >&3; wait");
  const std::string grandchild = child.receive(kGenerous).value();
  child.send(std::string(3'000'000, 'x'));
  EXPECT_EQ(child.receive({.seconds = 0.05}), std::nullopt);
  EXPECT_EQ(child.ending().cause, Cause::TimedOut);
  EXPECT_TRUE(is_gone(grandchild));
}

TEST(ChildProcess, EachLimitEndsAWait) {
  const auto cause_of = [](const std::string& script, const ChildProcess::Limits& limits) {
    ChildProcess child = shell(script);
    EXPECT_EQ(child.receive(limits), std::nullopt);
    return child.ending().cause;
  };
  EXPECT_EQ(
      cause_of("x=$(head -c 9000000 /dev/zero | tr '\\0' x); sleep 600; :", {.seconds = 120, .memory = 4'000'000}),
      Cause::OutOfMemory);
  EXPECT_EQ(cause_of("cat /dev/zero >&3", {.seconds = 120, .message_size = 1000}), Cause::MessageTooLong);
  EXPECT_EQ(cause_of("sleep 600", {.seconds = 120, .stop = [] { return true; }}), Cause::Stopped);
}

TEST(ChildProcess, ACommandMayFinishOnceItsInputEndsAndItsFolderGoes) {
  std::optional<Workspace> workspace(std::in_place);
  const std::string folder = workspace->folder();
  {
    ChildProcess child(*workspace, "exec <\"$IN\"; echo ready >\"$OUT\"; cat; echo goodbye",
                       {.variables = {"IN=" + workspace->requests(), "OUT=" + workspace->replies()}, .grace = 120});
    EXPECT_EQ(child.receive(kGenerous), "ready");
    child.finish();
    EXPECT_EQ(child.last_output(), "; it printed: goodbye");
  }
  workspace.reset();
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST(ChildProcess, AProgramThatIsNotThereIsTheMachinesTrouble) {
  EXPECT_THROW(ChildProcess({.words = {"/no/such/program"}}), MachineTrouble);
}

TEST(RunIsolated, GivesAResultOrNothing) {
  EXPECT_EQ(run_isolated([] { return std::string("a\n\0b", 4); }, 120), std::string("a\n\0b", 4));
  EXPECT_EQ(run_isolated([] { return std::string(); }, 120), "");
  EXPECT_EQ(run_isolated([]() -> std::string { std::abort(); }, 120), std::nullopt);
  EXPECT_EQ(run_isolated([]() -> std::string { throw Error("no"); }, 120), std::nullopt);
  const auto hang = [] {
    std::this_thread::sleep_for(std::chrono::minutes(10));
    return std::string();
  };
  EXPECT_EQ(run_isolated(hang, 0), std::nullopt);
}

}  // namespace
}  // namespace nodediff
