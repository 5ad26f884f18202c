#include "driver/mix/mix.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "driver/candidates/candidates.h"
#include "driver/check/converted.h"
#include "driver/inputs/inputs.h"
#include "driver/mix/search.h"
#include "driver/options/scoped_limits.h"
#include "engine/analysis/work.h"
#include "engine/attribution/apportion.h"
#include "engine/attribution/losses.h"
#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/output_files.h"
#include "engine/support/errors.h"
#include "importers/onnx/import.h"
#include "importers/onnx/rewrite.h"

namespace nodediff::mix_precision {
namespace {

namespace fs = std::filesystem;

constexpr int kGeneratedSamples = 3;
/// Passes of the reference over one sample. A check costs ten or more for each sample, and a mix ten checks at most.
constexpr int kPassesPerSample = 16;
constexpr int kFewestPasses = 32;
/// They only fill the report, where nothing need be chosen.
constexpr int kPassesForReport = 8;
/// The search aims above the target by as much as its samples differ, within these decibels.
constexpr double kLeastMargin = 0.5;
constexpr double kMostMargin = 3;
/// How often it aims higher for an executor that falls short.
constexpr int kRetries = 2;
/// `onnx.load` reads a file with one of these extensions as text.
constexpr std::string_view kTextExtensions[]{".json",  ".onnxjson", ".onnxtext",  ".onnxtxt",
                                             ".pbtxt", ".prototxt", ".textproto", ".txtpb"};

/// Nothing unless all are regular files.
std::optional<std::int64_t> bytes_of(const std::vector<std::string>& files) {
  std::int64_t bytes = 0;
  for (const std::string& file : files) {
    std::error_code error;
    bytes += static_cast<std::int64_t>(fs::file_size(file, error));
    if (error) return std::nullopt;
  }
  return bytes;
}

std::vector<std::string> files_of(const Graph& graph) {
  std::vector<std::string> files = weight_files(graph);
  files.push_back(file_of(graph));
  return files;
}

/// The model and its weights, where a link leads.
class Output {
 public:
  explicit Output(const std::string& path)
      : path_(!is_stream(path) && fs::is_symlink(path) ? fs::weakly_canonical(path) : fs::path(path)),
        name_(path_.filename()) {}

  std::string data_path() const { return path_.string() + ".data"; }

  void require_replaceable() const {
    if (is_stream(path_)) return;
    const OutputFiles earlier = files();
    earlier.require_replaceable(name_);
    earlier.require_replaceable(name_ + ".data");
    require(earlier.owns(name_) || !earlier.owns(name_ + ".data"),
            "{}: its model is gone, and may still read it under another name; remove it or choose another name",
            data_path());
  }

  /// Gives the files written.
  std::vector<std::string> save(const Graph& model, bool apart) const {
    if (is_stream(path_)) return save_model(model, path_, false);
    require_replaceable();
    std::vector<std::string> written;
    files().replace([&](const fs::path& stage) { written = save_model(model, stage / name_, apart); });
    for (std::string& file : written) file = path_.parent_path() / fs::path(file).filename();
    return written;
  }

 private:
  OutputFiles files() const { return {path_.has_parent_path() ? path_.parent_path() : ".", "mix " + name_}; }

  fs::path path_;
  std::string name_;
};

class Mix {
 public:
  Mix(const Request& request, const Progress& progress)
      : request_(request), check_(request.check), output_(request.output), progress_(progress) {}

  Result run() {
    load();
    read_samples();
    result_.searched = static_cast<int>(known_.size() - (known_.size() > 1 ? (known_.size() + 2) / 3 : 0));
    while (choose() && !verify()) {
    }
    std::ranges::copy(mixture_->warnings, std::back_inserter(result_.warnings));
    std::ranges::copy(mixture_->notes, std::back_inserter(result_.notes));
    candidates_.clear();
    if (!result_.problem.empty()) return std::move(result_);
    if (result_.held_out == 0)
      result_.warnings.emplace_back("no sample was left to verify the model on; give more with --inputs");
    result_.files = output_.save(*model_, !weight_files(copy_.graph ? *copy_.graph : *graph_).empty());
    result_.bytes = bytes_of(result_.files);
    result_.status = Status::Pass;
    return std::move(result_);
  }

 private:
  void load() {
    const bool repairs = !check_.candidate_model.empty();
    require(!repairs || request_.to.empty(), "--to converts the model and --candidate-model repairs a copy; give one");
    require(!repairs || !request_.headroom, "--headroom is for a conversion, and --candidate-model repairs a copy");
    result_ = {.model = check_.model,
               .to = repairs || !request_.to.empty() ? request_.to : "f16",
               .candidate_model = check_.candidate_model,
               .min_sqnr = check_.min_sqnr.value_or(kDefaultSqnr)};
    graph_ = import_model(model_file(check_.model), {.infer_types = repairs});
    if (repairs) copy_ = Converted(check_.candidate_model);
    require(!copy_.is_broken(), "{}: is invalid, as 'nodediff check --candidate-model' shows", check_.candidate_model);
    graph_ = copy_.fitted(graph_);
    pins_ = pinned_nodes(*graph_, request_.keep);
    result_.model_bytes = bytes_of(files_of(*graph_));
    if (repairs) result_.candidate_model_bytes = bytes_of(files_of(*copy_.graph));
    result_.nodes = count_nodes(*graph_);
    result_.warnings = import_warnings(*graph_);
    require_harmless_output();
    if (!check_.candidates.empty()) candidates_ = name_candidates(check_);
    require(std::ranges::none_of(candidates_, &NamedCandidate::is_dump), "a dump cannot run the mixed model");
    start_candidates(candidates_, check_);
    for (const NamedCandidate& candidate : candidates_) {
      if (!candidate.executor) unsupported("{}: {}", candidate.result().label, candidate.result().problem);
    }
  }

