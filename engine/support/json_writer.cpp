#include <cmath>

#include "engine/support/json.h"
#include "engine/support/text.h"
#include "engine/support/utf8.h"

namespace nodediff {

void JsonWriter::separate() {
  if (std::exchange(after_key_, false) || levels_.empty()) return;
  Level& level = levels_.back();
  const bool first = std::exchange(level.empty, false);
  if (!first) out_ += ',';
  if (level.layout == Layout::Lines) {
    out_.append("\n").append(levels_.size(), ' ');
  } else if (!first && level.layout == Layout::Inline) {
    out_ += ' ';
  }
}

void JsonWriter::literal(std::string_view value) {
  separate();
  out_ += value;
}

JsonWriter& JsonWriter::open(char opener, char closer, Layout layout) {
  literal({&opener, 1});
  const bool within_line = !levels_.empty() && levels_.back().layout != Layout::Lines;
  levels_.push_back({closer, within_line ? levels_.back().layout : layout});
  return *this;
}

JsonWriter& JsonWriter::end() {
  const Level level = levels_.back();
  levels_.pop_back();
  if (level.layout == Layout::Lines && !level.empty) out_.append("\n").append(levels_.size(), ' ');
  out_ += level.closer;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  string(name);
  out_ += levels_.back().layout == Layout::Compact ? ":" : ": ";
  after_key_ = true;
  return *this;
}

void JsonWriter::string(std::string_view value) {
  literal("\"");
  while (!value.empty()) {
    const auto [bytes, code, valid] = take_character(value);
    if (!valid || is_control(code)) {
      out_ += valid ? text("\\u{:04x}", code) : text("\\\\x{:02x}", code);
    } else {
      out_.append(code == '"' || code == '\\' ? "\\" : "").append(bytes);
    }
  }
  out_ += '"';
}

void JsonWriter::strings(const std::vector<std::string>& values) {
  array(Layout::Inline);
  for (const std::string& value : values) string(value);
  end();
}

void JsonWriter::integer(std::int64_t value) { literal(std::to_string(value)); }

void JsonWriter::natural(std::uint64_t value) { literal(std::to_string(value)); }

void JsonWriter::real(std::optional<double> value) {
  // Adding zero turns -0, which does not survive being read as an integer, into 0.
  literal(value && std::isfinite(*value) ? text("{}", *value + 0.0) : "null");
}

void JsonWriter::boolean(bool value) { literal(value ? "true" : "false"); }

std::string JsonWriter::finish() {
  out_ += '\n';
  return std::move(out_);
}

}  // namespace nodediff
