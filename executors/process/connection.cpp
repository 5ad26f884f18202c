#include "executors/process/connection.h"

#include <algorithm>

#include "engine/platform/files.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff::process {
namespace {

/// Importing a large framework takes longer than a short timeout, which is meant for one window.
constexpr double kLeastStartSeconds = 120;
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
  if (!child_ || child_->has_ended()) start();
  if (loaded_ == key) return Loaded{};
  loaded_.clear();
  Result<Loaded> reply = ask<Loaded>(encode(request), decode_load_reply);
  if (reply) loaded_ = key;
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
  return ask<RunReply>(line, [&](std::string_view answer) {
    Result<RunReply> reply = decode_run_reply(answer, request.folder);
    for (const std::string& name : request.outputs)
      require(!reply || std::ranges::count(reply->outputs, name, &NamedValue::name) > 0, "it lacks the output '{}'",
              name);
    return reply;
  });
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
  const Result<std::string> line = receive(std::max(launch_.timeout, kLeastStartSeconds));
  Failure failure;
  try {
    const Result<Greeting> greeting = line ? decode_greeting(*line) : no_executor(line.failure().message);
    if (greeting) return *greeting;
    failure = greeting.failure();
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
  if (auto line = child_->receive({.seconds = timeout, .message_size = kLongestReply})) return std::move(*line);
  const ChildProcess::Ending& ending = child_->ending();
  const char* partial = ending.within_message ? ", leaving a reply without its newline" : "";
  if (ending.cause == MessageTooLong)
    return Failure{Failure::Kind::Error, "the process sent a reply that does not end"};
  if (ending.cause == Died) return Failure{Failure::Kind::Crash, text("the process {}{}", ending.how, partial)};
  return Failure{Failure::Kind::Timeout,
                 text("no answer within {:g} s{}; raise --timeout if it is only slow", timeout, partial)};
}

template <class T, class Decode>
Result<T> Connection::ask(const std::string& line, const Decode& decode) {
  child_->forget_output();
  child_->send(line);
  const Result<std::string> answer = receive(launch_.timeout);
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
