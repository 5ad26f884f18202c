#pragma once

#include <string_view>

namespace nodediff {

/// Whether the text holds the word, with no letter, digit or underscore right before or behind it.
bool holds_word(std::string_view text, std::string_view word);

}  // namespace nodediff
