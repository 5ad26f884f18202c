#include "driver/options/words.h"

#include <map>

#include "driver/options/table.h"

namespace nodediff {
namespace {

/// The rows that do not have their default values.
Options changed(CheckRequest& request) {
  CheckRequest plain;
  Options defaults = members_of(plain);
  Options rows = members_of(request);
  std::erase_if(rows, [&](const Option& row) { return row.field.get() == named(defaults, row.name()).field.get(); });
  return rows;
}

}  // namespace

Words reproducer_options(CheckRequest request) {
  Words words;
  for (const Option& option : changed(request)) {
    for (const std::string& value : option.has(Option::Reproduced) ? option.field.get() : Words()) {
      words.push_back(option.name());
      if (option.field.form != Field::Form::Flag) words.push_back(value);
    }
  }
  return words;
}

// Paths need not be UTF-8, which rules out JSON. No argument holds a zero byte, so one ends each name and value.
std::string encode(CheckRequest request, unsigned leave_out) {
  std::string bytes;
  for (const Option& option : changed(request)) {
    if (option.has(leave_out)) continue;
    for (const std::string& value : option.field.get()) bytes += option.name() + '\0' + value + '\0';
  }
  return bytes;
}

CheckRequest decode(std::string_view bytes) {
  const Words words = split(bytes, '\0');
  std::map<std::string, Words> values;
  for (std::size_t i = 0; i + 1 < words.size(); i += 2) values[words[i]].push_back(words[i + 1]);
  CheckRequest request;
  Options options = members_of(request);
  for (const auto& [name, given] : values) named(options, name).field.set(given, name);
  return request;
}

}  // namespace nodediff
