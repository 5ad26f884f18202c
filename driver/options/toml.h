#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nodediff {

/// A value in a TOML file. Reading it as what it is not throws Error, naming the file, the line and the key.
struct TomlValue {
  /// The whole file. Throws Error if its member `version_key` is above `newest`.
  static TomlValue read(const std::string& path, std::string_view version_key, int newest);

  /// Throws Error, saying that this "must `what`", unless the condition holds.
  void expect(bool condition, std::string_view what) const;
  /// Null if this table has no such member.
  const TomlValue* find(std::string_view name) const;
  /// Sorted by key. With `known`, no other key is allowed.
  const std::vector<TomlValue>& members(const std::vector<std::string>& known = {}) const;
  /// A single value counts as a list of one.
  std::vector<TomlValue> items() const { return kind == Kind::List ? children : std::vector{*this}; }
  std::string string() const;
  /// Text or a number, as it would be typed on the command line.
  std::string word() const;

  enum class Kind { Table, List, Text, Number, Boolean, Date } kind = Kind::Date;
  std::string key;
  /// FILE:LINE
  std::string place;
  /// Of text, a number or a boolean.
  std::string value;
  std::vector<TomlValue> children;
};

}  // namespace nodediff
