#include "engine/decode/decode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>

#include "engine/arithmetic/candidates.h"
#include "engine/arithmetic/shadow.h"
#include "engine/decode/decoder.h"
#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/platform/memory.h"
#include "engine/support/errors.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/deployment.h"
#include "engine/trial/whole_run.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;
using Tokens = std::vector<std::int64_t>;

/// The inputs of earlier steps, which a fault of state needs, get one part in so many of the memory.
constexpr std::size_t kHistoryInMemory = 32;

/// Keeps the first model that it is given loaded, and runs that for every later one.
class Resident final : public Executor {
 public:
  explicit Resident(Executor& executor) : executor_(executor) {}

  ExecutorTraits traits() const override { return executor_.traits(); }
  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    if (!plan_) {
      window_ = window;
      auto loaded = executor_.prepare(window_, inputs, constants);
      if (!loaded) return loaded;
      plan_ = std::move(*loaded);
      ++loads;
    }
    return std::unique_ptr<Plan>(std::make_unique<Loan>(*plan_));
  }
  void unload() { plan_.reset(); }

  int loads = 0;

 private:
  struct Loan : Plan {
    explicit Loan(Plan& lent) : plan(lent) {}
    Result<Outputs> run(std::span<const Value> inputs) override {
      Result<Outputs> outputs = plan.run(inputs);
      // The next run may reuse the plan's buffers.
      if (outputs) std::ranges::transform(outputs->values, outputs->values.begin(), copy_of);
      return outputs;
    }
    Plan& plan;
  };

  Executor& executor_;
  Window window_;
  std::unique_ptr<Plan> plan_;
};

/// One executor on its way through the steps.
struct Track {
  explicit Track(Executor& executor) : resident(executor) {}
  Resident resident;
  std::unique_ptr<Source> source;
  /// A wrong run of the whole model is no news, since it has a finding or an accepted error.
  bool errs = false;
  /// The inputs with its own cache in them; none once it has lost that.
  Values own;
  /// The relative error that its own cache may have by now. Independent roundings add in quadrature.
  double allowed_error = 0;
  bool chose_otherwise = false;
};

/// What one step on an executor's own cache showed.
struct OwnStep {
  std::optional<Remark> other_token;
  std::optional<Finding> build_up;
};

/// The largest relative error of any output, and that output.
std::pair<double, std::size_t> worst_error(const Values& actual, const Values& expected) {
  std::pair<double, std::size_t> worst;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!expected[i].is_tensor() || !is_real(expected[i].dtype()) || compare_form(expected[i], actual[i]).fault)
      continue;
    const double error = relative_error(expected[i].tensor(), actual[i].tensor());
    if (error > worst.first) worst = {error, i};
  }
  return worst;
}

class Decoding {
 public:
  Decoding(const Graph& graph, const Oracle& oracle, std::span<Executor* const> executors,
           const CheckSettings& settings, const Graph* converted)
      : graph_(graph),
        structure_(graph),
        oracle_(oracle),
        executors_(executors),
        settings_(settings),
        converted_(converted) {}

  void run(const Values& prompt, int steps, const std::vector<bool>& failed, const StepReport& report) {
    for (Executor* executor : executors_) {
      Track& track = tracks_.emplace_back(*executor);
      track.source = source_for(track.resident, graph_, converted_, settings_);
      track.errs = failed[tracks_.size() - 1];
      if (converted_ == nullptr) track.own = prompt;
    }
    Values inputs = prompt;
    for (int step = 0; step <= steps && !settings_.is_stopped(); ++step) {
      settings_.report("steps", step, steps);
      Reference reference(graph_, oracle_);
      reference.pin(graph_.inputs, inputs);
      Values expected;
      try {
        expected = reference.get(graph_.outputs);
      } catch (const MachineTrouble&) {
        throw;
      } catch (const std::runtime_error& error) {
        const Ledger ended({.problem = text("decoding ends before step {}: {}", step, error.what())});
        return report(step, inputs, {std::vector(tracks_.size(), ended)});
      }
      if (!decoder_) decoder_.emplace(graph_, inputs, expected);
      tokens_.push_back(decoder_->chosen(expected));
      report(step, inputs, check_step({graph_, structure_, reference, settings_}, inputs, expected, step == steps));
      remember(inputs);
      inputs = decoder_->next(std::move(inputs), expected, tokens_.back());
    }
  }

 private:
  int step() const { return static_cast<int>(tokens_.size()) - 1; }

