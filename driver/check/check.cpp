#include "driver/check/check.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <set>

#include "driver/candidates/candidates.h"
#include "driver/check/converted.h"
#include "driver/check/coverage.h"
#include "driver/check/explain.h"
#include "driver/check/recorded.h"
#include "driver/inputs/inputs.h"
#include "driver/isolation/supervisor.h"
#include "driver/options/config.h"
#include "driver/options/scoped_limits.h"
#include "driver/reproduce/reproduce.h"
#include "engine/decode/decode.h"
#include "engine/decode/decoder.h"
#include "engine/evaluate/forced_branches.h"
#include "engine/platform/files.h"
#include "engine/platform/interrupt.h"
#include "engine/search/range_pass.h"
#include "engine/support/random.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/loss.h"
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

std::string forms_of(const Sample& sample) {
  std::string forms;
  for (const Value& input : sample.inputs) forms += describe(input);
  return forms;
}

class Check {
 public:
  Check(const CheckRequest& request, const Progress& progress, const Stop& stop)
      : request_(request), progress_(progress), stop_(stop), candidates_(name_candidates(request)) {}

  CheckResult run() {
    load();
    result_ = {.model = request_.model,
               .seed = request_.inputs.seed,
               .reference = request_.reference,
               .quick = request_.quick};
    settings_ = settings_of(request_, *graph_);
    for (const auto& graph : {graph_, converted_}) {
      if (graph) append_new(result_.warnings, import_warnings(*graph));
    }
    require_plantable_faults();
    settings_.stopped = [this] { return is_stopped(); };
    if (open_inputs() && oracle_ != nullptr) check_samples();
    if (stopped_) note_stop();
    // Explanations and reproducers add no verdict, so the check is whole without them.
    const Stop is_late = [this] { return must_stop(); };
    // Generated inputs say nothing of how well a quantised copy was calibrated.
    const Loss loss = converted_ ? loss_of({whole_window(*graph_), whole_window(*converted_)}) : Loss::None;
    const bool uncalibrated = loss == Loss::Quantised && source_->is_generated();
    const Lossy lossy = loss == Loss::None ? Lossy::AsFitted : uncalibrated ? Lossy::No : Lossy::Yes;
    for (NamedCandidate& candidate : candidates_) {
      if (candidate.executor && candidate.samples > 0 && has_unreached_branches(*graph_, candidate.result))
        add_remark(candidate.result, remark(Code::BranchNotRun));
      candidate.executor.reset();
      copy_.add_to(candidate.result);
      explain_findings(request_, *graph_, candidate.result, is_late, lossy);
    }
    if (stored_.samples > 0) explain_findings(request_, *graph_, stored_.result, is_late);
    if (!request_.repro.empty()) reproduce(request_, settings_, candidates_, stored_, is_late);
    return conclude();
  }

 private:
  bool must_stop() const {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
    return was_interrupted() || (request_.time > 0 && spent.count() >= request_.time) || (stop_ && stop_());
  }

  /// Asked before each piece of work, so once this has held, some of it was left out.
  bool is_stopped() {
    if (must_stop()) stopped_ = true;
    return stopped_;
  }

  void note_stop() {
    const std::string cause = was_interrupted() ? "the check was interrupted before all was tried"
                                                : text("--time {:g} ran out before all was tried", request_.time);
    const auto note = [&](CandidateResult& result) {
      result.problem = result.problem.empty() ? cause : text("{}; {}", cause, result.problem);
      add_remark(result, remark(Code::CutShort));
    };
    for (NamedCandidate& candidate : candidates_) note(candidate.result);
    note(stored_.result);
  }

