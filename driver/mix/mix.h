#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/check/check.h"
#include "driver/options/option.h"
#include "driver/report/report.h"
#include "engine/support/json.h"

// `nodediff mix`: writes the model of mixed precision that keeps the least work precise and reaches an SQNR.

namespace nodediff::mix_precision {

inline constexpr double kDefaultSqnr = 40;
/// Other inputs may give values this many times as large as any that was seen.
inline constexpr double kDefaultHeadroom = 8;

struct Request {
  /// The model, its inputs, the copy to repair, the SQNR to reach and the executors to verify on.
  CheckRequest check;
  /// "f16" or "bf16". Empty for a repair, and otherwise the same as "f16".
  std::string to;
  std::string output;
  std::optional<double> headroom;
  /// Patterns of the nodes that stay precise, whatever the samples show.
  std::vector<std::string> keep;
};

/// The tensor in float16 that comes nearest to overflow on any sample.
struct Headroom {
  std::string tensor;
  double factor = 0;
};

/// One model that was measured.
struct Attempt {
  /// The nodes that stay precise, and their share of the arithmetic.
  std::int64_t kept = 0;
  double work = 0;
  /// Of the worst output on the worst sample. Nothing where all are exact.
  std::optional<double> sqnr;
};

/// The mixed model on an executor.
struct Verification {
  std::string label;
  std::string version;
  std::optional<double> sqnr;
  std::string problem;
};

struct Result {
  std::string model;
  std::string to;
  std::string candidate_model;
  Status status = Status::Diverged;
  double min_sqnr = kDefaultSqnr;
  std::vector<std::string> files;
  /// With their weights. Nothing for a pipe, or a model that there is not.
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> model_bytes;
  std::optional<std::int64_t> candidate_model_bytes;
  std::optional<Headroom> headroom;
  std::int64_t nodes = 0;
  std::vector<std::string> kept;
  /// With nothing kept, and as chosen, on the samples of the search.
  Attempt before;
  Attempt after;
  std::vector<Attempt> attempts;
  int searched = 0;
  int held_out = 0;
  /// On the samples that were held out, or else on all.
  std::optional<double> sqnr;
  /// Of the worst output, for each sample that was held out.
  std::vector<std::optional<double>> held_out_sqnr;
  std::vector<Agreement> outputs;
  std::vector<StretchLoss> losses;
  std::vector<Verification> candidates;
  /// Why no model was written.
  std::string problem;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

Options options_of(Request& request);

/// Throws Error for bad input, and Unsupported where the reference cannot run the model.
Result run_mix(const Request& request, const Progress& progress);

std::string json_report(const Result& result);
bool is_mix(const JsonValue& json);
Result read_result(const JsonValue& json);

void write_reports(const Result& result, const ReportPaths& paths);
/// Renders a saved result again. Nothing unless the files hold one of a mix.
std::optional<Status> report_again(const std::vector<std::string>& files, const ReportPaths& paths);

/// "52.1 dB", "exact" or "NaN or infinity"
std::string quality_text(std::optional<double> sqnr);

}  // namespace nodediff::mix_precision