  SampleResult check_step(const Context& context, const Values& inputs, const Values& expected, bool last) {
    const Deployment deployment(context, {});
    // Where the whole model cannot tell, the nodes are looked at now and then.
    const bool due = last || std::has_single_bit(static_cast<unsigned>(step()));
    bool suspect = step() == 1;
    std::vector<Trial> trials;
    for (Track& track : tracks_) {
      const auto attempt = [&] {
        return run_trial(*track.source, deployment.cold(), track.source->whole(graph_),
                         track.errs ? Effort::Brief : Effort::Hurried);
      };
      Trial& trial = trials.emplace_back(attempt());
      // A runtime may well take only the shapes that it was loaded for.
      if (trial.outcome() == Outcome::Failed || trial.outcome() == Outcome::Refused) {
        track.resident.unload();
        if (!trial.timed_out() && step() > 0) trial = attempt();
      }
      const bool passed = trial.passed();
      const bool blurred = !passed || trial.judgement().resolution > kFineResolution;
      suspect = suspect || (!passed && !track.errs) || (blurred && due);
      track.errs = track.errs || !passed;
      track.allowed_error = std::hypot(track.allowed_error, trial.judgement().resolution.value_or(0));
    }
    // First, since an executor may hold only one model, and loses its state when the nodes are loaded.
    std::vector<OwnStep> followed(tracks_.size());
    for (std::size_t i = 0; i < tracks_.size(); ++i) follow(tracks_[i], context, trials[i], expected, followed[i]);
    SampleResult result{std::vector<Ledger>(tracks_.size())};
    if (suspect && step() > 0) {
      CheckSettings settings = settings_;
      settings.measure_drift = false;
      result = check_sample(graph_, inputs, oracle_, executors_, settings,
                            {.converted = converted_, .earlier = {history_.begin(), history_.end()}});
    }
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      Ledger& candidate = result.candidates[i];
      // A fault of the step itself is why its own cache went wrong.
      if (followed[i].build_up && candidate.findings().empty()) candidate.add(*followed[i].build_up);
      if (followed[i].other_token) candidate.note(*followed[i].other_token);
      candidate.count(tracks_[i].source->runs.exchange(0), std::exchange(tracks_[i].resident.loads, 0));
    }
    return result;
  }

  /// Runs the step on the executor's own cache, with the reference's tokens so that the two stay comparable.
  void follow(Track& track, const Context& context, const Trial& trial, const Values& expected, OwnStep& result) {
    const WholeRun whole(context, *track.source, trial);
    Values outputs = pick(graph_.outputs, whole.edges, whole.actual);
    if (!track.own.empty() && step() > 0 && trial.question()) {
      Evidence own = trial.question()->evidence;
      own.inputs = pick(own.window.inputs, graph_.inputs, track.own);
      ++track.source->runs;
      if (const Result<Outputs> run = track.source->run(own)) {
        const Values given = pick(graph_.outputs, own.window.outputs, run->values);
        for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs[i] ? given[i] : Value();
      }
    }
    const auto fits = [](const Value& right, const Value& given) { return compare_form(right, given).passed(); };
    if (!std::ranges::equal(expected, outputs, fits)) track.own.clear();
    const Tokens tokens = decoder_->chosen(outputs);
    const auto [given, right] = std::ranges::mismatch(tokens, tokens_.back());
    if (given != tokens.end() && right != tokens_.back().end() && !std::exchange(track.chose_otherwise, true))
      result.other_token = remark(Code::OtherToken, {text("{}", step()), text("{}", *given), text("{}", *right)});
    if (track.own.empty()) return;
    track.own = decoder_->next(std::move(track.own), outputs, tokens_.back());

    const auto [error, output] = worst_error(outputs, expected);
    if (track.errs || step() == 0 || error <= track.allowed_error) return;
    // The model itself may amplify rounding from step to step.
    track.allowed_error = std::max(track.allowed_error, kSigmas * drift_of_a_shadow(*track.source, expected));
    if (error <= track.allowed_error) return;
    track.errs = true;
    result.build_up = build_up_at(graph_.outputs[output], expected[output], error, track.allowed_error);
  }

  double drift_of_a_shadow(const Source& source, const Values& expected) const {
    const Members nodes = whole_window(graph_).nodes;
    const Conditions conditions = source.conditions(nodes);
    Values inputs = history_.front();
    Values outputs(expected.size());
    for (const Tokens& tokens : tokens_) {
      Reference reference(graph_, oracle_);
      reference.pin(graph_.inputs, inputs);
      outputs = reference.get(graph_.outputs);
      CheckSettings settings = settings_;
      settings.seed += &tokens - tokens_.data();
      const Context context{graph_, structure_, reference, settings};
      const auto shadow = run_shadow(context, with_coarsest_format(context, conditions, nodes), nodes, graph_.outputs,
                                     shadow_options(0));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (const auto found = shadow.find(graph_.outputs[i]); found != shadow.end() && found->second.is_tensor())
          outputs[i] = convert(found->second.tensor(), outputs[i].dtype());
      }
      inputs = decoder_->next(std::move(inputs), outputs, tokens);
    }
    return worst_error(outputs, expected).first;
  }

  Finding build_up_at(ValueId edge, const Value& expected, double error, double allowed) const {
    Finding finding{.kind = FindingKind::State,
                    .scope = Scope::Stretch,
                    .tensor = graph_.edges[edge].name,
                    .type = describe(expected),
                    .score = error / allowed};
    if (const NodeId producer = graph_.edges[edge].producer; producer != kAbsent) {
      finding.nodes = {graph_.nodes[producer].name};
      finding.ops = {graph_.nodes[producer].op_type};
    }
    set_diagnoses(finding, {remark(Code::OnOwnCache, {text("{:.1e}", error)})});
    return finding;
  }

  /// The prompt stays, and the latest steps.
  void remember(const Values& inputs) {
    history_.push_back(inputs);
    std::size_t bytes = 0;
    for (const Value& input : inputs) bytes += input.byte_size();
    while (history_.size() > 2 && history_.size() * bytes > memory_limit() / kHistoryInMemory)
      history_.erase(history_.begin() + 1);
  }

  const Graph& graph_;
  Structure structure_;
  const Oracle& oracle_;
  std::span<Executor* const> executors_;
  const CheckSettings& settings_;
  const Graph* converted_;
  std::deque<Track> tracks_;
  std::optional<inputs::Decoder> decoder_;
  /// The reference's choices, by step.
  std::vector<Tokens> tokens_;
  std::deque<Values> history_;
};

}  // namespace

void check_steps(const Graph& graph, const Values& prompt, int steps, const Oracle& oracle,
                 std::span<Executor* const> executors, const std::vector<bool>& failed, const CheckSettings& settings,
                 const Graph* converted, const StepReport& report) {
  Decoding(graph, oracle, executors, settings, converted).run(prompt, steps, failed, report);
}

}  // namespace nodediff
