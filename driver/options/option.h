#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/support/text.h"

namespace nodediff {

using Words = std::vector<std::string>;

template <class T>
Words as_typed(const T& value) {
  return {text("{}", value)};
}
template <class T>
Words as_typed(const std::optional<T>& value) {
  return value ? as_typed(*value) : Words();
}

/// A variable, which must outlive this, set and read as the text that a user types.
struct Field {
  /// Has one word if it is on, and none if it is off.
  Field(bool& to);
  Field(std::string& to);
  Field(Words& to);
  /// NAME=VALUE, where setting keeps the other names. The separator stands between a value's numbers.
  Field(Words& to, const char* separator);
  /// `parse(word, what)` gives the value, or throws an Error that names `what`.
  template <class T, class Parse>
  Field(T& to, Parse parse)
      : set([&to, parse](const Words& words, const std::string& what) { to = parse(words.at(0), what); }),
        get([&to] { return as_typed(to); }) {}

  enum class Form { Flag, Single, List, Pairs } form = Form::Single;
  std::function<void(const Words& words, const std::string& what)> set;
  std::function<Words()> get;
  std::string separator;
};

/// One row of a table of options.
struct Option {
  enum Trait : unsigned {
    Required = 1,
    /// A reproducer's command repeats it.
    Reproduced = 2,
    /// A saved result holds whatever its value is.
    Limit = 4,
    /// These name what is read. A suite's paths are relative to it, and a saved result depends on the contents.
    NamesFile = 8,
    NamesModel = 16,
    NamesExecutor = 32,
  };

  /// "--long", "-s,--long", or "NAME" for a positional argument.
  std::string names;
  std::string placeholder;
  Field field;
  std::string help;
  /// Its key in a suite, if a suite may set it.
  std::string key;
  unsigned traits = 0;
  std::string heading = "Options";

  std::string name() const { return names.substr(names.find(',') + 1); }
  bool has(unsigned any_of) const { return (traits & any_of) != 0; }
};

using Options = std::vector<Option>;

Options operator+(Options first, const Options& second);
Option& named(Options& options, const std::string& name);
/// The rows of these long names, for a command that takes a part of a table.
Options only(Options options, const Words& names);

}  // namespace nodediff
