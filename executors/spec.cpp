#include "executors/spec.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include "engine/support/text.h"

namespace nodediff {
namespace {

bool is_path(std::string_view key) { return key == "dir" || key == "lib" || key == "python"; }

/// A shell leaves a tilde alone in the middle of a word.
std::string with_home(std::string_view path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (path == "~" || path.starts_with("~/")) ? home + std::string(path.substr(1))
                                                                    : std::string(path);
}

/// A path runs up to the next KEY=, or as far beyond as names something that exists.
std::size_t path_length(std::string_view rest) {
  std::size_t length = std::string_view::npos;
  for (std::size_t end = 0; end < rest.size();) {
    end = std::min(rest.find(',', end + 1), rest.size());
    const std::size_t next = rest.find_first_of(",=/", end + 1);
    const bool ends = end + 1 >= rest.size() || (next != std::string_view::npos && rest[next] == '=');
    std::error_code ignored;
    if ((ends && length == std::string_view::npos) || std::filesystem::exists(with_home(rest.substr(0, end)), ignored))
      length = end;
  }
  return rest.starts_with(',') ? 0 : length;
}

/// Any other value runs up to the next KEY= that is not in quotes, or to a comma that ends the text.
std::size_t value_length(std::string_view rest) {
  const auto is_of_key = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter == '-';
  };
  for (std::size_t at = 0; at < rest.size(); ++at) {
    if (rest[at] == '\'' || rest[at] == '"') {
      if (const std::size_t end = rest.find(rest[at], at + 1); end != std::string_view::npos) at = end;
    } else if (rest[at] == ',') {
      const std::string_view next = rest.substr(at + 1);
      const auto* end = std::ranges::find_if_not(next, is_of_key);
      if (next.empty() || (end != next.end() && *end == '=')) return at;
    }
  }
  return rest.size();
}

/// The words of a shell command, near enough to find the files that it names.
std::vector<std::string> words_of(std::string_view command) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (const char letter : command) {
    if (quote != 0 ? letter == quote : letter == '\'' || letter == '"') {
      quote = quote != 0 ? '\0' : letter;
    } else if (quote == 0 && (letter == ' ' || letter == '=')) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  return words;
}

}  // namespace

Spec Spec::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  Spec spec{.name = std::string(text.substr(0, colon))};
  std::string_view rest = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  while (!rest.empty()) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    const std::size_t equals = entry.find('=');
    require(equals != std::string_view::npos && equals > 0, "executor '{}': '{}' is not of the form key=value", text,
            entry);
    const std::string_view key = entry.substr(0, equals);
    rest.remove_prefix(equals + 1);
    const std::string_view value =
        key == "cmd" ? rest : rest.substr(0, is_path(key) ? path_length(rest) : value_length(rest));
    require(!is_path(key) || !value.empty(), "executor '{}': the path of {}= is empty; is a shell variable unset?",
            text, key);
    const bool added = spec.keys.emplace(key, value).second;
    require(added, "executor '{}': key '{}' is given twice", text, key);
    rest.remove_prefix(std::min(rest.size(), value.size() + 1));
  }
  for (auto& [key, value] : spec.keys) {
    if (is_path(key) && !spec.keys.contains("via")) value = with_home(value);
  }
  return spec;
}

std::string Spec::to_string() const {
  std::vector<std::string> entries;
  for (const auto& [key, value] : keys) {
    if (key != "cmd") entries.push_back(text("{}={}", key, value));
  }
  if (keys.contains("cmd")) entries.push_back("cmd=" + keys.at("cmd"));
  return entries.empty() ? name : name + ":" + join(entries, ",");
}

Spec Spec::relative_to(const std::string& folder) const {
  Spec moved = *this;
  if (keys.contains("via")) return moved;
  for (auto& [key, value] : moved.keys) {
    // The system searches for a library or a program that is named without a slash.
    if (key == "dir" || (is_path(key) && value.find('/') != std::string::npos))
      value = std::filesystem::path(folder) / value;
  }
  return moved;
}

std::vector<std::string> Spec::paths() const {
  std::vector<std::string> paths = words_of(get("via", get("cmd")));
  std::ranges::transform(paths, paths.begin(), with_home);
  for (const auto& [key, value] : keys) {
    if (key != "cmd" && key != "label" && !keys.contains("via")) paths.push_back(value);
  }
  std::erase(paths, "");
  return paths;
}

std::string Spec::get(const std::string& key, std::string_view fallback) const {
  const auto found = keys.find(key);
  return found != keys.end() ? found->second : std::string(fallback);
}

std::string Spec::choice(const std::string& key, const std::vector<std::string>& values) const {
  std::string value = get(key, values.front());
  require(std::ranges::count(values, value) > 0, "executor '{}': {} must be one of {}, not '{}'{}", name, key,
          join(values, ", "), value, suggestion(value, values));
  return value;
}

void Spec::require_keys(const std::vector<std::string>& known, bool dotted) const {
  std::vector<std::string> all = known;
  all.emplace_back("label");
  for (const auto& [key, value] : keys) {
    if (std::ranges::count(all, key) > 0 || (dotted && key.find('.') != std::string::npos)) continue;
    fail("executor '{}' has no key '{}' (it takes {}){}", name, key, join(all, ", "), suggestion(key, all));
  }
}

}  // namespace nodediff