  void check_samples() {
    if (request_.steps > 0) source_->set_sizes(inputs::kPromptSizes);
    for (int number = 0; number < source_->count() && (number == 0 || !is_stopped()); ++number) {
      const Sample sample = check_with_valid_inputs(number);
      if (request_.steps > 0) decode(sample, number);
    }
    // A later dump may hold more runs than the first.
    for (auto& [candidate, dump] : dumps_) {
      for (int number = source_->count(); number < dump.source->count() && !is_stopped(); ++number)
        dump.check(*candidate, number, nullptr, *oracle_, settings_for(number));
    }
    check_variants();
  }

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
      if (converted) copy_ = Converted(request_.candidate_model);
    });
    start_candidates(candidates_, request_, [this] { return is_stopped(); });
    start_reference();
    models.get();
    converted_ = copy_.graph;
    graph_ = copy_.fitted(graph_);
    for (NamedCandidate& candidate : candidates_) {
      if (copy_.is_broken()) candidate.executor.reset();
    }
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
      reference_ = make_candidate(spec, {}, request_.timeout, [this] { return is_stopped(); });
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

  /// The first dump's inputs feed the executors too. False if the search for a dump's inputs was stopped.
  bool open_inputs() {
    for (NamedCandidate& candidate : candidates_) {
      if (!candidate.is_dump()) continue;
      const Recorded& dump = dumps_.try_emplace(&candidate, candidate.spec, *graph_, request_, settings_).first->second;
      if (!dump.source) return false;
      if (!source_) source_ = dump.source;
    }
    if (!source_) source_ = std::make_shared<InputSource>(*graph_, request_.model, request_.inputs);
    result_.samples = source_->count();
    return true;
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

  Sample check_with_valid_inputs(int number) {
    const CheckSettings settings = settings_for(number);
    Sample sample = source_->sample(number);
    SampleResult checked;
    for (bool valid = false; !valid;) {
      try {
        const bool deployed = !request_.inputs.first_method;
        const bool repeats = deployed && !request_.quick && !executors().empty();
        checked = check_executors(
            sample, settings,
            {.earlier = repeats ? source_->earlier(number, sample) : std::vector<Values>(), .deployed = deployed});
        valid = true;
      } catch (const InvalidInputs& error) {
        source_->recover(number, error.what());
        sample = source_->sample(number);
      }
    }
    for_each_result(checked, sample, number > 0, [&](NamedCandidate& candidate, CandidateResult& result) {
      candidate.add_sample(std::move(result), number);
    });
    if (!dead_) dead_ = checked.dead;
    append_new(result_.notes, checked.notes);
    append_new(result_.warnings, checked.warnings);
    for (NamedCandidate& candidate : candidates_) {
      if (!candidate.is_dump()) continue;
      Recorded& dump = dumps_.at(&candidate);
      dump.check(candidate, number, dump.source == source_ ? &sample.inputs : nullptr, *oracle_, settings);
    }
    if (dump::holds_results(sample.stored, *graph_))
      stored_.add_sample(check_stored(*graph_, sample.stored, sample.inputs, *oracle_, settings), number);
    if (number == 0) result_.inputs = sample.summaries;
    append_new(result_.notes, sample.notes);
    append_new(result_.warnings, sample.warnings);
    return sample;
  }

  void decode(const Sample& prompt, int number) {
    require(!std::ranges::all_of(candidates_, &NamedCandidate::is_dump),
            "--steps needs an executor; a dump cannot decode");
    std::vector<bool> failed;
    for (NamedCandidate& candidate : candidates_) {
      if (candidate.executor) failed.push_back(!candidate.result.findings.empty());
      for (Finding& finding : candidate.result.findings) finding.step = finding.step.value_or(0);
    }
    const auto report = [&](int step, const Values& inputs, SampleResult checked) {
      Sample sample{inputs, prompt.summaries};
      for (std::size_t i = 0; i < inputs.size(); ++i)
        sample.summaries[i] = {sample.summaries[i].name, describe(inputs[i]), text("step {}", step)};
      for_each_result(checked, sample, true, [&](NamedCandidate& candidate, CandidateResult& result) {
        for (Finding& finding : result.findings) finding.step = step;
        for (Remark& noted : std::exchange(result.remarks, {})) add_remark(candidate.result, std::move(noted));
        if (candidate.result.problem.empty()) candidate.result.problem = result.problem;
        merge_variant(candidate.result, std::move(result), number);
      });
      tried_.steps = std::max(tried_.steps, step);
    };
    try {
      check_steps(*graph_, prompt.inputs, request_.steps, *oracle_, executors(), failed, settings_for(number),
                  converted_.get(), report);
    } catch (const inputs::NoDecoder& error) {
      require(request_.inputs.many_models, "{}: {}", request_.model, error.what());
      append_new(result_.notes, {error.what()});
    }
  }

  std::vector<Executor*> executors() const {
    std::vector<Executor*> executors;
    for (const NamedCandidate& candidate : candidates_) {
      if (candidate.executor) executors.push_back(candidate.executor.get());
    }
    return executors;
  }

  /// Throws InvalidInputs if the reference rejects the sample.
  SampleResult check_executors(const Sample& sample, const CheckSettings& settings, SampleOptions options,
                               const Oracle* oracle = nullptr) {
    options.converted = converted_.get();
    try {
      SampleResult checked =
          check_sample(*graph_, sample.inputs, oracle != nullptr ? *oracle : *oracle_, executors(), settings, options);
      ++tried_.sets;
      shapes_.insert(forms_of(sample));
      return checked;
    } catch (const OutOfMemory& error) {
      throw OutOfMemory(text("{}: {}", request_.model, error.what()));
    }
  }

  template <class Visit>
  void for_each_result(SampleResult& checked, const Sample& sample, bool names_inputs, const Visit& visit) {
    auto next = checked.candidates.begin();
    for (NamedCandidate& candidate : candidates_) {
      if (!candidate.executor) continue;
      for (Finding& finding : next->findings)
        finding.inputs = names_inputs ? sample.summaries : std::vector<InputSummary>();
      visit(candidate, *next++);
    }
  }

  /// Tries the inputs that the samples leave out, as far as the user has not fixed them.
  void check_variants() {
    if (executors().empty() || request_.inputs.first_method) return;
    const auto any_result = [&](const auto& holds) {
      return std::ranges::any_of(
          candidates_, [&](const NamedCandidate& candidate) { return candidate.executor && holds(candidate.result); });
    };
    const auto is_unreached = [&] {
      return any_result([&](const CandidateResult& result) { return has_unreached_branches(*graph_, result); });
    };
    const auto sees_nothing = [&] {
      return any_result([](const CandidateResult& result) { return std::ranges::any_of(result.nodes, is_blind); });
    };
    if (source_->is_generated()) {
      const bool was_blind = sees_nothing();
      if (request_.steps > 0) check_variant({.sizes = {inputs::Sizes()}}, true);
      if (!request_.quick) check_variant(inputs::opposite_of(source_->sizes()), true, is_unreached());
      for (const inputs::Variant& variant : inputs::threshold_variants(*graph_, source_->sizes())) {
        if (request_.quick || !check_variant(variant, true, true)) break;
      }
      for (const inputs::Variant& variant : inputs::other_values()) {
        if (sees_nothing() || (!request_.quick && is_unreached() && branches_on_values(*graph_)))
          check_variant(variant, !sees_nothing());
      }
      if (was_blind && !sees_nothing())
        result_.notes.emplace_back("other values were drawn too, for the nodes that saw only NaN or zeros");
      if (!request_.quick && is_unreached()) check_untaken_branches();
      if (!request_.quick && !converted_) check_ranges();
    }
    for (const inputs::Variant& variant :
         request_.inputs.thorough ? inputs::thorough_variants(source_->sizes()) : std::vector<inputs::Variant>())
      check_variant(variant, !variant.sizes.empty());
  }

  CheckSettings settings_for_variants() const {
    CheckSettings settings = settings_;
    settings.measure_drift = false;
    if (progress_)
      settings.progress = [this](std::string_view stage, std::int64_t done, std::int64_t total) {
        progress_(text("{}, other inputs", stage), done, total);
      };
    return settings;
  }

  void add_variant(SampleResult checked, const Sample& sample, std::string_view trigger) {
    for_each_result(checked, sample, true, [&](NamedCandidate& candidate, CandidateResult& result) {
      for (Finding& finding : result.findings) finding.trigger = trigger;
      for (const Remark& noted : result.remarks) {
        if (is(noted, Code::OpenNan)) add_remark(candidate.result, noted);
      }
      merge_variant(candidate.result, std::move(result), 0);
    });
  }

  /// Passes over inputs that the reference rejects, or that there is no memory for.
  template <class Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (const InvalidInputs&) {
      return;
    } catch (const OutOfMemory&) {
      append_new(result_.warnings, {"some other shapes or values were not tried, for want of memory"});
    }
  }

  /// Sizes that have been tried are passed over, unless other values are wanted. Gives whether the variant applies.
  bool check_variant(const inputs::Variant& variant, bool brief, bool for_values = false) {
    bool applies = false;
    bool done = false;
    for (std::size_t choice = 0; choice < std::max<std::size_t>(variant.sizes.size(), 1) && !done && !is_stopped();
         ++choice) {
      attempt([&] {
        const std::optional<Sample> sample = source_->variant(variant, choice);
        applies = applies || sample;
        if (!sample || (!variant.sizes.empty() && !for_values && shapes_.contains(forms_of(*sample)))) return;
        add_variant(check_executors(*sample, settings_for_variants(), {.repeated = false, .brief = brief}), *sample,
                    variant.trigger);
        done = true;
      });
    }
    return applies;
  }

  void check_untaken_branches() {
    std::vector<const CandidateResult*> so_far;
    for (const NamedCandidate& candidate : candidates_) {
      if (candidate.executor) so_far.push_back(&candidate.result);
    }
    const ForcedBranches forced(*graph_, *oracle_, so_far);
    if (!forced.has_work() || is_stopped()) return;
    attempt([&] {
      const Sample sample = source_->sample(0);
      add_variant(check_executors(sample, settings_for_variants(), {.repeated = false, .brief = true}, &forced), sample,
                  "branch");
    });
  }

  void check_ranges() {
    RangePass pass(*graph_, *oracle_, executors(), settings_for_variants());
    for (const inputs::Variant& variant : inputs::scaled_variants()) {
      const auto scale = variant.style == inputs::Style::Tiny ? RangePass::Scale::Small : RangePass::Scale::Large;
      if (!pass.wants(scale) || is_stopped()) continue;
      attempt([&] {
        if (const auto sample = source_->variant(variant, 0))
          add_variant(pass.run(sample->inputs, scale), *sample, variant.trigger);
      });
    }
  }

  CheckResult conclude() {
    if (dead_) result_.warnings.insert(result_.warnings.begin(), *dead_);
    tried_.windows = !request_.quick;
    tried_.repeated = !request_.quick && !request_.inputs.first_method;
    const bool crashed = std::ranges::any_of(candidates_, [](const NamedCandidate& candidate) {
      return std::ranges::any_of(candidate.result.findings, [](const Finding& finding) {
        return finding.kind == FindingKind::Crash || finding.kind == FindingKind::Refused;
      });
    });
    for (NamedCandidate& candidate : candidates_) {
      // Which candidate it was cannot be told, so none of them passes.
      if (!restart_cause().empty() && !crashed && !candidate.is_dump() && candidate.result.problem.empty())
        candidate.result.problem = restart_cause() + ", but not when the check was run again";
      if (candidate.samples == 0) candidate.result.nodes = unchecked_nodes(*graph_, candidate.result.problem);
      candidate.result.status = status_of(candidate.result, request_.allow_unchecked);
      tried_.shapes = static_cast<int>(shapes_.size());
      if (candidate.result.status == Status::Pass)
        add_remark(candidate.result,
                   coverage_of(candidate.result, candidate.is_dump() ? Tried{candidate.samples} : tried_));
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
  const Stop& stop_;
  std::shared_ptr<const Graph> graph_;
  Converted copy_;
  std::shared_ptr<const Graph> converted_;
  std::vector<NamedCandidate> candidates_;
  NamedCandidate stored_{.result = {.label = std::string(kStoredLabel), .spec = std::string(kStoredLabel)}};
  std::map<NamedCandidate*, Recorded> dumps_;
  std::unique_ptr<Executor> reference_;
  std::unique_ptr<Oracle> outside_oracle_;
  /// Null if the reference cannot run here.
  const Oracle* oracle_ = nullptr;
  std::shared_ptr<InputSource> source_;
  CheckSettings settings_;
  CheckResult result_;
  Tried tried_;
  std::set<std::string> shapes_;
  std::optional<std::string> dead_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> stopped_ = false;
};

}  // namespace

CheckResult run_check(const CheckRequest& request, const Progress& progress, const Stop& stop) {
  const ScopedLimits limits(request.threads, request.memory);
  if (!request.repro.empty()) require_writable(request.repro, true);
  const auto free_unless_read = [](Check* check) {
    if (!has_abandoned_calls()) std::default_delete<Check>()(check);
  };
  return std::shared_ptr<Check>(std::make_unique<Check>(request, progress, stop).release(), free_unless_read)->run();
}

}  // namespace nodediff
