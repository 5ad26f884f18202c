#include "engine/platform/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace nodediff {
namespace {

/// JSON never holds this byte. Followed by 'n' it stands for a newline, and doubled for itself.
constexpr char kEscape = '\x1b';

std::string line_of(std::string_view message) {
  std::string line;
  for (const char byte : message) {
    if (byte == '\n' || byte == kEscape) line += kEscape;
    line += byte == '\n' ? 'n' : byte;
  }
  return line += '\n';
}

std::string message_of(std::string_view line) {
  std::string message;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const bool escaped = line[i] == kEscape && i + 1 < line.size();
    message += escaped && line[++i] == 'n' ? '\n' : line[i];
  }
  return message;
}

}  // namespace

bool Channel::send(std::string_view message) const { return write_all(out(), line_of(message)); }

std::optional<std::string> Channel::receive() {
  std::optional<std::string> message = take();
  while (!message && read_some(in_.number(), received_)) message = take();
  return message;
}

void Channel::queue(std::string_view message) { queued_ += line_of(message); }

bool Channel::transfer(int milliseconds) {
  std::array<pollfd, 2> ends{{{in_.number(), POLLIN}, {queued_.empty() ? -1 : out(), POLLOUT}}};
  poll(ends.data(), ends.size(), milliseconds);
  const ssize_t written = ends[1].revents != 0 ? write(out(), queued_.data(), queued_.size()) : 0;
  if (written > 0) queued_.erase(0, written);
  return (ends[0].revents != 0 && read_some(in_.number(), received_)) || written > 0;
}

std::optional<std::string> Channel::take() {
  const std::size_t end = received_.find('\n', std::exchange(searched_, received_.size()));
  if (end == std::string::npos) return std::nullopt;
  std::string message = message_of({received_.data(), end});
  received_.erase(0, end + 1);
  searched_ = 0;
  return message;
}

void Channel::close() {
  shutdown(in_.number(), SHUT_WR);
  out_ = Descriptor();
}

}  // namespace nodediff
