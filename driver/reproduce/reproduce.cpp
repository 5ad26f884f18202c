#include "driver/reproduce/reproduce.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "driver/check/check.h"
#include "driver/options/words.h"
#include "driver/report/escape.h"
#include "driver/report/summary.h"
#include "driver/reproduce/reproducer.h"
#include "engine/platform/files.h"
#include "engine/platform/output_files.h"
#include "engine/support/text.h"
#include "engine/trial/question.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestName = 48;
constexpr std::string_view kHuntWriter = "hunt --repro";

std::string name_for(const Finding& finding) {
  const std::string name = finding.nodes.empty() ? "model" : plain_name(finding.nodes.front());
  return finding.nodes.size() > 1 ? name + "-" + plain_name(finding.nodes.back()) : name;
}

/// The executor as it must be named in another folder. A command that names a file here is run from here.
std::string from_anywhere(const std::string& typed) {
  const Spec spec = Spec::parse(typed);
  Spec moved = spec.relative_to(fs::current_path());
  const auto lies_here = [](const std::string& word) {
    std::error_code ignored;
    return word.find("PWD") != std::string::npos ||
           (fs::path(word).is_relative() && (fs::exists(word, ignored) || fs::exists(word + ".py", ignored)));
  };
  if (spec.keys.contains("cmd") && std::ranges::any_of(spec.paths(), lies_here))
    moved.keys["cmd"] = text("cd {} || exit; {}", shell_quote(fs::current_path().string()), spec.get("cmd"));
  return moved.keys == spec.keys ? typed : moved.to_string();
}

std::string dump_in(const std::string& folder) { return text("dump:dir={}/{}", folder, kActualFolder); }

/// The same check, of what the candidate gave.
CheckRequest of_actual(CheckRequest request) {
  request.candidates = {dump_in(request.model)};
  request.candidate_model.clear();
  request.inject.clear();
  return request;
}

std::string command_for(const CheckRequest& request) {
  std::vector<std::string> words{"nodediff", "check", request.model, "-c", request.candidates.front()};
  if (!request.candidate_model.empty()) words.insert(words.end(), {"--candidate-model", request.candidate_model});
  if (!request.config.empty()) words.insert(words.end(), {"--config", request.config});
  std::ranges::move(reproducer_options(request), std::back_inserter(words));
  std::ranges::transform(words, words.begin(), shell_text);
  return join(words, " ");
}

/// The reproducers of one candidate.
class Reproducers {
 public:
  Reproducers(const CheckRequest& request, const Tolerances& tolerances, NamedCandidate& candidate, Stop stop,
              const Generated* generated = nullptr)
      : request_(request),
        tolerances_(tolerances),
        candidate_(candidate),
        stop_(std::move(stop)),
        generated_(generated),
        writer_(generated != nullptr ? std::string(kHuntWriter)
                                     : text("--repro {} {}", fs::weakly_canonical(fs::absolute(request.model)).string(),
                                            candidate.result().label)) {}

  /// Replaces those that earlier checks of this model and candidate left, but for folders that the user has changed.
  void write(bool under_label) {
    const CandidateResult& result = candidate_.result();
    std::string label = result.label;
    std::ranges::replace_if(label, [](char letter) { return letter == '/' || letter == '.'; }, '_');
    const fs::path top = request_.repro;
    // An earlier fault is known to be gone only if all was checked.
    bool complete = result.problem.empty() && !request_.quick && count_nodes(result, Verdict::Unchecked) == 0;
    for (const Annotation& each : candidate_.ledger.annotations()) {
      const std::string path = write_into(under_label ? top / label : top, name_for(each.finding), each);
      complete = complete && (!path.empty() || !each.finding.evidence);
    }
    if (!complete) return;
    for (const fs::path& parent : {top / label, top}) remove_earlier(parent);
  }

  /// The graph's number keeps it apart from those of other workers and shards.
  std::string write_generated(Finding& finding) {
    std::string name = text("{}-{}-{}", plain_name(candidate_.result().label), name_for(finding), generated_->number);
    if (!generated_->kernel.empty()) name += "-" + plain_name(generated_->kernel);
    return write_into(request_.repro, name, Annotation(finding));
  }

 private:
  bool is_earlier(const fs::path& folder) const {
    return !written_.contains(folder) && OutputFiles(folder, writer_).fill_folder();
  }

  fs::path free_folder(const fs::path& parent, const std::string& name) const {
    fs::path path = parent / name;
    for (int number = 2; fs::exists(fs::symlink_status(path)) && !is_earlier(path); ++number)
      path = parent / text("{}-{}", name, number);
    return path;
  }

  std::string write_into(const fs::path& parent, const std::string& name, const Annotation& annotation) try {
    if (!annotation.finding.evidence) return "";
    const fs::path path = free_folder(parent, name);
    write_one(annotation, path);
    written_.insert(path);
    return path;
  } catch (const std::runtime_error& error) {
    // The verdict stands, and must not be lost for want of its reproducer.
    warn(text("no reproducer for tensor '{}': {}", annotation.finding.tensor, error.what()));
    return "";
  }

  void warn(std::string warning) { candidate_.ledger.warnings().push_back(std::move(warning)); }
  bool is_recording() const { return candidate_.is_dump() || candidate_.result().label == kStoredLabel; }

