#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "driver/report/report.h"
#include "driver/zoo/job.h"
#include "engine/platform/files.h"
#include "engine/support/text.h"
#include "executors/spec.h"

namespace nodediff::zoo {
namespace {

namespace fs = std::filesystem;

constexpr int kSuiteVersion = 1;

const std::vector<std::string> kOptionKeys{"candidates", "reference", "candidate_model", "inputs", "dims",    "shapes",
                                           "ranges",     "seed",      "samples",         "atol",   "rtol",    "config",
                                           "allow",      "quick",     "allow_unchecked", "inject", "timeout", "accept"};

/// Adds NAME=VALUE, in place of an earlier value for that name.
void assign(std::vector<std::string>& assignments, const std::string& assignment) {
  const auto name_in = [](std::string_view whole) { return whole.substr(0, whole.rfind('=')); };
  std::erase_if(assignments, [&](const std::string& other) { return name_in(other) == name_in(assignment); });
  assignments.push_back(assignment);
}

/// Sets in `request` what the command line gave.
void overlay(CheckRequest& request, const CheckRequest& given) {
  const CheckRequest defaults = std::exchange(request, given);
  const CheckRequest unset;
  const auto fall_back = [&](auto... fields) {
    ((request.*fields = given.*fields == unset.*fields ? defaults.*fields : given.*fields), ...);
  };
  using R = CheckRequest;
  fall_back(&R::candidates, &R::reference, &R::candidate_model, &R::atol, &R::rtol, &R::config, &R::allow, &R::quick,
            &R::allow_unchecked, &R::inject, &R::timeout);
  request.inputs = defaults.inputs;
  if (!given.inputs.path.empty()) request.inputs.path = given.inputs.path;
  if (given.inputs.seed != 0) request.inputs.seed = given.inputs.seed;
  if (given.inputs.samples) request.inputs.samples = given.inputs.samples;
  for (const auto list : {&InputRequest::dims, &InputRequest::shapes, &InputRequest::ranges}) {
    for (const std::string& assignment : given.inputs.*list) assign(request.inputs.*list, assignment);
  }
}

/// A value in a suite, which can say where it stands.
class Entry {
 public:
  Entry(const std::string& file, std::string_view key, const toml::node& node) : file_(file), key_(key), node_(node) {}

  const std::string& key() const { return key_; }

  void expect(bool condition, std::string_view what) const {
    require(condition, "{}:{}: '{}' must {}", file_, node_.source().begin.line, key_, what);
  }

  /// With `known`, no other key is allowed.
  std::vector<Entry> members(const std::vector<std::string>& known = {}) const {
    expect(node_.is_table(), "be a table");
    std::vector<Entry> entries;
    for (const auto& [key, value] : *node_.as_table()) {
      require(known.empty() || std::ranges::count(known, key.str()) > 0, "{}:{}: there is no key '{}' here{}", file_,
              key.source().begin.line, key.str(), suggestion(key.str(), known));
      entries.emplace_back(file_, key.str(), value);
    }
    return entries;
  }

  /// A single value counts as a list of one.
  std::vector<Entry> items() const {
    if (!node_.is_array()) return {*this};
    std::vector<Entry> entries;
    for (const toml::node& item : *node_.as_array()) entries.emplace_back(file_, key_, item);
    return entries;
  }

  std::string string() const {
    expect(node_.is_string() && !node_.as_string()->get().empty(), "be text");
    return node_.as_string()->get();
  }

  std::vector<std::string> strings() const {
    std::vector<std::string> values;
    for (const Entry& item : items()) values.push_back(item.string());
    return values;
  }

  bool boolean() const {
    expect(node_.is_boolean(), "be true or false");
    return node_.as_boolean()->get();
  }

  std::int64_t integer(std::int64_t least) const {
    expect(node_.is_integer() && node_.as_integer()->get() >= least, text("be an integer from {} up", least));
    return node_.as_integer()->get();
  }

  double amount() const {
    const double value = node_.value_or(-1.0);
    expect(node_.is_number() && std::isfinite(value) && value >= 0, "be a number from 0 up");
    return value;
  }

  /// As on the command line: [1, 3] is "1x3".
  std::string typed(std::string_view separator) const {
    std::vector<std::string> parts;
    for (const Entry& item : items()) {
      const toml::node& node = item.node_;
      expect(node.is_number() || node.is_string(), "be a number, a list of numbers or text");
      parts.push_back(node.is_string()    ? item.string()
                      : node.is_integer() ? std::to_string(node.as_integer()->get())
                                          : text("{}", node.as_floating_point()->get()));
    }
    return join(parts, separator);
  }

  /// Paths in a suite are relative to it.
  std::string beside(const std::string& path) const { return fs::path(file_).parent_path() / path; }
  std::string path() const { return beside(string()); }

  std::string spec() const {
    Spec spec = Spec::parse(string());
    if (spec.keys.contains("dir")) spec.keys["dir"] = beside(spec.get("dir"));
    if (spec.get("lib").find('/') != std::string::npos) spec.keys["lib"] = beside(spec.get("lib"));
    return spec.to_string();
  }