  void require_harmless_output() const {
    const std::string& output = request_.output;
    require(output != "-", "--output must name a file");
    require_writable(output);
    require(std::ranges::count(kTextExtensions, extension_of(output)) == 0,
            "{}: the model is written in ONNX's binary format, and this name stands for text; end it in .onnx", output);
    const std::string data = output_.data_path();
    std::error_code missing;
    for (const auto& graph : {graph_, copy_.graph}) {
      if (!graph) continue;
      for (const std::string& file : files_of(*graph)) {
        require(!fs::equivalent(file, output, missing) && !fs::equivalent(file, data, missing),
                "{}: is an input, so it is not overwritten; choose another name", file);
      }
    }
    output_.require_replaceable();
  }

  void read_samples() {
    InputRequest inputs = check_.inputs;
    if (!inputs.samples && InputSource(*graph_, check_.model, inputs).is_generated())
      inputs.samples = kGeneratedSamples;
    InputSource source(*graph_, check_.model, inputs);
    if (source.is_generated())
      result_.warnings.emplace_back(
          "the inputs were generated, and real ones reach other ranges; give some with --inputs before you use this "
          "model");
    while (std::ssize(known_) < source.count()) {
      const int number = static_cast<int>(known_.size());
      const Sample sample = source.sample(number);
      count_pass();
      try {
        known_.push_back(store_.add(*graph_, sample.inputs, run_reference(*graph_, sample.inputs)));
      } catch (const InvalidInputs& error) {
        source.recover(number, error.what());
      }
      for (const std::string& warning : sample.warnings) {
        if (std::ranges::count(result_.warnings, warning) == 0) result_.warnings.push_back(warning);
      }
    }
  }

  int passes() const { return std::max(kFewestPasses, kPassesPerSample * static_cast<int>(known_.size())); }

  void count_pass() {
    ++passes_made_;
    if (progress_) progress_("passes", passes_made_, std::max(passes_made_ + 1, 3 * passes()));
  }

  void make_mixture() {
    // The headroom holds for every sample, so those that are held out of the search give their ranges too.
    const auto noise = [this](const Graph& model) {
      count_pass();
      return noise_of(unless_exact(worst_of(measure(*graph_, *mixture_, known_.front(), model))));
    };
    const NarrowingRules rules{result_.to == "f16" ? DType::Float16 : DType::BFloat16,
                               request_.headroom.value_or(kDefaultHeadroom), pins_};
    mixture_ = copy_.graph ? repair(*graph_, *copy_.graph, known_.front().inputs,
                                    {.quick = true, .progress = progress_}, pins_, passes())
                           : narrowing(*graph_, known_, rules, noise);
    ranked_ = false;
    search_.emplace(*graph_, *mixture_, std::span(known_).first(result_.searched), [this] { count_pass(); });
    result_.before = search_->attempt({});
    mixture_->settle();
  }

  /// Gives whether there is a model to verify.
  bool choose() {
    if (!search_) make_mixture();
    std::optional<Items> precise = search_->forced();
    const double target = result_.min_sqnr + shortfall_;
    result_.after = search_->attempt(*precise);
    const bool suffices = result_.after.sqnr.value_or(INFINITY) >= target;
    margin_ = suffices ? 0 : std::clamp(search_->spread(), kLeastMargin, kMostMargin);
    if (!suffices && !std::exchange(ranked_, true)) mixture_->rank(passes());
    if (!ranked_) mixture_->rank(kPassesForReport);
    if (!suffices) precise = search_->cheapest(target + margin_, passes());
    // The margin is a precaution, and no reason to give up.
    if (!suffices && !is_lossy(precise)) precise = search_->cheapest(result_.min_sqnr, passes());
    if (!suffices && precise) result_.after = search_->attempt(*precise);
    result_.attempts = search_->attempts;
    result_.losses = mixture_->parts;
    for (const std::int32_t part : precise.value_or(Items())) result_.losses[part].keep_precise = true;
    sort_by_effect(result_.losses);
    if (!is_lossy(precise)) return give_up(why_no_model(precise.has_value()));
    result_.kept = mixture_->kept(*precise).nodes;
    result_.headroom = mixture_->headroom(*precise);
    model_ = mixture_->model(*precise);
    return true;
  }

