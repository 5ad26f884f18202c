#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "driver/report/answer.h"
#include "driver/report/causes.h"

namespace nodediff {

enum class Style { Plain, Bold, Faint, Red, Green, Yellow };

Style style_of(Status status);

/// Text for a terminal, built line by line from printable parts.
class Console {
 public:
  explicit Console(bool colour) : colour_(colour) {}

  std::string paint(std::string_view part, Style style) const;
  void line(std::string_view content);
  /// A word for the status, in its colour, and the rest.
  void headline(std::string_view word, Status status, std::string_view rest);
  /// "  topic: content", unless there is no content.
  void item(std::string_view topic, Style style, std::string_view content);
  void warnings_and_notes(const std::vector<std::string>& warnings, const std::vector<std::string>& notes);
  /// Makes the next line, if there is one, start a paragraph.
  void gap() { gap_ = !text_.empty(); }
  const std::string& contents() const { return text_; }

 private:
  bool colour_;
  bool gap_ = false;
  std::string text_;
};

/// "module layer1.conv, at model.py:12"; empty for a finding that is not of an export.
std::string module_text(const Finding& finding);
/// "at step 16"; empty for one that is not of decoding.
std::string step_text(const Finding& finding);
/// What the candidate was held to.
std::string expected_side(const CheckResult& result, const CandidateResult& candidate);
/// The causes by how much they matter, but those of an export in the order of the graph.
std::vector<Cause> causes_to_show(const std::vector<Finding>& findings);

void show_answer(Console& console, const Answer& answer);

/// A cause in full, with up to `elements` of the worst elements of its worst finding.
void show_cause(Console& console, const Cause& cause, std::size_t elements);

/// The unchecked nodes, by reason, in up to `limit` lines and one for the rest.
void show_unchecked(Console& console, const CandidateResult& candidate, std::size_t limit);

}  // namespace nodediff
