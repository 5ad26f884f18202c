#include <algorithm>
#include <cmath>

#include "driver/mix/mix.h"
#include "driver/report/console.h"
#include "driver/report/escape.h"
#include "driver/report/fields.h"
#include "driver/report/formats.h"
#include "driver/report/result_json.h"
#include "driver/report/summary.h"
#include "engine/diagnose/agreement.h"
#include "engine/platform/files.h"

namespace nodediff::mix_precision {

static void list_fields(Fields& field, Attempt& attempt) {
  field.on_one_line();
  field("kept", attempt.kept);
  field("work", attempt.work);
  field("sqnr", attempt.sqnr);
}

static void list_fields(Fields& field, Verification& run) {
  field("label", run.label);
  field("version", run.version);
  field("sqnr", run.sqnr);
  field.unless_empty("problem", run.problem);
}

static void list_fields(Fields& field, Headroom& headroom) {
  field.on_one_line();
  field("factor", headroom.factor);
  field("tensor", headroom.tensor);
}

static void list_fields(Fields& field, Result& result) {
  field.version("schema", kResultSchema, "nodediff result");
  field("model", result.model);
  field.unless_empty("to", result.to);
  field.unless_empty("candidate_model", result.candidate_model);
  field("status", result.status);
  field.unless_empty("problem", result.problem);
  field("min_sqnr", result.min_sqnr);
  field("files", result.files);
  field.when(result.bytes.has_value(), "bytes", result.bytes);
  field.when(result.model_bytes.has_value(), "model_bytes", result.model_bytes);
  field.when(result.candidate_model_bytes.has_value(), "candidate_model_bytes", result.candidate_model_bytes);
  field.when(result.headroom.has_value(), "headroom", result.headroom);
  field("nodes", result.nodes);
  field("kept", result.kept);
  field("before", result.before);
  field("after", result.after);
  field("searched", result.searched);
  field("held_out", result.held_out);
  field("sqnr", result.sqnr);
  field.unless_empty("held_out_sqnr", result.held_out_sqnr);
  field("outputs", result.outputs);
  field("candidates", result.candidates);
  field("warnings", result.warnings);
  field("notes", result.notes);
  field("attempts", result.attempts);
  field("losses", result.losses);
}

namespace {

constexpr std::size_t kLossesShown = 5;

std::string size_text(std::int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount >= 1e9) return number_text(amount / 1e9) + " GB";
  return amount >= 1e6 ? number_text(amount / 1e6) + " MB" : number_text(amount / 1e3) + " kB";
}

/// "64 MB; the converted model has 24 MB; the original has 90 MB"
std::string sizes_text(std::int64_t bytes, const Result& result) {
  std::string sizes = size_text(bytes);
  if (result.candidate_model_bytes) sizes += "; the converted model has " + size_text(*result.candidate_model_bytes);
  if (result.model_bytes) sizes += "; the original has " + size_text(*result.model_bytes);
  return sizes;
}

/// From the worst sample that was held out to the best.
std::string spread_text(const Result& result) {
  std::string worst = quality_text(result.sqnr);
  if (result.held_out_sqnr.empty()) return worst;
  const std::string best = quality_text(
      std::ranges::max(result.held_out_sqnr, {}, [](std::optional<double> sqnr) { return sqnr.value_or(INFINITY); }));
  return best == worst ? worst : worst + " to " + best;
}

std::string headline_of(const Result& result) {
  if (result.files.empty()) return brief(result.problem, 600);
  return text("{}: {} of {} {}, {}% of the work{}", printable(join(result.files, " and ")), result.kept.size(),
              counted(result.nodes, "node"), result.to.empty() ? "restored" : "kept in float32",
              number_text(100 * result.after.work), result.bytes ? ", " + size_text(*result.bytes) : "");
}

std::string terminal_report(const Result& result, bool colour) {
  Console console(colour);
  const bool found = !result.files.empty();
  console.headline(found ? "WROTE" : "NO MODEL", result.status, headline_of(result));
  const auto row = [&](const std::string& name, const std::string& value) {
    console.line(text("  {:<20} {}", name, value));
  };
  row(result.to.empty() ? "the converted model" : "all in " + result.to, quality_text(result.before.sqnr));
  if (found) {
    row("mixed", text("{} on {} of the search; the target is {:g} dB", quality_text(result.after.sqnr),
                      counted(result.searched, "sample"), result.min_sqnr));
  }
  if (found && result.held_out > 0)
    row("held out", text("{} on {}", spread_text(result), counted(result.held_out, "sample")));
  for (const Verification& run : result.candidates) {
    if (run.problem.empty()) row(brief(run.label + " " + run.version, 60), quality_text(run.sqnr));
  }
  if (result.headroom) {
    row("headroom", text("{} times below overflow at the least, at {}", number_text(result.headroom->factor),
                         brief(result.headroom->tensor, 100)));
  }
  if (result.bytes) row("size", sizes_text(*result.bytes, result));
  console.warnings_and_notes(result.warnings, result.notes);
  console.gap();
  std::size_t shown = 0;
  for (StretchLoss loss : result.losses) {
    if (found && !std::exchange(loss.keep_precise, false)) continue;
    if (shown == 0) console.line(console.paint(found ? "Kept precise, worst first" : "Worst losses", Style::Bold));
    if (shown++ < kLossesShown) console.line("  " + loss_text(loss));
  }
  if (shown > kLossesShown) console.line(text("  and {} more; --json and --html list them all", shown - kLossesShown));
  return console.contents();
}

}  // namespace

std::string quality_text(std::optional<double> sqnr) {
  return !sqnr ? "exact" : *sqnr > kNoAgreement ? text("{:.1f} dB", *sqnr) : "NaN or infinity";
}

std::string json_report(const Result& result) { return document_of(result); }

bool is_mix(const JsonValue& json) { return json.is_object() && json["attempts"]; }

Result read_result(const JsonValue& json) { return read_json<Result>(json); }

void write_reports(const Result& result, const ReportPaths& paths) {
  write_reports({.terminal = [&](bool colour) { return terminal_report(result, colour); },
                 .json = [&] { return json_report(result); },
                 .title = "mix of " + result.model},
                paths);
}

std::optional<Status> report_again(const std::vector<std::string>& files, const ReportPaths& paths) {
  for (const std::string& file : files) {
    const JsonValue json = JsonValue::parse(read_text(file), file);
    if (!is_mix(json)) continue;
    require(files.size() == 1, "{}: is the result of a mix, which cannot be merged", file);
    require(paths.junit.empty() && paths.markdown.empty() && paths.netron.empty(),
            "{}: is the result of a mix, which has only --json and --html", file);
    const Result result = mix_precision::read_result(json);
    write_reports(result, paths);
    return result.status;
  }
  return std::nullopt;
}

}  // namespace nodediff::mix_precision
