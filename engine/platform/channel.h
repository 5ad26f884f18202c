#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/platform/streams.h"

namespace nodediff {

/// Messages between a parent and its child, one to a line. A message may hold any bytes, and a line of JSON goes as
/// it is, so that the other end can be any program.
class Channel {
 public:
  /// A socket, or two pipes.
  explicit Channel(Descriptor in = Descriptor(), Descriptor out = Descriptor())
      : in_(std::move(in)), out_(std::move(out)) {}

  /// These two wait, so they are for the child. They give false or nothing once the parent has gone.
  bool send(std::string_view message) const;
  std::optional<std::string> receive();

 private:
  friend class ChildProcess;

  void queue(std::string_view message);
  /// Writes what is queued and reads what has come, as far as that needs no longer wait. False if no byte moved.
  bool transfer(int milliseconds);
  /// The next message, once all of it is here.
  std::optional<std::string> take();
  /// The other end reads the end of its input.
  void close();
  int out() const { return out_.number() >= 0 ? out_.number() : in_.number(); }

  Descriptor in_;
  Descriptor out_;
  std::string queued_;
  std::string received_;
  /// So many of the received bytes hold no newline.
  std::size_t searched_ = 0;
};

}  // namespace nodediff
