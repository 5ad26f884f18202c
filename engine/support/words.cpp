#include "engine/support/words.h"

#include <cctype>

namespace nodediff {

bool holds_word(std::string_view text, std::string_view word) {
  const auto continues_at = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos && !word.empty(); at = text.find(word, at + 1)) {
    if ((at == 0 || !continues_at(at - 1)) && !continues_at(at + word.size())) return true;
  }
  return false;
}

}  // namespace nodediff
