// The only file that includes the JSON library, which is slow to compile. Positions give members their order: the
// library's ordered objects take quadratic time.
#define JSON_DIAGNOSTIC_POSITIONS 1
#include <map>
#include <nlohmann/json.hpp>

#include "engine/support/json.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Json = nlohmann::json;

const Json& json_at(const void* node) { return *static_cast<const Json*>(node); }
const void* node_of(const Json& json) { return json.is_null() ? nullptr : &json; }

/// No format nests deeper, and each level costs far more memory than its one byte.
constexpr int kDeepest = 64;

bool is_shallow(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size() && depth <= kDeepest; ++i) {
    if (json[i] == '"') in_string = !in_string;
    if (json[i] == '\\') {
      ++i;
    } else if (!in_string) {
      depth += static_cast<int>(json[i] == '[' || json[i] == '{') - static_cast<int>(json[i] == ']' || json[i] == '}');
    }
  }
  return depth <= kDeepest;
}

}  // namespace

struct JsonValue::Document {
  std::string source;
  Json root;
};

JsonValue JsonValue::parse(std::string_view json, std::string_view source) {
  require(is_shallow(json), "{}{}its JSON is nested more than {} deep", source, source.empty() ? "" : ": ", kDeepest);
  try {
    auto document = std::make_shared<Document>(std::string(source), Json::parse(json));
    return {document, node_of(document->root), "the document"};
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{}: {}", source.empty() ? "this is not valid JSON" : text("{}: is not JSON", source),
         message.substr(message.find("] ") + 2, 200));
  }
}

bool JsonValue::is_object() const { return node_ != nullptr && json_at(node_).is_object(); }
bool JsonValue::is_list() const { return node_ != nullptr && json_at(node_).is_array(); }
bool JsonValue::is_text() const { return node_ != nullptr && json_at(node_).is_string(); }
const std::string& JsonValue::source() const { return document_->source; }

void JsonValue::complain(std::string_view complaint) const {
  fail("{}{}{}", source(), source().empty() ? "" : ": ", complaint);
}

void JsonValue::reject(std::string_view expected) const { complain(text("'{}' must be {}", field_, expected)); }

JsonValue JsonValue::operator[](std::string_view key) const {
  if (node_ == nullptr) return *this;
  const Json& json = json_at(node_);
  if (!json.is_object()) reject("an object");
  const auto found = json.find(key);
  return found == json.end() ? JsonValue(document_, nullptr, field_)
                             : JsonValue(document_, node_of(*found), found.key());
}

JsonValue JsonValue::at(std::string_view key) const {
  JsonValue member = (*this)[key];
  if (!member) complain(text("the field '{}' is missing", key));
  return member;
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> items;
  if (node_ == nullptr) return items;
  const Json& json = json_at(node_);
  if (!json.is_array()) reject("a list");
  items.reserve(json.size());
  for (const Json& item : json) items.push_back({document_, node_of(item), field_});
  return items;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  std::vector<std::pair<std::string, JsonValue>> members;
  if (node_ == nullptr) return members;
  const Json& json = json_at(node_);
  if (!json.is_object()) reject("an object");
  std::map<std::size_t, const Json::object_t::value_type*> in_order;
  for (const auto& member : json.get_ref<const Json::object_t&>()) in_order[member.second.end_pos()] = &member;
  for (const auto& [position, member] : in_order) {
    members.emplace_back(member->first, JsonValue(document_, node_of(member->second), member->first));
  }
  return members;
}

std::string JsonValue::string() const {
  if (node_ == nullptr) return {};
  if (!json_at(node_).is_string()) reject("text");
  return json_at(node_).get_ref<const std::string&>();
}

std::vector<std::string> JsonValue::strings() const {
  std::vector<std::string> strings;
  for (const JsonValue& item : items()) strings.push_back(item.string());
  return strings;
}

std::int64_t JsonValue::integer() const {
  if (node_ == nullptr) return 0;
  if (!json_at(node_).is_number_integer()) reject("an integer");
  if (json_at(node_).is_number_unsigned() && !std::in_range<std::int64_t>(natural())) reject("a smaller integer");
  return json_at(node_).get<std::int64_t>();
}

std::uint64_t JsonValue::natural() const {
  if (node_ == nullptr) return 0;
  if (!json_at(node_).is_number_unsigned()) reject("an integer that is not negative");
  return json_at(node_).get<std::uint64_t>();
}

std::optional<double> JsonValue::real() const {
  if (node_ == nullptr) return std::nullopt;
  if (!json_at(node_).is_number()) reject("a number");
  return json_at(node_).get<double>();
}

bool JsonValue::boolean() const {
  if (node_ == nullptr) return false;
  if (!json_at(node_).is_boolean()) reject("true or false");
  return json_at(node_).get<bool>();
}

void JsonValue::require_version(std::string_view key, int newest, std::string_view what) const {
  if (!is_object() || !(*this)[key]) complain(text("is not a {}: it has no field '{}'", what, key));
  const std::int64_t version = at(key).integer();
  if (version < 1) at(key).reject("1 or more");
  if (version > newest) {
    complain(text("is a {} of version {}, and this nodediff reads up to {}; upgrade nodediff", what, version, newest));
  }
}

}  // namespace nodediff
