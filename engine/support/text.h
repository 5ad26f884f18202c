#pragma once

#include <fmt/base.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nodediff/error.h"

namespace nodediff {

std::string vtext(fmt::string_view format, fmt::format_args arguments);

/// fmt::format without the compile time of its header.
template <class... T>
std::string text(fmt::format_string<T...> format, T&&... arguments) {
  return vtext(format.str, fmt::make_format_args(arguments...));
}

template <class... T>
[[noreturn]] void fail(fmt::format_string<T...> format, T&&... arguments) {
  throw Error(vtext(format.str, fmt::make_format_args(arguments...)));
}

template <class... T>
[[noreturn]] void unsupported(fmt::format_string<T...> format, T&&... arguments) {
  throw Unsupported(vtext(format.str, fmt::make_format_args(arguments...)));
}

/// Throws Error unless the condition holds. The arguments are evaluated either way.
template <class... T>
void require(bool condition, fmt::format_string<T...> format, T&&... arguments) {
  if (!condition) throw Error(vtext(format.str, fmt::make_format_args(arguments...)));
}

std::string join(std::span<const std::string> parts, std::string_view separator);
std::vector<std::string> split(std::string_view whole, char separator);
/// "1 node", "2 nodes"
std::string counted(long long count, std::string_view noun);
/// "; did you mean 'x'?" for the nearest of `known`, or nothing where none is near.
std::string suggestion(std::string_view typed, std::span<const std::string> known);
/// The word as a POSIX shell must be given it.
std::string shell_quote(std::string_view word);
/// These throw Error, naming `what`, unless the whole text is a number.
double parse_real(std::string_view number, std::string_view what);
long long parse_integer(std::string_view number, std::string_view what);

}  // namespace nodediff
