#include "driver/report/escape.h"

#include <algorithm>
#include <array>

#include "driver/report/report.h"
#include "engine/support/text.h"
#include "engine/support/utf8.h"

namespace nodediff {
namespace {

std::size_t offset_of(std::string_view text, std::size_t characters) {
  std::string_view rest = text;
  for (; characters > 0 && !rest.empty(); --characters) take_character(rest);
  return text.size() - rest.size();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [bytes, code, valid] = take_character(text);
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
    const auto [bytes, code, valid] = take_character(text);
    out += valid ? std::string(bytes) : nodediff::text("\\x{:02x}", code);
  }
  return out;
}

std::string xml_text(std::string_view text) {
  constexpr std::string_view kSpecial = "<>&\"'";
  constexpr std::array kEntities{"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
  std::string out;
  for (const char letter : printable(text)) {
    const std::size_t special = kSpecial.find(letter);
    out += special == std::string_view::npos ? std::string_view(&letter, 1) : kEntities.at(special);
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

std::string shell_text(std::string_view word) {
  if (printable(word) == word) return shell_quote(word);
  std::string out = "$'";
  for (const char letter : word) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = byte >= ' ' && byte <= '~' && letter != '\'' && letter != '\\';
    out += plain ? std::string(1, letter) : text("\\{:03o}", byte);
  }
  return out + "'";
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
