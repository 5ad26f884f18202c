#include "executors/spec.h"

#include <algorithm>

#include "engine/support/text.h"

namespace nodediff {

Spec Spec::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  Spec spec{.name = std::string(text.substr(0, colon))};
  std::string_view rest = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  while (!rest.empty()) {
    const std::string_view entry = rest.starts_with("cmd=") ? rest : rest.substr(0, rest.find(','));
    const std::size_t equals = entry.find('=');
    require(equals != std::string_view::npos && equals > 0, "executor '{}': '{}' is not of the form key=value", text,
            entry);
    const bool added = spec.keys.emplace(entry.substr(0, equals), entry.substr(equals + 1)).second;
    require(added, "executor '{}': key '{}' is given twice", text, entry.substr(0, equals));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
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
