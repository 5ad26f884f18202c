#include "driver/check.h"

#include <algorithm>
#include <future>
#include <map>

#include "driver/candidates.h"
#include "driver/config.h"
#include "driver/inputs.h"
#include "driver/options/words.h"
#include "driver/reproducer.h"
#include "driver/scoped_limits.h"
#include "driver/supervisor.h"
#include "engine/analysis/pairing.h"
#include "engine/platform/files.h"
#include "engine/search/check.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "engine/trial/outside_reference.h"
#include "executors/cpu/cpu.h"
#include "executors/dump/dump.h"
#include "executors/faulty/faulty.h"
#include "importers/onnx/import.h"

namespace nodediff {
namespace {

void append_new(std::vector<std::string>& to, const std::vector<std::string>& messages) {
  for (const std::string& message : messages) {
    if (std::ranges::count(to, message) == 0) to.push_back(message);
  }
}

/// The original, with the dimensions of its inputs fixed wherever the converted model fixes them. Throws Error unless
/// its inputs can feed the converted model, and the two have an output in common.
std::shared_ptr<const Graph> fitted_to(const Graph& original, const Graph& converted) try {
  const Pairing pairing(original, converted);
  auto fitted = std::make_shared<Graph>(original);
  for (const ValueId input : converted.inputs) {
    const auto& fixed = converted.edges[input].type.dimensions;
    auto& dimensions = fitted->edges[pairing.original_of(input)].type.dimensions;
    if (!dimensions) dimensions = fixed;
    for (std::size_t axis = 0; fixed && axis < fixed->size(); ++axis) {
      if (!(*fixed)[axis].is_open()) (*dimensions)[axis] = (*fixed)[axis];
    }
  }
  return fitted;
} catch (const Error& error) {
  fail("{}: {}", file_of(converted), error.what());
}

class Check {
 public:
  Check(const CheckRequest& request, const Progress& progress)
      : request_(request), progress_(progress), candidates_(name_candidates(request)) {}

  CheckResult run() {
    load();
    result_ = {.model = request_.model,
               .seed = request_.inputs.seed,
               .reference = request_.reference,
               .quick = request_.quick};
    settings_ = settings_of(request_, *graph_);
    require_plantable_faults();
    open_inputs();
    result_.samples = source_->count();
    for (int number = 0; number < source_->count() && oracle_ != nullptr; ++number) check_with_valid_inputs(number);
    for (NamedCandidate& candidate : candidates_) candidate.executor.reset();
    if (!request_.repro.empty()) reproduce();
    return conclude();
  }

 private:
  /// A dump, with the inputs that it was made from.
  struct Dump {
    std::vector<Binding> tensors;
    std::shared_ptr<InputSource> inputs;
  };

  /// Reading the model and loading the executors' libraries take about as long as each other.
  void load() {
    const bool has_dump = std::ranges::any_of(candidates_, &NamedCandidate::is_dump);
    require(!has_dump || request_.candidate_model.empty(),
            "a dump cannot run --candidate-model; check it against the model that made it");
    const bool converted = !request_.candidate_model.empty();
    // Inferring types forks, which must not meet a library that is half loaded.
    const bool at_once = thread_count() > 1 && !has_dump && !converted;
    auto models = std::async(at_once ? std::launch::async : std::launch::deferred, [&] {
      graph_ = import_model(model_file(request_.model), {.infer_types = has_dump || converted});
      if (converted) converted_ = import_model(model_file(request_.candidate_model), {.infer_types = true});
    });
    start_candidates(candidates_, request_);
    start_reference();
    models.get();
    if (converted_) graph_ = fitted_to(*graph_, *converted_);
    if (reference_) outside_oracle_ = outside_reference(*reference_, cpu::oracle(), *graph_);
    if (reference_) oracle_ = outside_oracle_.get();
  }

