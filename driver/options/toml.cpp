// The only file that includes toml++, which is slow to compile.
#include "driver/options/toml.h"

#include <toml++/toml.h>

#include <algorithm>

#include "engine/platform/child_process.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr std::size_t kLargestFile = std::size_t{8} << 20U;
constexpr int kDeepest = 32;
/// toml++ recurses at each part of a dotted key. Any stack has room for this many.
constexpr int kHarmlessDots = 2000;
constexpr unsigned kParseSeconds = 60;

toml::table parse(const std::string& path) {
  const std::size_t size = MappedFile(path).contents().size();
  require(size <= kLargestFile, "{}: has {} bytes, but a config or suite may have at most 8 MiB", path, size);
  const std::string source = read_text(path);
  const auto attempt = [&] {
    try {
      static_cast<void>(toml::parse(source));
    } catch (const toml::parse_error&) {
      // The parse below reports it.
    }
    return std::string();
  };
  require(std::ranges::count(source, '.') <= kHarmlessDots || run_isolated(attempt, kParseSeconds),
          "{}: its keys are nested more than {} deep", path, kDeepest);
  return toml::parse(source);
}

TomlValue convert(const toml::node& node, std::string_view key, const std::string& path, int depth = 0) {
  require(depth <= kDeepest, "{}: its keys are nested more than {} deep", path, kDeepest);
  using enum TomlValue::Kind;
  TomlValue made{.key = std::string(key), .place = text("{}:{}", path, node.source().begin.line)};
  if (const toml::table* table = node.as_table()) {
    made.kind = Table;
    for (const auto& [name, member] : *table) made.children.push_back(convert(member, name.str(), path, depth + 1));
  } else if (const toml::array* list = node.as_array()) {
    made.kind = List;
    for (const toml::node& item : *list) made.children.push_back(convert(item, key, path, depth + 1));
  } else if (node.is_string() || node.is_boolean()) {
    made.kind = node.is_string() ? Text : Boolean;
    made.value = node.value_or(text("{}", node.value_or(false)));
  } else if (node.is_number()) {
    made.kind = Number;
    made.value = node.is_integer() ? text("{}", node.as_integer()->get()) : text("{}", node.value_or(0.0));
  }
  require((made.key + made.value).find('\0') == std::string::npos, "{}: holds a zero byte", made.place);
  return made;
}

}  // namespace

TomlValue TomlValue::read(const std::string& path, std::string_view version_key, int newest) {
  try {
    TomlValue root = convert(parse(path), "", path);
    if (const TomlValue* version = root.find(version_key)) {
      require(parse_integer(version->word(), text("{}: '{}'", version->place, version_key)) <= newest,
              "{}: {} {} is newer than this nodediff, which reads up to {}; upgrade nodediff", path, version_key,
              version->value, newest);
    }
    return root;
  } catch (const toml::parse_error& error) {
    fail("{}:{}: is not TOML: {}", path, error.source().begin.line, error.description());
  }
}

void TomlValue::expect(bool condition, std::string_view what) const {
  require(condition, "{}: '{}' must {}", place, key, what);
}

const TomlValue* TomlValue::find(std::string_view name) const {
  const auto found = std::ranges::find(members(), name, &TomlValue::key);
  return found == children.end() ? nullptr : &*found;
}

const std::vector<TomlValue>& TomlValue::members(const std::vector<std::string>& known) const {
  expect(kind == Kind::Table, "be a table");
  for (const TomlValue& member : children) {
    if (known.empty() || std::ranges::count(known, member.key) > 0) continue;
    const std::string nearest = suggestion(member.key, known);
    fail("{}: there is no key '{}' here{}", member.place, member.key,
         nearest.empty() ? "; there are " + join(known, ", ") : nearest);
  }
  return children;
}

std::string TomlValue::string() const {
  expect(kind == Kind::Text && !value.empty(), "be text");
  return value;
}

std::string TomlValue::word() const {
  expect(kind == Kind::Number || (kind == Kind::Text && !value.empty()), "be a number or text");
  return value;
}

}  // namespace nodediff
