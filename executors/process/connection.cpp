#include "executors/process/connection.h"

#include <algorithm>

#include "engine/platform/files.h"
#include "engine/support/text.h"
#include "executors/process/trouble.h"

namespace nodediff::process {
namespace {

constexpr double kSecondsToExit = 2;
constexpr std::size_t kLongestReply = std::size_t{256} << 20U;

}  // namespace

Connection::Connection(Launch launch) : launch_(std::move(launch)) {
  for (const auto& [name, contents] : launch_.files) write_file(workspace_.folder() + "/" + name, contents);
  greeting_ = start();
}

std::string Connection::new_path(std::string_view role) {
  const std::scoped_lock lock(mutex_);
  return text("{}/{}-{}", workspace_.folder(), role, ++paths_);
}

Result<Loaded> Connection::load(const LoadRequest& request, const std::string& key) {
  const std::scoped_lock lock(mutex_);
  try {
    if (child_->has_ended()) start();
  } catch (const Unsupported& error) {
    throw ExecutorTrouble(text("it does not start again: {}", error.what()));
  }
  if (loaded_ == key) return Loaded{};
  loaded_.clear();
  Result<Loaded> reply = ask<Loaded>(encode(request), launch_.load_seconds(), decode_load_reply);
  if (!reply) return settle(reply.failure(), launch_.builds != Builds::Never);
  loaded_ = key;
  return reply;
}

Result<RunReply> Connection::run(const LoadRequest& model, const std::string& key, const RunRequest& request) {
  const std::scoped_lock lock(mutex_);
  if (const Result<Loaded> loaded = load(model, key); !loaded) {
    const Failure& failure = loaded.failure();
    return failure.kind == Failure::Kind::Error ? Failure{Failure::Kind::Unsupported, failure.message} : failure;
  }
  std::string line;
  try {
    line = encode(request);
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Error& error) {
    // A full disk is no fault of the candidate.
    return Failure{Failure::Kind::Unsupported, error.what()};
  }
  Result<RunReply> ran = ask<RunReply>(line, launch_.run_seconds(), [&](std::string_view answer) {
    Result<RunReply> reply = decode_run_reply(answer, request.folder);
    for (const std::string& name : request.outputs)
      require(!reply || std::ranges::count(reply->outputs, name, &NamedValue::name) > 0, "it lacks the output '{}'",
              name);
    return reply;
  });
  if (!ran) return settle(ran.failure(), launch_.builds == Builds::AtLoadAndRun);
  return ran;
}

Failure Connection::settle(const Failure& failure, bool may_build) {
  using enum Failure::Kind;
  const bool is_gone = failure.kind == Crash || failure.kind == Timeout;
  if (is_gone) loaded_.clear();
  if (failure.kind == Timeout && may_build)
    throw ExecutorTrouble(text("its engine was not built within {:g} s; raise --timeout", launch_.load_seconds()));
  const FailureCause cause = cause_of_failure(failure.message);
  if (cause == FailureCause::Machine) throw ExecutorTrouble(failure.message);
  if (is_gone || cause == FailureCause::Model) return failure;
  if (cause == FailureCause::NoKernel) return {Unsupported, failure.message};
  replace_executor();
  return {Crash, failure.message};
}

void Connection::replace_executor() {
  loaded_.clear();
  if (!launch_.relays) return child_->finish();
  ask<Loaded>(kRestartRequest, launch_.timeout, decode_load_reply);
}

Greeting Connection::start() {
  loaded_.clear();
  child_.emplace(workspace_, launch_.command,
                 ChildProcess::Program{.variables = {text("{}={}", kRequestsVariable, workspace_.requests()),
                                                     text("{}={}", kRepliesVariable, workspace_.replies())},
                                       .logged = launch_.logged,
                                       .grace = kSecondsToExit});
  const auto no_executor = [&](const std::string& why) {
    return Failure{Failure::Kind::Unsupported, text("'{}' did not start as an executor: {}",
                                                    launch_.name.empty() ? launch_.command : launch_.name, why)};
  };
  Failure failure;
  try {
    const Result<std::string> line = receive(launch_.start_seconds());
    const Result<Greeting> greeting = line ? decode_greeting(*line) : no_executor(line.failure().message);
    if (greeting) return *greeting;
    failure = greeting.failure();
  } catch (const ExecutorTrouble& trouble) {
    throw Unsupported(trouble.what());
  } catch (const Error& error) {
    failure = no_executor(text("its greeting is malformed: {}", error.what()));
  }
  // It may have more to say as it exits.
  child_->finish();
  failure = with_output(failure);
  if (failure.kind == Failure::Kind::Error) throw Error(failure.message);
  throw Unsupported(failure.message);
}

Result<std::string> Connection::receive(double timeout) {
  using enum ChildProcess::Ending::Cause;
  const double seconds = launch_.relays ? INFINITY : timeout;
  if (auto line = child_->receive({.seconds = seconds, .message_size = kLongestReply})) return std::move(*line);
  const ChildProcess::Ending& ending = child_->ending();
  const char* partial = ending.within_message ? ", leaving a reply without its newline" : "";
  if (ending.cause == MessageTooLong)
    return Failure{Failure::Kind::Error, "the process sent a reply that does not end"};
  if (ending.cause == Died && launch_.relays)
    throw ExecutorTrouble(text("the relay for via= {}{}", ending.how, child_->last_output()));
  if (ending.cause == Died) return Failure{Failure::Kind::Crash, text("the process {}{}", ending.how, partial)};
  return Failure{Failure::Kind::Timeout,
                 text("no answer within {:g} s{}; raise --timeout if it is only slow", timeout, partial)};
}

template <class T, class Decode>
Result<T> Connection::ask(const std::string& line, double seconds, const Decode& decode) {
  child_->forget_output();
  child_->send(line);
  const Result<std::string> answer = receive(seconds);
  if (!answer) return with_output(answer.failure());
  try {
    Result<T> reply = decode(*answer);
    return reply ? std::move(reply) : with_output(reply.failure());
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Error& error) {
    // Its next line may be the rest of this reply.
    child_->finish();
    return Failure{Failure::Kind::Error, text("the process sent a malformed reply: {}", error.what())};
  }
}

}  // namespace nodediff::process
