#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nodediff {

/// Writes strict JSON as it goes, laid out so that it reads well in a diff. Non-finite numbers become null, and a
/// byte that is not UTF-8 becomes the four characters \xNN.
class JsonWriter {
 public:
  /// Lines: one member a line. Inline: the container and all within it on one line. Compact: also with no spaces.
  enum class Layout { Lines, Inline, Compact };

  JsonWriter& object(Layout layout = Layout::Lines) { return open('{', '}', layout); }
  JsonWriter& array(Layout layout = Layout::Lines) { return open('[', ']', layout); }
  /// Makes the container that was just opened Inline.
  void on_one_line() { levels_.back().layout = Layout::Inline; }
  JsonWriter& end();
  JsonWriter& key(std::string_view name);

  void string(std::string_view value);
  void strings(const std::vector<std::string>& values);
  void integer(std::int64_t value);
  void natural(std::uint64_t value);
  void real(std::optional<double> value);
  void boolean(bool value);

  /// The document, with a final newline.
  std::string finish();

 private:
  struct Level {
    char closer;
    Layout layout;
    bool empty = true;
  };

  JsonWriter& open(char opener, char closer, Layout layout);
  void separate();
  void literal(std::string_view value);

  std::string out_;
  std::vector<Level> levels_;
  bool after_key_ = false;
};

/// A value in a parsed document. Reading it as the wrong type throws Error, naming the source and the field.
/// An absent member reads as null, and null reads as empty, zero or false.
class JsonValue {
 public:
  /// Throws Error, naming `source`, unless the text is JSON. With no source, errors leave that to the caller.
  static JsonValue parse(std::string_view json, std::string_view source = {});

  explicit operator bool() const { return node_ != nullptr; }
  bool is_object() const;
  bool is_list() const;
  bool is_text() const;
  const std::string& source() const;
  JsonValue operator[](std::string_view key) const;
  /// A member that must be there.
  JsonValue at(std::string_view key) const;

  std::vector<JsonValue> items() const;
  /// In the document's order.
  std::vector<std::pair<std::string, JsonValue>> members() const;
  std::string string() const;
  std::vector<std::string> strings() const;
  std::int64_t integer() const;
  std::uint64_t natural() const;
  std::optional<double> real() const;
  bool boolean() const;

  /// Throws Error unless the member `key` is a format version from 1 to `newest`. `what` names the format.
  void require_version(std::string_view key, int newest, std::string_view what) const;
  /// Throws Error, saying what this value should have been.
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  struct Document;
  JsonValue(std::shared_ptr<const Document> document, const void* node, std::string_view field)
      : document_(std::move(document)), node_(node), field_(field) {}
  [[noreturn]] void complain(std::string_view complaint) const;

  std::shared_ptr<const Document> document_;
  const void* node_;
  std::string_view field_;
};

}  // namespace nodediff
