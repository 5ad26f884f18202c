#include "driver/options/table.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "driver/candidates/own_reference.h"
#include "driver/options/config.h"

namespace nodediff {
namespace {

using enum Option::Trait;

constexpr int kMaxCount = 1 << 16;
constexpr int kMaxJobs = 1024;

template <int Most>
int parse_count(const std::string& number, const std::string& what) {
  const long long count = parse_integer(number, what);
  require(count >= 1 && count <= Most, "{} must be from 1 to {}, not {}", what, Most, number);
  return static_cast<int>(count);
}

std::uint64_t parse_seed(const std::string& number, const std::string& what) {
  const long long seed = parse_integer(number, what);
  require(seed >= 0, "{} must be an integer, 0 or more, not {}", what, number);
  return seed;
}

double parse_tolerance(const std::string& number, const std::string& what) {
  const double tolerance = parse_real(number, what);
  require(std::isfinite(tolerance) && tolerance >= 0, "{} must be 0 or more, not {}", what, number);
  return tolerance;
}

double parse_decibels(const std::string& number, const std::string& what) {
  const double decibels = parse_real(number, what);
  require(std::fabs(decibels) <= 400, "{} must be from -400 to 400 decibels, not {}", what, number);
  return decibels;
}

double parse_seconds(const std::string& number, const std::string& what) {
  const double seconds = parse_real(number, what);
  require(seconds > 0 && seconds < 1e9, "{} must be a positive number of seconds, not {}", what, number);
  return seconds;
}

/// "4G", "512MiB", "1.5 GB" or a count of bytes. Every unit is a power of 1024.
std::size_t parse_size(const std::string& size, const std::string& what) {
  const std::size_t digits = std::min(size.find_first_not_of("0123456789."), size.size());
  std::string unit;
  for (const unsigned char letter : size.substr(digits)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.size() == 2 && unit.ends_with('i')) unit.pop_back();
  const std::size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit);
  require(digits > 0 && unit.size() <= 1 && power != std::string_view::npos,
          "{}: '{}' is not a size such as 512M or 4G", what, size);
  const double bytes = std::ldexp(parse_real(size.substr(0, digits), what), 10 * static_cast<int>(power));
  require(bytes >= 1 && bytes < 0x1p62, "{}: {} is out of range", what, size);
  return static_cast<std::size_t>(bytes);
}

std::string parse_attachment(const std::string& path, const std::string& what) {
  require(path == "-" || path.ends_with(".json"), "{}: Netron takes only a name that ends in .json, not '{}'", what,
          path);
  return path;
}

Options under(const std::string& heading, Options rows) {
  for (Option& row : rows) row.heading = heading;
  return rows;
}

const char* const kOutputs = "Outputs ('-' is standard output)";

}  // namespace

