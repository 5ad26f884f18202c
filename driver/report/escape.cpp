#include "driver/report/escape.h"

#include <algorithm>
#include <array>

#include "driver/report/report.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// One character, or one byte that starts none.
struct Character {
  std::string_view bytes;
  unsigned code;
  bool valid;
};

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

Character take(std::string_view& rest) {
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
bool is_control(unsigned code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

std::size_t offset_of(std::string_view text, std::size_t characters) {
  std::string_view rest = text;
  for (; characters > 0 && !rest.empty(); --characters) take(rest);
  return text.size() - rest.size();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [bytes, code, valid] = take(text);
    if (valid && !is_control(code)) {
      out += bytes;
    } else {
      out += bytes.size() == 1 ? nodediff::text("\\x{:02x}", code) : nodediff::text("\\u{:04x}", code);
    }
  }
  return out;
}

std::string valid_utf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [bytes, code, valid] = take(text);
    out += valid ? std::string(bytes) : nodediff::text("\\x{:02x}", code);
  }
  return out;
}

void append_json_text(std::string& out, std::string_view text) {
  while (!text.empty()) {
    const auto [bytes, code, valid] = take(text);
    if (!valid) {
      out += nodediff::text("\\\\x{:02x}", code);
    } else if (is_control(code)) {
      out += nodediff::text("\\u{:04x}", code);
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += bytes;
    }
  }
}

std::string xml_text(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '<':
        out += "&lt;";
        break;
      case '>':
        out += "&gt;";
        break;
      case '&':
        out += "&amp;";
        break;
      case '"':
        out += "&quot;";
        break;
      case '\'':
        out += "&#39;";
        break;
      default:
        out += letter;
    }
  }
  return out;
}

std::string markdown_text(std::string_view text) {
  std::string out;
  for (const char letter : printable(text)) {
    if (letter == '<' || letter == '>' || letter == '&') {
      out += xml_text({&letter, 1});
      continue;
    }
    if (std::string_view("\\`*_[]|~#$!@").find(letter) != std::string_view::npos) out += '\\';
    // Left whole, these two would start a link.
    if ((letter == '/' && out.ends_with(':')) || (letter == '.' && out.ends_with("www"))) out += "<!---->";
    out += letter;
  }
  return out;
}

std::string brief(std::string_view text, std::size_t limit) {
  std::string line(text.substr(0, text.find_last_not_of("\r\n") + 1));
  std::ranges::replace(line, '\n', ' ');
  line = printable(line);
  const std::size_t width = display_width(line);
  if (width <= limit) return line;
  const std::size_t tail = (limit - 3) / 2;
  return line.substr(0, offset_of(line, limit - 3 - tail)) + "..." + line.substr(offset_of(line, width - tail));
}

std::size_t display_width(std::string_view text) { return text.size() - std::ranges::count_if(text, is_continuation); }

std::string padded(std::string_view text, std::size_t width) {
  return std::string(text).append(width - std::min(width, display_width(text)), ' ');
}

}  // namespace nodediff
