#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "executors/process/trouble.h"
#include "nodediff/executor.h"

// The messages of docs/protocol.md. Each is one line of JSON, without its newline. Decoding throws Error, saying what
// is wrong, and ExecutorTrouble for a reply that reports it.

namespace nodediff::process {

inline constexpr int kProtocol = 1;

/// The environment variables that name the two pipes.
inline constexpr const char* kRequestsVariable = "NODEDIFF_REQUESTS";
inline constexpr const char* kRepliesVariable = "NODEDIFF_REPLIES";

/// Only for a relay: it is to end the executor, and start another.
inline constexpr const char* kRestartRequest = R"({"request":"restart"})";

struct NamedType {
  std::string name;
  Type type;
};

struct NamedValue {
  std::string name;
  Value value;
};

struct NamedEvent {
  Event::Kind kind = Event::Kind::Kernel;
  std::string node;
  std::string text;
};

struct Greeting {
  ExecutorTraits traits;
  /// A loaded model may be run on other shapes than it was loaded for.
  bool reshapes = false;
};

struct LoadRequest {
  std::string model;
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  std::int64_t nodes = 0;
  bool deployed = false;
  /// Each node is checked alone.
  bool alone = false;
};

struct RunRequest {
  /// An empty folder for the tensor files of the request and of its reply.
  std::string folder;
  std::vector<NamedValue> inputs;
  std::vector<std::string> outputs;
};

struct RunReply {
  std::vector<NamedValue> outputs;
  std::vector<NamedEvent> events;
};

using Request = std::variant<LoadRequest, RunRequest>;
/// The reply to a LoadRequest that succeeded.
struct Loaded {};

std::string encode(const Greeting& greeting);
std::string encode(const LoadRequest& request);
std::string encode(Loaded reply);
std::string encode(const Failure& reply);
std::string encode(const ExecutorTrouble& reply);
/// These also write the tensors' files.
std::string encode(const RunRequest& request);
std::string encode(const RunReply& reply, const std::string& folder);

Request decode_request(std::string_view line);
Result<Greeting> decode_greeting(std::string_view line);
Result<Loaded> decode_load_reply(std::string_view line);
Result<RunReply> decode_run_reply(std::string_view line, const std::string& folder);

}  // namespace nodediff::process
