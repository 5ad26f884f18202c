#include "driver/options/option.h"

#include <algorithm>

namespace nodediff {

Field::Field(bool& to)
    : form(Form::Flag),
      set([&to](const Words& words, const std::string&) { to = !words.empty(); }),
      get([&to] { return Words(to ? 1 : 0); }) {}

Field::Field(std::string& to) : Field(to, [](const std::string& word, const std::string&) { return word; }) {}

Field::Field(Words& to)
    : form(Form::List), set([&to](const Words& words, const std::string&) { to = words; }), get([&to] { return to; }) {}

Field::Field(Words& to, const char* separator) : form(Form::Pairs), get([&to] { return to; }), separator(separator) {
  set = [&to](const Words& words, const std::string&) {
    const auto name_in = [](const std::string& pair) { return pair.substr(0, pair.rfind('=')); };
    std::erase_if(to, [&](const std::string& old) { return std::ranges::count(words, name_in(old), name_in) > 0; });
    to.insert(to.end(), words.begin(), words.end());
  };
}

Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Option& named(Options& options, const std::string& name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  require(found != options.end(), "there is no option '{}'", name);
  return *found;
}

Options only(Options options, const Words& names) {
  Options chosen;
  for (const std::string& name : names) chosen.push_back(named(options, name));
  return chosen;
}

}  // namespace nodediff
