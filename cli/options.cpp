#include "cli/options.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "engine/support/text.h"

namespace nodediff::cli {
namespace {

constexpr int kMaxCount = 1 << 16;

int parse_count(const std::string& number, std::string_view option) {
  const long long count = parse_integer(number, option);
  require(count >= 1 && count <= kMaxCount, "{} must be from 1 to {}, not {}", option, kMaxCount, number);
  return static_cast<int>(count);
}

double parse_tolerance(const std::string& number, std::string_view option) {
  const double tolerance = parse_real(number, option);
  require(std::isfinite(tolerance) && tolerance >= 0, "{} must be 0 or more, not {}", option, number);
  return tolerance;
}

/// "4G", "512MiB", "1.5 GB" or a count of bytes. Every unit is a power of 1024.
std::size_t parse_size(const std::string& size) {
  const std::size_t digits = std::min(size.find_first_not_of("0123456789."), size.size());
  std::string unit;
  for (const unsigned char letter : size.substr(digits)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.size() == 2 && unit.ends_with('i')) unit.pop_back();
  const std::size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit);
  require(digits > 0 && unit.size() <= 1 && power != std::string_view::npos,
          "--memory: '{}' is not a size such as 512M or 4G", size);
  const double bytes = std::ldexp(parse_real(size.substr(0, digits), "--memory"), 10 * static_cast<int>(power));
  require(bytes >= 1 && bytes < 0x1p62, "--memory: {} is out of range", size);
  return static_cast<std::size_t>(bytes);
}

}  // namespace

void add_input_options(Options& options, InputRequest& request) {
  options.heading("Inputs");
  options.option("--inputs", "PATH", request.path, "A tensor file or folder, in place of generated inputs");
  options.option("--dim", "NAME=N", request.dims, "The size of a symbolic dimension; repeatable");
  options.option("--shape", "INPUT=1x3x224x224", request.shapes, "The shape of a generated input; repeatable");
  options.option("--range", "INPUT=LO:HI", request.ranges, "Draw an input uniformly from LO to HI; repeatable");
  const auto seed = [&request](const std::string& number) {
    const long long value = parse_integer(number, "--seed");
    require(value >= 0, "--seed must be 0 or more, not {}", number);
    request.seed = value;
  };
  options.option("--seed", "N", seed, "The seed of everything random (default 0)");
}

void add_tolerance_options(Options& options, std::optional<double>& atol, std::optional<double>& rtol) {
  const auto set_atol = [&atol](const std::string& x) { atol = parse_tolerance(x, "--atol"); };
  const auto set_rtol = [&rtol](const std::string& x) { rtol = parse_tolerance(x, "--rtol"); };
  options.option("--atol", "X", set_atol, "A fixed absolute tolerance, in place of the derived budget");
  options.option("--rtol", "X", set_rtol, "A fixed relative tolerance, in place of the derived budget");
}

void add_check_options(Options& options, CheckRequest& request) {
  options.heading("Executors");
  options.option("-c,--candidate", "EXECUTOR", request.candidates,
                 "NAME or NAME:KEY=VALUE,... to check; repeatable (default ort)");
  options.option("--reference", "EXECUTOR", request.reference, "Where the expected values come from (default cpu)");
  options.option("--inject", "NODE:KIND[=ARG]", request.inject, "Plant a fault in the candidates; repeatable");

  options.heading("Inputs");
  const auto samples = [&request](const std::string& n) { request.inputs.samples = parse_count(n, "--samples"); };
  options.option("--samples", "N", samples, "How many sets of inputs to try (default 1, or all that are stored)");

  options.heading("Verdicts");
  add_tolerance_options(options, request.atol, request.rtol);
  options.option("--config", "FILE", request.config, "Fixed tolerances by operator or node, in TOML");
  options.option("--allow", "ARITHMETIC", request.allow, "Accept tf32, f16, bf16 or f16-accumulate; repeatable");
  options.flag("--quick", request.quick, "Run each node alone only, which does not test fusions");
  options.flag("--allow-unchecked", request.allow_unchecked, "Unchecked nodes do not make the result inconclusive");
}

void add_limit_options(Options& options, int& threads, std::size_t& memory, double& timeout,
                       const std::string& timeout_help) {
  options.heading("Limits");
  const auto set_threads = [&threads](const std::string& n) { threads = parse_count(n, "--threads"); };
  const auto set_memory = [&memory](const std::string& size) { memory = parse_size(size); };
  const auto set_timeout = [&timeout](const std::string& seconds) {
    timeout = parse_real(seconds, "--timeout");
    require(timeout > 0 && timeout < 1e9, "--timeout must be a positive number of seconds, not {}", seconds);
  };
  options.option("--threads", "N", set_threads, "Threads to use (default: one per core)");
  options.option("--memory", "SIZE", set_memory, "Tensor memory to hold at once, such as 4G (default: the machine's)");
  options.option("--timeout", "SECONDS", set_timeout, timeout_help);
}

void add_limit_options(Options& options, CheckRequest& request) {
  add_limit_options(options, request.threads, request.memory, request.timeout);
}

void add_output_options(Options& options, ReportPaths& paths) {
  options.heading("Outputs ('-' is standard output)");
  options.option("--json", "FILE", paths.json, "The result as JSON");
  options.option("--html", "FILE", paths.html, "A self-contained page");
  options.option("--junit", "FILE", paths.junit, "JUnit XML, for a CI server");
  options.option("--markdown", "FILE", paths.markdown, "A summary for a pull request");
}

}  // namespace nodediff::cli
