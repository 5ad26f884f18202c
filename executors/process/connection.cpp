#include "executors/process/connection.h"

#include <algorithm>
#include <filesystem>

#include "engine/platform/files.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff::process {
namespace {

/// Importing a large framework takes longer than a short timeout, which is meant for one window.
constexpr double kLeastStartSeconds = 120;
constexpr std::size_t kLogBytesShown = 600;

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
  const std::string logging = launch_.logged ? text("exec >>{} 2>&1; ", shell_quote(log_file())) : "";
  child_.emplace(workspace_, logging + launch_.command);
  const Result<std::string> line = child_->exchange("", std::max(launch_.timeout, kLeastStartSeconds));
  const auto refuse = [&](const Failure& why) {
    child_.reset();
    unsupported("'{}' did not start as an executor: {}", launch_.name.empty() ? launch_.command : launch_.name,
                with_log(why).message);
  };
  if (!line) refuse(line.failure());
  std::optional<Result<Greeting>> greeting;
  try {
    greeting = decode_greeting(*line);
  } catch (const Error& error) {
    refuse({.message = text("its greeting is malformed: {}", error.what())});
  }
  if (*greeting) return **greeting;
  child_.reset();
  const Failure failure = with_log(greeting->failure());
  if (failure.kind == Failure::Kind::Error) throw Error(failure.message);
  throw Unsupported(failure.message);
}

template <class T, class Decode>
Result<T> Connection::ask(const std::string& line, const Decode& decode) {
  std::error_code no_log;
  if (launch_.logged) std::filesystem::resize_file(log_file(), 0, no_log);
  const Result<std::string> answer = child_->exchange(line, launch_.timeout);
  if (!answer) return with_log(answer.failure());
  try {
    Result<T> reply = decode(*answer);
    return reply ? std::move(reply) : with_log(reply.failure());
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Error& error) {
    // Its next line may be the rest of this reply.
    child_.reset();
    return Failure{Failure::Kind::Error, text("the process sent a malformed reply: {}", error.what())};
  }
}

Failure Connection::with_log(Failure failure) const {
  if (!launch_.logged || !std::filesystem::exists(log_file())) return failure;
  const MappedFile log(log_file());
  const std::size_t size = log.contents().size();
  std::vector<std::string> lines = split(log.contents().substr(size - std::min(size, kLogBytesShown)), '\n');
  std::erase(lines, "");
  if (!lines.empty())
    failure.message += text("; it printed: {}{}", size > kLogBytesShown ? "..." : "", join(lines, " | "));
  return failure;
}

}  // namespace nodediff::process