// A row: names, placeholder, member, help, key in a suite, traits.
// clang-format off
Options options_of(CheckRequest& request) {
  InputRequest& inputs = request.inputs;
  return under("Executors", {
    {"-c,--candidate", "EXECUTOR", request.candidates, "NAME or NAME:KEY=VALUE,... to check; repeatable (default ort)",
     "candidates", NamesExecutor},
    {"--reference", "EXECUTOR", request.reference, "Where the expected values come from (default cpu)",
     "reference", NamesExecutor | Reproduced},
    {"--reference-device", "DEVICE", {request.reference_device, parse_reference_device},
     "Where the reference multiplies: auto (default), cpu, cuda or cuda-host", "reference_device"},
    {"--inject", "NODE:KIND[=ARG]", request.inject, "Plant a fault in a node; repeatable", "inject", Reproduced},
    {"--candidate-model", "FILE", request.candidate_model, "The candidates run this converted copy of MODEL",
     "candidate_model", NamesModel},
  }) + under("Inputs", {
    {"--inputs", "PATH", inputs.path, "A tensor file, or a folder of tensors or samples", "inputs", NamesFile},
    {"--dim", "NAME=N", {inputs.dims, ","}, "The size of a symbolic dimension; repeatable", "dims"},
    {"--shape", "INPUT=1x3x224x224", {inputs.shapes, "x"}, "The shape of a generated input; repeatable", "shapes"},
    {"--range", "INPUT=LO:HI", {inputs.ranges, ":"}, "Draw an input uniformly from LO to HI; repeatable", "ranges"},
    {"--seed", "N", {inputs.seed, parse_seed}, "The seed of everything random (default 0)", "seed"},
    {"--samples", "N", {inputs.samples, parse_count<kMaxCount>},
     "How many sets of inputs to try (default 1, or all that are stored)", "samples"},
    {"--thorough", "", inputs.thorough, "Also try more shapes, and extreme and special values", "thorough"},
    {"--steps", "N", {request.steps, parse_count<kMaxCount>},
     "Decode N steps, feeding the model's cache and tokens back", "steps"},
  }) + under("Verdicts", {
    {"--atol", "X", {request.atol, parse_tolerance}, "A fixed absolute tolerance, in place of what rounding explains",
     "atol", Reproduced},
    {"--rtol", "X", {request.rtol, parse_tolerance}, "A fixed relative tolerance, in place of what rounding explains",
     "rtol", Reproduced},
    {"--config", "FILE", request.config, "Fixed tolerances and accepted findings, in TOML", "config", NamesFile},
    {"--allow", "ARITHMETIC", request.allow, text("Accept one of {}; repeatable", join(allow_names(), ", ")),
     "allow", Reproduced},
    {"--min-sqnr", "DB", {request.min_sqnr, parse_decibels},
     "An output further than this from the reference is a finding", "min_sqnr"},
    {"--quick", "", request.quick, "Run each node alone only, which does not test fusions", "quick"},
    {"--allow-unchecked", "", request.allow_unchecked, "Unchecked nodes do not make the result inconclusive",
     "allow_unchecked"},
  }) + under("Limits", {
    {"--threads", "N", {request.threads, parse_count<kMaxCount>}, "Threads to use (default: one per core)", "", Limit},
    {"--memory", "SIZE", {request.memory, parse_size},
     "Tensor memory to hold at once, such as 4G (default: what the machine, ulimits and cgroups allow)", "", Limit},
    {"--timeout", "SECONDS", {request.timeout, parse_seconds}, "How long one run of an executor may take",
     "timeout", Limit | Reproduced},
    {"--time", "SECONDS", {request.time, parse_seconds}, "Stop then, and report what was judged", "time"},
  }) + under(kOutputs, {
    {"--repro", "DIR", request.repro, "A small model and its data for each finding"},
  });
}

Options options_of(ReportPaths& paths) {
  return under(kOutputs, {
    {"--json", "FILE", paths.json, "The result as JSON"},
    {"--html", "FILE", paths.html, "A self-contained page"},
    {"--junit", "FILE", paths.junit, "JUnit XML, for a CI server"},
    {"--markdown", "FILE", paths.markdown, "A summary for a pull request"},
  });
}

Options netron_options(std::string& path) {
  return under(kOutputs, {
    {"--netron", "FILE", {path, parse_attachment}, "The verdicts as a .json file to drop on the model in Netron"},
  });
}

Options options_of(zoo::ZooRequest& request) {
  Options each = options_of(request.check);
  std::erase_if(each, [](const Option& option) { return option.has(NamesModel); });
  named(each, "--timeout").help = "How long one model may take (default 3600)";
  named(each, "--time").help = "Stop each model's check then, and report what was judged";
  named(each, "--repro").help = "A small model for each finding, in a folder per model";
  return under("Running", {
    {"PATH", "", request.paths, "Folders to search, models, or suites in TOML"},
    {"-j,--jobs", "N", {request.jobs, parse_count<kMaxJobs>},
     "Models at once, which share --threads and --memory (default: one per thread)"},
    {"--shard", "I/N", {request.shard, zoo::Shard::parse},
     "Check only the Ith of N parts, from 1; 'nodediff report' merges them"},
    {"--resume", "", request.resume, "Keep the saved results of this run that still hold, and do the rest"},
    {"--state", "DIR", request.state, "Where results are saved (default ~/.cache/nodediff/results)"},
  }) + each;
}

Options options_of(zoo::GateRequest& request) {
  return Options{
    {"--baseline", "FILE", request.baseline, "What to compare with (required)", "", Required},
    {"--update", "", request.update, "Record this run in the baseline"},
    {"--prune", "", request.prune, "With --update: also drop what this run did not find or could not check"},
  } + options_of(request.zoo);
}

Options members_of(CheckRequest& request) {
  return options_of(request) + Options{
    {"model", "", request.model, "", "", NamesModel},
    {"measure_drift", "", request.measure_drift},
    {"many_models", "", request.inputs.many_models},
  };
}
// clang-format on

}  // namespace nodediff
