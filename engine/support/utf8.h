#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace nodediff {

/// One character, or one byte that starts none.
struct Character {
  std::string_view bytes;
  unsigned code;
  bool valid;
};

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

/// Removes the first character from text that is not empty.
inline Character take_character(std::string_view& rest) {
  const unsigned lead = static_cast<unsigned char>(rest[0]);
  Character character{rest.substr(0, 1), lead, lead < 0x80};
  if (lead >= 0xc0 && lead < 0xf8) {
    const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    const std::string_view bytes = rest.substr(0, length);
    unsigned code = lead & (0x7fU >> length);
    for (const char byte : bytes.substr(1)) code = code << 6U | (static_cast<unsigned char>(byte) & 0x3fU);
    constexpr std::array kLeast{0U, 0U, 0x80U, 0x800U, 0x10000U};
    if (bytes.size() == length && std::ranges::all_of(bytes.substr(1), is_continuation) && code >= kLeast[length] &&
        code <= 0x10ffff && (code < 0xd800 || code > 0xdfff)) {
      character = {bytes, code, true};
    }
  }
  rest.remove_prefix(character.bytes.size());
  return character;
}

/// It moves the cursor, breaks the line, reorders what follows, or is forbidden in XML.
inline bool is_control(unsigned code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

}  // namespace nodediff