  void start_reference() {
    const Spec spec = Spec::parse(request_.reference);
    if (request_.reference == "cpu") {
      oracle_ = &cpu::oracle();
      return;
    }
    try {
      reference_ = make_candidate(spec, {}, request_.timeout);
    } catch (const Unsupported& error) {
      for (NamedCandidate& candidate : candidates_)
        candidate.result.problem = text("the reference cannot run: {}", error.what());
    }
  }

  void require_plantable_faults() const {
    require(request_.inject.empty() || !std::ranges::all_of(candidates_, &NamedCandidate::is_dump),
            "--inject cannot plant a fault in a dump");
    for (const std::string& word : request_.inject) {
      const faulty::Fault fault = faulty::Fault::parse(word);
      if (!request_.inputs.many_models) fault.require_plantable(converted_ ? *converted_ : *graph_);
    }
  }

  /// The first dump's inputs feed the executors too.
  void open_inputs() {
    for (const NamedCandidate& candidate : candidates_) {
      if (!candidate.is_dump()) continue;
      Dump& dump = dumps_[&candidate];
      dump.tensors = dump::open(candidate.spec, *graph_);
      dump.inputs = std::make_shared<InputSource>(*graph_, request_.model, request_.inputs, dump.tensors);
      if (!source_) source_ = dump.inputs;
    }
    if (!source_) source_ = std::make_shared<InputSource>(*graph_, request_.model, request_.inputs);
  }

  CheckSettings settings_for(int number) const {
    CheckSettings settings = settings_;
    if (number > 0) settings.seed = mix(settings.seed, number);
    settings.progress = progress_;
    if (progress_ && source_->count() > 1) {
      settings.progress = [this, number](std::string_view stage, std::int64_t done, std::int64_t total) {
        progress_(text("{}, sample {} of {}", stage, number + 1, source_->count()), done, total);
      };
    }
    return settings;
  }

  void check_with_valid_inputs(int number) {
    const CheckSettings settings = settings_for(number);
    Sample sample = source_->sample(number);
    while (const std::optional<std::string> rejection = check_executors(sample, number, settings)) {
      source_->recover(number, *rejection);
      sample = source_->sample(number);
    }
    for (NamedCandidate& candidate : candidates_) {
      if (!candidate.is_dump()) continue;
      const Dump& dump = dumps_.at(&candidate);
      if (number >= dump.inputs->count()) continue;
      const Values inputs = dump.inputs == source_ ? sample.inputs : dump.inputs->sample(number).inputs;
      candidate.add_sample(check_stored(dump.tensors[number], inputs, settings), number);
    }
    if (dump::holds_results(sample.stored, *graph_))
      stored_.add_sample(check_stored(sample.stored, sample.inputs, settings), number);
    if (number == 0) result_.inputs = sample.summaries;
    append_new(result_.notes, sample.notes);
    append_new(result_.warnings, sample.warnings);
  }

  /// Gives the cause if the reference finds the inputs invalid.
  std::optional<std::string> check_executors(const Sample& sample, int number, const CheckSettings& settings) {
    std::vector<Executor*> executors;
    for (const NamedCandidate& candidate : candidates_) {
      if (candidate.executor) executors.push_back(candidate.executor.get());
    }
    if (executors.empty()) return std::nullopt;
    SampleResult checked;
    try {
      checked = check_sample(*graph_, sample.inputs, *oracle_, executors, settings, converted_.get());
    } catch (const OutOfMemory& error) {
      throw OutOfMemory(text("{}: {}", request_.model, error.what()));
    } catch (const InvalidInputs& error) {
      return error.what();
    }
    auto next = checked.candidates.begin();
    for (NamedCandidate& candidate : candidates_) {
      if (candidate.executor) candidate.add_sample(std::move(*next++), number);
    }
    append_new(result_.notes, checked.notes);
    append_new(result_.warnings, checked.warnings);
    return std::nullopt;
  }

  CandidateResult check_stored(const Binding& tensors, const Values& inputs, const CheckSettings& settings) const {
    const dump::StoredRecording recording(tensors, *graph_);
    CandidateResult result = check_recording(*graph_, inputs, *oracle_, recording, settings);
    append_new(result.notes, recording.notes());
    append_new(result.warnings, recording.warnings());
    return result;
  }

