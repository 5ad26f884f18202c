#pragma once

#include <type_traits>
#include <utility>

#include "engine/support/json.h"
#include "engine/support/text.h"

// A struct lists its fields once, in `void list_fields(Fields&, Struct&)`, and both writing and reading follow from it.
// A field is a number, a bool, text, an enum with a `name_of`, such a struct, or an optional, vector, set or map of
// one.

namespace nodediff {

template <class T>
void write_json(JsonWriter& json, const T& value);
template <class T>
T read_json(const JsonValue& json);

/// Writes the fields that it is given, or reads them. One that is absent or null keeps its default.
class Fields {
 public:
  explicit Fields(JsonWriter& out) : out_(&out) {}
  explicit Fields(const JsonValue& in) : in_(&in) {}

  bool reading() const { return in_ != nullptr; }

  template <class T>
  void operator()(std::string_view key, T& value) {
    if (!reading()) return write_json(out_->key(key), value);
    if (const JsonValue member = (*in_)[key]) value = read_json<T>(member);
  }
  /// A file that lacks it is refused.
  void required(std::string_view key, auto& value) {
    if (reading()) in_->at(key);
    (*this)(key, value);
  }
  /// Left out unless `written`.
  void when(bool written, std::string_view key, auto& value) {
    if (reading() || written) (*this)(key, value);
  }
  void unless_empty(std::string_view key, auto& value) { when(!value.empty(), key, value); }
  /// Writes `newest`, and refuses a file with a later one. `what` names the format.
  void version(std::string_view key, int newest, std::string_view what) {
    reading() ? in_->require_version(key, newest, what) : out_->key(key).integer(newest);
  }
  /// Refuses a file unless this holds of what was read.
  void expect(bool holds, std::string_view key, std::string_view expected) const {
    if (reading() && !holds) fail("{}: '{}' must be {}", in_->source(), key, expected);
  }
  /// Comes before the fields.
  void on_one_line() {
    if (!reading()) out_->on_one_line();
  }

 private:
  JsonWriter* out_ = nullptr;
  const JsonValue* in_ = nullptr;
};

template <class T>
void write_json(JsonWriter& json, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    json.boolean(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    json.real(value);
  } else if constexpr (std::is_integral_v<T>) {
    std::is_signed_v<T> ? json.integer(value) : json.natural(value);
  } else if constexpr (std::is_enum_v<T>) {
    json.string(name_of(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    json.string(value);
  } else if constexpr (requires { value.has_value(); }) {
    value ? write_json(json, *value) : json.real(std::nullopt);
  } else if constexpr (requires { typename T::mapped_type; }) {
    json.object();
    for (const auto& [key, member] : value) write_json(json.key(key), member);
    json.end();
  } else if constexpr (requires { value.begin(); }) {
    // Structs, and the members of a set, get a line each.
    json.array();
    if (!std::is_aggregate_v<typename T::value_type> && !requires { typename T::key_type; }) json.on_one_line();
    for (const auto& item : value) write_json(json, item);
    json.end();
  } else {
    Fields fields(json.object());
    list_fields(fields, const_cast<T&>(value));  // Writing changes nothing.
    json.end();
  }
}

std::string document_of(const auto& value) {
  JsonWriter json;
  write_json(json, value);
  return json.finish();
}

template <class T>
T read_json(const JsonValue& json) {
  T value{};
  if constexpr (std::is_same_v<T, bool>) {
    value = json.boolean();
  } else if constexpr (std::is_floating_point_v<T>) {
    value = static_cast<T>(json.real().value_or(0));
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    value = json.natural();
  } else if constexpr (std::is_integral_v<T>) {
    if (!std::in_range<T>(json.integer())) json.reject("an integer nearer to zero");
    value = static_cast<T>(json.integer());
  } else if constexpr (std::is_enum_v<T>) {
    const std::string name = json.string();
    while (!name_of(value).empty() && name_of(value) != name) value = static_cast<T>(static_cast<int>(value) + 1);
    if (name_of(value).empty()) json.reject("a value that this nodediff knows, and '" + name + "' is none");
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = json.string();
  } else if constexpr (requires { value.has_value(); }) {
    if (json) value = read_json<typename T::value_type>(json);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& [key, member] : json.members()) value[key] = read_json<typename T::mapped_type>(member);
  } else if constexpr (requires { value.begin(); }) {
    for (const JsonValue& item : json.items()) value.insert(value.end(), read_json<typename T::value_type>(item));
  } else {
    Fields fields(json);
    list_fields(fields, value);
  }
  return value;
}

}  // namespace nodediff