  bool is_lossy(const std::optional<Items>& precise) const {
    return precise && precise->size() < mixture_->parts.size();
  }

  std::string why_no_model(bool reached) const {
    if (mixture_->parts.empty())
      return copy_.graph ? "the converted model has no lossy stretch"
                         : "no node that ran has both a float32 form and one in " + result_.to;
    if (search_->forced().size() == mixture_->parts.size())
      return "every node must stay precise, for its range, its role or --keep";
    if (reached || !copy_.graph)
      return text("{:g} dB is reached only with every node precise, as in the original", result_.min_sqnr);
    return text("{:g} dB is not reached even with every lossy stretch restored; see 'nodediff check --candidate-model'",
                result_.min_sqnr);
  }

  bool give_up(std::string problem) {
    result_.problem = std::move(problem);
    result_.kept.clear();
    result_.headroom.reset();
    result_.held_out_sqnr.clear();
    result_.outputs.clear();
    return false;
  }

  /// Gives whether the work is over. A sample that fails joins the search, and an executor that does raises its aim.
  bool verify() {
    result_.held_out = static_cast<int>(known_.size()) - result_.searched;
    result_.outputs.clear();
    result_.held_out_sqnr.clear();
    const std::size_t first = result_.held_out > 0 ? result_.searched : 0;
    for (std::size_t i = first; i < known_.size(); ++i) {
      count_pass();
      const std::vector<Agreement> agreements = measure(*graph_, *mixture_, known_[i], *model_);
      merge_agreements(result_.outputs, agreements, static_cast<int>(i - first));
      if (result_.held_out > 0) result_.held_out_sqnr.push_back(unless_exact(worst_of(agreements)));
      if (result_.held_out == 0 || worst_of(agreements) >= result_.min_sqnr) continue;
      result_.notes.push_back(text("a sample that was held out gave {} at first, and joined the search",
                                   quality_text(worst_of(agreements))));
      std::vector<Known> reordered{known_[i]};
      for (std::size_t other = 0; other < known_.size(); ++other) {
        if (other != i) reordered.push_back(known_[other]);
      }
      search_.reset();
      known_ = std::move(reordered);
      ++result_.searched;
      return false;
    }
    result_.sqnr = unless_exact(worst_of(result_.outputs));
    // A search also finds the luck of its own samples. The others show how much, and it makes up for that once.
    const double lacking = result_.min_sqnr + margin_ - worst_of(result_.outputs);
    if (result_.held_out > 0 && lacking > 0 && shortfall_ == 0) {
      shortfall_ = lacking;
      return false;
    }
    result_.candidates.clear();
    for (const NamedCandidate& candidate : candidates_) result_.candidates.push_back(run_on(candidate));
    for (const Verification& run : result_.candidates) {
      if (!run.problem.empty()) return !give_up(text("{} cannot run the mixed model: {}", run.label, run.problem));
      if (run.sqnr.value_or(INFINITY) >= result_.min_sqnr) continue;
      if (++retries_ > kRetries || run.sqnr == kNoAgreement)
        return !give_up(text("{} gives {}, where the reference gives {}; 'nodediff check' finds where they part",
                             run.label, quality_text(run.sqnr), quality_text(result_.sqnr)));
      shortfall_ = result_.after.sqnr.value_or(result_.min_sqnr) - *run.sqnr + kLeastMargin;
      return false;
    }
    return true;
  }

  Verification run_on(const NamedCandidate& candidate) const {
    Window window = whole_window(*model_);
    window.untouched = false;
    Values constants;
    for (const ValueId edge : window.constants) constants.push_back(model_->edges[edge].constant);
    Verification run{candidate.result().label, candidate.executor->traits().version};
    double worst = INFINITY;
    for (const Known& known : known_) {
      const auto outputs =
          execute(*candidate.executor, window, inputs_for(*mixture_, *model_, known.inputs), constants);
      if (!outputs) return {run.label, run.version, kNoAgreement, outputs.failure().message};
      worst = std::min(worst, worst_of(agreements_of(*graph_, *mixture_, known, outputs->values)));
    }
    run.sqnr = unless_exact(worst);
    return run;
  }

  const Request& request_;
  const CheckRequest& check_;
  const Output output_;
  const Progress& progress_;
  std::shared_ptr<const Graph> graph_;
  Converted copy_;
  Pins pins_;
  std::vector<NamedCandidate> candidates_;
  SampleStore store_;
  /// Those of the search come first.
  std::vector<Known> known_;
  std::unique_ptr<Mixture> mixture_;
  std::optional<Search> search_;
  std::shared_ptr<const Graph> model_;
  bool ranked_ = false;
  double margin_ = 0;
  /// How much worse than the search an executor or the other samples did, in decibels.
  double shortfall_ = 0;
  int retries_ = 0;
  int passes_made_ = 0;
  Result result_;
};

}  // namespace

Result run_mix(const Request& request, const Progress& progress) {
  const ScopedLimits limits(request.check.threads, request.check.memory);
  return Mix(request, progress).run();
}

}  // namespace nodediff::mix_precision
