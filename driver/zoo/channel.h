#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/platform/subprocess.h"

namespace nodediff::zoo {

/// The worker's end of the socket to its parent. It stays open when the supervisor starts the worker again.
inline constexpr int kChannel = 3;

/// A worker says Ready, gets a Request and gives a Result, after the Files that it depends on, or else OutOfMemory or
/// other Trouble of the machine. If it says Ready again instead, it has started again after a candidate's crash, and
/// needs the request once more.
struct Message {
  enum class Kind : char { Ready, Request, Result, OutOfMemory, Trouble, Files };
  Kind kind;
  std::string body;
};

/// False if the other end has gone.
bool send_message(int socket, Message::Kind kind, std::string_view body = {});

class Inbox {
 public:
  /// Waits for more bytes. False if the other end has gone.
  bool read_from(int socket) { return read_some(socket, bytes_); }
  /// The next message, once all of it is here.
  std::optional<Message> take();

 private:
  std::string bytes_;
};

}  // namespace nodediff::zoo
