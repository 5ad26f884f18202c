#include "engine/support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

namespace nodediff {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const bool same =
          std::tolower(static_cast<unsigned char>(letter)) == std::tolower(static_cast<unsigned char>(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

template <class T>
T parse(std::string_view number, std::string_view what, std::string_view expected) {
  std::string_view digits = number;
  if (digits.starts_with('+')) digits.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  require(error == std::errc() && end == digits.data() + digits.size(), "{}: '{}' is not {}", what, number, expected);
  return value;
}

}  // namespace

std::string vtext(fmt::string_view format, fmt::format_args arguments) { return fmt::vformat(format, arguments); }

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (std::size_t i = 0; i < parts.size(); ++i) joined.append(i == 0 ? "" : separator).append(parts[i]);
  return joined;
}

std::vector<std::string> split(std::string_view whole, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : whole) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

std::string counted(long long count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  const std::string* best = nullptr;
  std::size_t least = std::max<std::size_t>(2, typed.size() / 3) + 1;
  for (const std::string& name : known) {
    const bool contains = typed.size() >= 3 && name.find(typed) != std::string::npos;
    const std::size_t distance =
        contains ? std::min<std::size_t>(2, name.size() - typed.size()) : edit_distance(typed, name);
    if (distance < least) {
      least = distance;
      best = &name;
    }
  }
  return best != nullptr ? text("; did you mean '{}'?", *best) : "";
}

std::string shell_quote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=/.,:@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

double parse_real(std::string_view number, std::string_view what) { return parse<double>(number, what, "a number"); }

long long parse_integer(std::string_view number, std::string_view what) {
  return parse<long long>(number, what, "an integer");
}

}  // namespace nodediff
