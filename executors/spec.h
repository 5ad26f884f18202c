#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nodediff {

/// An executor as the user names it: `name` or `name:key=value,...`. The key `cmd` takes the rest of the text.
/// Any value may hold commas. `dir`, `lib` and `python` are paths, which may start with `~`; with `via` they are the
/// far side's.
struct Spec {
  std::string name;
  std::map<std::string, std::string> keys;

  /// Throws Error for a key without a value, or one given twice.
  static Spec parse(std::string_view text);
  /// Text that parses to the same.
  std::string to_string() const;
  /// The same executor for a process that runs elsewhere, given that its paths are relative to `folder`.
  Spec relative_to(const std::string& folder) const;
  /// The values, and the words of a command, that may name files or folders.
  std::vector<std::string> paths() const;

  std::string get(const std::string& key, std::string_view fallback = "") const;
  /// The key's value, which must be one of `values`. The first is the default.
  std::string choice(const std::string& key, const std::vector<std::string>& values) const;
  /// Throws Error, suggesting the nearest, for a key that is not `label`, not among these and not allowed a dot.
  void require_keys(const std::vector<std::string>& known, bool dotted = false) const;
};

}  // namespace nodediff
