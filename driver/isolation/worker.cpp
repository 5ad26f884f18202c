// A worker sends an empty message when it is ready: at its start, and when a candidate's crash has made it start
// again, after which it needs the request once more. A reply is its kind, body and files, with zero bytes between.
#include "driver/isolation/worker.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "engine/platform/memory.h"
#include "engine/platform/restart.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Kind = Reply::Kind;

constexpr double kStartTimeout = 120;
/// What a worker's libraries may take on top of its memory limit.
constexpr std::size_t kOverhead = std::size_t{512} << 20U;

std::string encode(const Reply& reply) {
  std::string message = text("{}{}{}", static_cast<int>(reply.kind), '\0', reply.body);
  for (const std::string& file : reply.files) message += '\0' + file;
  return message;
}

Reply decode(const std::string& message) {
  const std::vector<std::string> parts = split(message, '\0');
  const int kind = parts[0].size() == 1 ? parts[0][0] - '0' : -1;
  if (parts.size() < 2 || kind < 0 || kind > static_cast<int>(Kind::Trouble))
    return {Kind::Died, "sent a damaged reply"};
  return {static_cast<Kind>(kind), parts[1], {parts.begin() + 2, parts.end()}};
}

Reply reply_of(const ChildProcess::Ending& ending, double timeout, std::size_t memory) {
  using enum ChildProcess::Ending::Cause;
  if (ending.cause == TimedOut)
    return {Kind::TimedOut, text("timed out after {:g} s; raise --timeout if it is only slow", timeout)};
  if (ending.cause == OutOfMemory)
    return {Kind::OutOfMemory, text("needs more than the memory limit of {}; raise --memory", size_text(memory))};
  return {ending.cause == Stopped ? Kind::Stopped : Kind::Died, ending.how};
}

}  // namespace

Reply Worker::ask(const Request& request, double timeout, std::size_t memory, const std::function<bool()>& stop) {
  int sent = 0;
  if (process_) {
    process_->forget_output();
    process_->send(request(false));
    ++sent;
  } else {
    ChildProcess::Program program{.words = arguments_};
    program.words.insert(program.words.begin(), program_file());
    process_.emplace(std::move(program));
    answers_ = 0;
  }
  ChildProcess::Limits limits{.memory = memory > 0 ? memory + kOverhead : SIZE_MAX, .stop = stop};
  std::optional<std::string> message;
  for (;; ++sent) {
    limits.seconds = sent > 0 ? timeout : kStartTimeout;
    message = process_->receive(limits);
    if (!message || !message->empty()) break;
    process_->send(request(true));
  }
  Reply reply = message ? decode(*message) : reply_of(process_->ending(), timeout, memory);
  reply.output = process_->last_output();
  reply.began = sent > 0;
  ++answers_;
  // One that has started again keeps each candidate in a process of its own, which is slow.
  if (reply.kind != Kind::Answer || sent > 1) replace();
  return reply;
}

void Worker::replace_if_above(std::size_t memory) {
  if (process_ && process_->memory_in_use() > std::max(memory, kOverhead / 2)) replace();
}

void run_workers(int count, const std::vector<std::string>& arguments, const std::function<bool(Worker&)>& step) {
  std::atomic<bool> failed = false;
  const auto work = [&failed, &arguments, step] {
    try {
      for (Worker worker(arguments); !failed && step(worker);) continue;
    } catch (...) {
      failed = true;
      throw;
    }
  };
  std::vector<std::future<void>> threads;
  for (int i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, work));
  for (std::future<void>& thread : threads) thread.get();
}

int serve_requests(const std::function<Reply(const std::string&)>& serve) {
  std::optional<Channel> parent = channel_to_parent();
  require(parent && parent->send(""),
          "a worker is started by 'nodediff zoo', 'nodediff gate' and 'nodediff hunt' only");
  while (const std::optional<std::string> request = parent->receive()) parent->send(encode(serve(*request)));
  return 0;
}

Reply reply_from(const std::function<std::string()>& work) try {
  return {Kind::Answer, work()};
} catch (const OutOfMemory& error) {
  return {Kind::OutOfMemory, error.what()};
} catch (const std::bad_alloc&) {
  return {Kind::OutOfMemory, "out of memory"};
} catch (const MachineTrouble& error) {
  return {Kind::Trouble, error.what()};
}

}  // namespace nodediff
