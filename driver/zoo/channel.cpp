#include "driver/zoo/channel.h"

#include <cstring>

namespace nodediff::zoo {
namespace {

/// The kind, then the size of the body.
constexpr std::size_t kHeaderSize = 1 + sizeof(std::size_t);

}  // namespace

bool send_message(int socket, Message::Kind kind, std::string_view body) {
  const std::size_t size = body.size();
  std::string bytes(1, static_cast<char>(kind));
  return send_all(socket, bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(body));
}

std::optional<Message> Inbox::take() {
  if (bytes_.size() < kHeaderSize) return std::nullopt;
  std::size_t size = 0;
  std::memcpy(&size, &bytes_[1], sizeof size);
  if (bytes_.size() - kHeaderSize < size) return std::nullopt;
  Message message{static_cast<Message::Kind>(bytes_[0]), bytes_.substr(kHeaderSize, size)};
  bytes_.erase(0, kHeaderSize + size);
  return message;
}

}  // namespace nodediff::zoo