 private:
  const std::string& file_;
  std::string key_;
  const toml::node& node_;
};

FindingKind read_kind(const Entry& entry) {
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(FindingKind::Crash); ++i) {
    if (names.emplace_back(name_of(static_cast<FindingKind>(i))) == entry.string()) return static_cast<FindingKind>(i);
  }
  entry.expect(false, "be one of " + join(names, ", "));
  return {};
}

Acceptance read_acceptance(const Entry& table) {
  Acceptance acceptance;
  for (const Entry& entry : table.members({"nodes", "ops", "kind", "candidate", "reason"})) {
    if (entry.key() == "nodes") acceptance.nodes = entry.strings();
    if (entry.key() == "ops") acceptance.ops = entry.strings();
    if (entry.key() == "kind") acceptance.kind = read_kind(entry);
    if (entry.key() == "candidate") acceptance.label = entry.string();
    if (entry.key() == "reason") acceptance.reason = entry.string();
  }
  table.expect(!acceptance.nodes.empty() || !acceptance.ops.empty(), "name 'nodes' or 'ops'");
  return acceptance;
}

void read_input_option(const Entry& entry, InputRequest& inputs) {
  const auto assign_all = [&](std::vector<std::string>& to, std::string_view separator) {
    for (const Entry& member : entry.members()) assign(to, member.key() + "=" + member.typed(separator));
  };
  const std::string& key = entry.key();
  if (key == "inputs") inputs.path = entry.path();
  if (key == "dims") assign_all(inputs.dims, ",");
  if (key == "shapes") assign_all(inputs.shapes, "x");
  if (key == "ranges") assign_all(inputs.ranges, ":");
  if (key == "seed") inputs.seed = entry.integer(0);
  if (key == "samples") {
    entry.expect(entry.integer(1) <= 65536, "be at most 65536");
    inputs.samples = static_cast<int>(entry.integer(1));
  }
}

void read_option(const Entry& entry, Job& job) {
  CheckRequest& request = job.request;
  const std::string& key = entry.key();
  read_input_option(entry, request.inputs);
  if (key == "candidates") {
    request.candidates.clear();
    for (const Entry& item : entry.items()) request.candidates.push_back(item.spec());
    entry.expect(!request.candidates.empty(), "name at least one executor");
  }
  if (key == "reference") request.reference = entry.spec();
  if (key == "candidate_model") request.candidate_model = entry.path();
  if (key == "atol") request.atol = entry.amount();
  if (key == "rtol") request.rtol = entry.amount();
  if (key == "config") request.config = entry.path();
  if (key == "allow") request.allow = entry.strings();
  if (key == "quick") request.quick = entry.boolean();
  if (key == "allow_unchecked") request.allow_unchecked = entry.boolean();
  if (key == "inject") request.inject = entry.strings();
  if (key == "timeout") {
    entry.expect(entry.amount() > 0 && entry.amount() < 1e9, "be a positive number of seconds");
    request.timeout = entry.amount();
  }
  if (key == "accept") {
    for (const Entry& item : entry.items()) job.accept.push_back(read_acceptance(item));
  }
}

/// One job, or one for each model in a folder.
std::vector<Job> read_model(const Entry& table, Job job) {
  std::vector<std::string> known = kOptionKeys;
  known.insert(known.end(), {"path", "name"});
  // Where every name is this model's own, one that it lacks is a mistake.
  const CheckRequest& request = job.request;
  job.request.inputs.many_models = !request.inputs.dims.empty() || !request.inputs.shapes.empty() ||
                                   !request.inputs.ranges.empty() || !request.inject.empty() || !request.config.empty();
  fs::path written;
  for (const Entry& entry : table.members(known)) {
    if (entry.key() == "path") {
      written = fs::path(entry.string()).lexically_normal();
      job.request.model = entry.path();
    }
    if (entry.key() == "name") job.name = entry.string();
    read_option(entry, job);
  }
  table.expect(!written.empty(), "have a 'path'");
  if (!written.has_filename()) written = written.parent_path();
  if (job.name.empty()) job.name = written.is_absolute() ? written.filename() : written;
  std::error_code missing;
  if (!fs::is_directory(job.request.model, missing) || is_test_folder(job.request.model)) return {job};
  job.request.inputs.many_models = true;
  std::vector<Job> jobs;
  for (const std::string& name : find_models(job.request.model)) {
    jobs.push_back(job);
    jobs.back().name = (fs::path(job.name) / name).lexically_normal();
    jobs.back().request.model = fs::path(job.request.model) / name;
  }
  table.expect(!jobs.empty(), text("have a 'path' with models, and {} holds no .onnx file", job.request.model));
  return jobs;
}

toml::table parse(const std::string& path) {
  try {
    return toml::parse(read_text(path));
  } catch (const toml::parse_error& error) {
    fail("{}:{}: is not TOML: {}", path, error.source().begin.line, error.description());
  }
}

}  // namespace

std::vector<Job> read_suite(const std::string& path, const CheckRequest& shared) {
  const toml::table root = parse(path);
  if (const toml::node* node = root.get("version")) {
    const std::int64_t version = Entry(path, "version", *node).integer(1);
    require(version <= kSuiteVersion,
            "{}: is a suite of version {}, and this nodediff reads up to {}; upgrade nodediff", path, version,
            kSuiteVersion);
  }
  Job defaults{.origin = fs::path(path).filename()};
  std::vector<Entry> models;
  for (const Entry& entry : Entry(path, "suite", root).members({"version", "defaults", "model"})) {
    if (entry.key() == "model") models = entry.items();
    if (entry.key() != "defaults") continue;
    for (const Entry& option : entry.members(kOptionKeys)) read_option(option, defaults);
  }
  require(!models.empty(), "{}: has no [[model]]", path);
  overlay(defaults.request, shared);

  std::vector<Job> jobs;
  std::set<std::string> names;
  for (const Entry& model : models) {
    for (Job& job : read_model(model, defaults)) {
      model.expect(names.insert(job.name).second, text("have a 'name' of its own, as '{}' is taken", job.name));
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

}  // namespace nodediff::zoo
