#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Names come from models and messages from executors. These keep them plain text in each format.

namespace nodediff {

/// The text as it reads back from JSON: a byte that is not UTF-8 becomes \xNN.
std::string valid_utf8(std::string_view text);

/// Printable, and safe in the text or a quoted attribute of XML and HTML.
std::string xml_text(std::string_view text);

/// Printable, and literal in Markdown, a table's cell included.
std::string markdown_text(std::string_view text);

/// The word as a shell must be given it, in printable characters.
std::string shell_text(std::string_view word);

/// Printable, on one line, and cut in the middle to at most `limit` characters.
std::string brief(std::string_view text, std::size_t limit);

/// The characters in valid UTF-8.
std::size_t display_width(std::string_view text);

/// The text with spaces added up to this width.
std::string padded(std::string_view text, std::size_t width);

}  // namespace nodediff