  /// What checks a reproducer. A config is left out, since it names nodes that the reproducer lacks.
  CheckRequest request_for_reproducers() const {
    CheckRequest request = request_;
    request.inputs = {.many_models = true};
    request.quick = request.measure_drift = false;
    request.repro.clear();
    request.config.clear();
    if (const std::optional<Tolerance>& tolerance = settings_.tolerances.all) {
      request.atol = tolerance->atol;
      request.rtol = tolerance->rtol;
    }
    return request;
  }

  void reproduce() {
    const auto has_findings = [](const NamedCandidate& candidate) { return !candidate.result.findings.empty(); };
    const bool several = std::ranges::count_if(candidates_, has_findings) > 1;
    CheckRequest again = request_for_reproducers();
    for (NamedCandidate& candidate : candidates_) {
      if (!has_findings(candidate)) continue;
      again.candidates = {candidate.result.spec};
      again.inject = candidate.is_dump() ? std::vector<std::string>() : request_.inject;
      const auto fails = [&](const std::string& path) {
        again.model = path;
        if (converted_) again.candidate_model = path + "/" + std::string(kConvertedFile);
        return !run_check(again).candidates.front().findings.empty();
      };
      std::string folder = candidate.result.label;
      std::ranges::replace_if(folder, [](char letter) { return letter == '/' || letter == '.'; }, '_');
      write_reproducers(candidate.result, several ? request_.repro + "/" + folder : request_.repro, request_.model,
                        reproducer_options(again), fails);
    }
  }

  CheckResult conclude() {
    const bool crashed = std::ranges::any_of(candidates_, [](const NamedCandidate& candidate) {
      return std::ranges::count(candidate.result.findings, FindingKind::Crash, &Finding::kind) > 0;
    });
    for (NamedCandidate& candidate : candidates_) {
      // Which candidate it was cannot be told, so none of them passes.
      if (!restart_cause().empty() && !crashed && !candidate.is_dump() && candidate.result.problem.empty())
        candidate.result.problem = restart_cause() + ", but not when the check was run again";
      if (candidate.samples == 0) candidate.result.nodes = unchecked_nodes(*graph_, candidate.result.problem);
      candidate.result.status = status_of(candidate.result, request_.allow_unchecked);
      result_.candidates.push_back(std::move(candidate.result));
    }
    result_.status = status_of(result_.candidates);
    if (stored_.samples > 0) {
      // Nobody asked for the stored outputs to be checked, so what they leave unchecked decides nothing.
      const auto unchecked = std::ranges::count(stored_.result.nodes, Verdict::Unchecked, &NodeResult::verdict);
      stored_.result.status = status_of(stored_.result, unchecked < std::ssize(stored_.result.nodes));
      if (stored_.result.status == Status::Diverged) result_.status = Status::Diverged;
      result_.candidates.push_back(std::move(stored_.result));
    }
    for (CandidateResult& candidate : result_.candidates) {
      for (Finding& finding : candidate.findings) finding.evidence.reset();
    }
    return std::move(result_);
  }

  const CheckRequest& request_;
  const Progress& progress_;
  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<const Graph> converted_;
  std::vector<NamedCandidate> candidates_;
  NamedCandidate stored_{.result = {.label = std::string(kStoredLabel), .spec = std::string(kStoredLabel)}};
  std::map<const NamedCandidate*, Dump> dumps_;
  std::unique_ptr<Executor> reference_;
  std::unique_ptr<Oracle> outside_oracle_;
  /// Null if the reference cannot run here.
  const Oracle* oracle_ = nullptr;
  std::shared_ptr<InputSource> source_;
  CheckSettings settings_;
  CheckResult result_;
};

}  // namespace

CheckResult run_check(const CheckRequest& request, const Progress& progress) {
  const ScopedLimits limits(request.threads, request.memory);
  if (!request.repro.empty()) require_writable(request.repro, true);
  return Check(request, progress).run();
}

}  // namespace nodediff