  void remove_earlier(const fs::path& parent) try {
    std::error_code ignored;
    const std::vector<fs::path> folders(fs::directory_iterator(parent, ignored), {});
    for (const fs::path& folder : folders) {
      if (!is_earlier(folder)) continue;
      fs::remove_all(folder);
      if (parent != request_.repro) fs::remove(parent, ignored);
    }
  } catch (const std::runtime_error& error) {
    warn(text("an earlier reproducer was not removed: {}", error.what()));
  }

  /// What checks the reproducer in this folder.
  CheckRequest request_in(const fs::path& path, const Evidence& evidence, bool has_config) const {
    const std::string folder = path.string().starts_with('-') ? "./" + path.string() : path.string();
    CheckRequest again = request_;
    again.model = folder;
    again.candidates = {is_recording() ? dump_in(folder) : candidate_.result().spec};
    again.candidate_model = evidence.copy ? text("{}/{}", folder, kConvertedFile) : "";
    again.config = has_config ? text("{}/{}", folder, kTolerancesFile) : "";
    again.inputs = {.many_models = true};
    again.quick = again.measure_drift = false;
    again.steps = 0;
    again.time = 0;
    again.repro.clear();
    if (tolerances_.all) {
      again.atol = tolerances_.all->atol;
      again.rtol = tolerances_.all->rtol;
    }
    const std::vector<const Node*> nodes = nodes_within(evidence.copy ? evidence.copy->window : evidence.window);
    std::erase_if(again.inject, [&](const std::string& fault) {
      return is_recording() || std::ranges::count(nodes, fault.substr(0, fault.rfind(':')), &Node::name) == 0;
    });
    return again;
  }

  Rerun rerun(const CheckRequest& request) const {
    if (stop_ && stop_()) return Rerun::Stopped;
    const CandidateResult result = run_check(request, {}, stop_).candidates.front();
    return !result.findings.empty() ? Rerun::Failed : was_cut_short(result) ? Rerun::Stopped : Rerun::Passed;
  }

  /// A dump refuses some values that an executor can give, such as those of another shape. They are kept all the same.
  Rerun rerun_stored(const CheckRequest& request) const try { return rerun(of_actual(request)); } catch (const Error&) {
    return Rerun::Passed;
  }

  void write_one(const Annotation& annotation, const fs::path& path) {
    const Finding& finding = annotation.finding;
    const Evidence& evidence = *finding.evidence;
    bool has_config = false;
    Rerun tried = Rerun::Stopped;
    OutputFiles(path, writer_).replace([&](const fs::path& stage) {
      write_case(stage, evidence);
      const bool has_actual = write_actual(stage, evidence);
      has_config = write_tolerances(stage, evidence, tolerances_);
      tried = rerun(request_in(stage, evidence, has_config));

      CheckRequest inside = request_in(".", evidence, has_config);
      if (!is_recording()) inside.candidates = {from_anywhere(candidate_.result().spec)};
      inside.reference = from_anywhere(inside.reference);
      std::optional<Attempt> stored;
      if (has_actual && !is_recording())
        stored = {command_for(of_actual(inside)), rerun_stored(request_in(stage, evidence, has_config))};
      write_file(stage / "README.md", readme(finding, candidate_.result(), request_.model, {command_for(inside), tried},
                                             stored, generated_));
    });
    if (tried == Rerun::Passed) return warn(text("the reproducer in {} does not fail on its own", path.string()));
    annotation.reproduce = command_for(request_in(path, evidence, has_config));
  }

  const CheckRequest& request_;
  const Tolerances& tolerances_;
  NamedCandidate& candidate_;
  Stop stop_;
  const Generated* generated_;
  std::string writer_;
  std::set<fs::path> written_;
};

}  // namespace

std::string plain_name(std::string_view name) {
  std::string kept;
  for (const char letter : name) {
    const bool plain = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (plain || (!kept.empty() && kept.back() != '_')) kept += plain ? letter : '_';
  }
  return kept.empty() ? "node" : kept.substr(kept.size() - std::min(kept.size(), kLongestName));
}

std::string reproduce_generated(const CheckRequest& request, NamedCandidate& candidate, Finding& finding,
                                const Generated& graph) {
  const Tolerances none;
  return Reproducers(request, none, candidate, {}, &graph).write_generated(finding);
}

void remove_generated_reproducer(const std::string& folder) {
  std::error_code ignored;
  if (OutputFiles(folder, kHuntWriter).fill_folder()) fs::remove_all(folder, ignored);
}

void reproduce(const CheckRequest& request, const CheckSettings& settings, std::span<NamedCandidate> candidates,
               NamedCandidate& stored, const Stop& stop) {
  const auto has_findings = [](const NamedCandidate& candidate) { return !candidate.result().findings.empty(); };
  const auto failing = std::ranges::count_if(candidates, has_findings);
  for (NamedCandidate& candidate : candidates) {
    if (candidate.samples > 0) Reproducers(request, settings.tolerances, candidate, stop).write(failing > 1);
  }
  if (stored.samples > 0) Reproducers(request, settings.tolerances, stored, stop).write(failing > 0);
}

}  // namespace nodediff
