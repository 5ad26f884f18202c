#include "engine/search/node_pass.h"

#include <algorithm>
#include <bit>

#include "engine/ir/statistics.h"
#include "engine/judge/node_judge.h"
#include "engine/search/check.h"
#include "engine/search/schedule.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// A loop's first iterations are all checked node by node, then those at powers of two, and the last.
constexpr std::int64_t kIterationsChecked = 32;
/// Sizes and the like are kept: computing one again would take the tensor that it was read from.
constexpr std::size_t kSmallValue = 1024;

bool holds_nonfinite(const Value& value) { return value.is_tensor() && has_nonfinite(value.tensor()); }

/// One node, from the reference's evaluation to the last candidate's verdict.
struct Job {
  Values inputs;
  Expected expected;
  Window window;
  Values window_inputs;
  Values window_constants;
  /// Candidates with the same arithmetic share one.
  std::vector<std::shared_ptr<NodeJudge>> judges;
};

class Runner {
 public:
  Runner(const Scene& scene, std::deque<Candidate>& candidates, const std::vector<bool>& wanted)
      : scene_(scene),
        graph_(scene.graph),
        candidates_(candidates),
        wanted_(wanted),
        values_(graph_.edges.size()),
        unread_(graph_.edges.size()),
        jobs_(graph_.nodes.size() * candidates.size()),
        missing_(graph_.edges.size(), kAbsent) {
    for (std::size_t edge = 0; edge < graph_.edges.size(); ++edge) {
      unread_[edge] = graph_.edges[edge].readers.size();
      values_[edge] = graph_.edges[edge].constant;
    }
    for (const ValueId input : graph_.inputs) values_[input] = scene.reference.get(input);
    for (NodeId node = 0; node < std::ssize(graph_.nodes); ++node)
      total_ += graph_.is_constant(node) ? 0 : std::ssize(candidates);
  }

  NodePass run() {
    run_schedule(
        scene_.structure, candidates_.size(), [&](NodeId node) { produce(node); },
        [&](NodeId node, std::size_t candidate) { consume(node, candidate); });
    if (!errors_.empty()) throw Error(errors_.begin()->second);
    NodePass pass;
    for (auto& [owner, runs] : bodies_) std::ranges::move(runs, std::back_inserter(pass.bodies));
    if (!nonfinite_.empty()) {
      const Node& node = graph_.nodes[*nonfinite_.begin()];
      pass.warnings.push_back(
          text("the reference itself gives NaN or infinity, first at node '{}' ({}), which may hide faults after it; "
               "try other inputs",
               node.name, node.op_type));
    }
    return pass;
  }

 private:
  void produce(NodeId id) {
    const Node& node = graph_.nodes[id];
    const auto job = std::make_shared<Job>();
    NodeId lost_at = kAbsent;
    {
      const std::scoped_lock lock(mutex_);
      job->inputs = operands_of(node, [&](ValueId input) { return values_[input]; });
      for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
        if (input == kAbsent) continue;
        if (lost_at == kAbsent) lost_at = missing_[input];
        if (--unread_[input] == 0) values_[input] = {};
      }
    }
    if (lost_at != kAbsent)
      return give_up(id, lost_at,
                     text("it depends on node '{}', which nothing here can run", graph_.nodes[lost_at].name));
    frame(id, *job);

    auto expected = evaluate(id, job->inputs);
    if (!expected) {
      const Failure& failure = expected.failure();
      if (failure.kind != Failure::Kind::Unsupported) {
        const std::scoped_lock lock(mutex_);
        errors_[id] = text("node '{}' ({}): {}", node.name, node.op_type, failure.message);
      }
      const bool carried = failure.kind == Failure::Kind::Unsupported && carry_candidate_values(id, *job);
      return give_up(id, carried ? kAbsent : id, failure.message);
    }
    job->expected = std::move(*expected);
    for (std::size_t i = 0; i < node.outputs.size() && !job->window.output_types.empty(); ++i) {
      const auto at = std::ranges::find(job->window.outputs, node.outputs[i]);
      if (at != job->window.outputs.end())
        job->window.output_types[at - job->window.outputs.begin()] = element_type_of(job->expected.values[i]);
    }
    if (!scene_.structure.is_random(id) || !carry_candidate_values(id, *job))
      publish(id, job->expected.values, scene_.structure.is_random(id));
    if (std::ranges::any_of(job->expected.values, holds_nonfinite) &&
        std::ranges::none_of(job->inputs, holds_nonfinite) && !scene_.structure.is_fixed(job->window.outputs.at(0))) {
      const std::scoped_lock lock(mutex_);
      nonfinite_.insert(id);
    }
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      const Conditions conditions = candidates_[i].conditions({});
      std::size_t alike = 0;
      while (candidates_[alike].conditions({}) != conditions) ++alike;
      job->judges.push_back(alike < i
                                ? job->judges[alike]
                                : std::make_shared<NodeJudge>(scene_, id, job->inputs, job->expected, conditions));
      jobs_[id * candidates_.size() + i] = job;
    }
  }

  void frame(NodeId id, Job& job) const {
    const Node& node = graph_.nodes[id];
    const auto value_of = [&](ValueId edge) {
      return job.inputs[std::ranges::find(node.inputs, edge) - node.inputs.begin()];
    };
    job.window = window_of(graph_, {id});
    job.window.output_types.resize(job.window.outputs.size());
    std::ranges::transform(job.window.inputs, std::back_inserter(job.window_inputs), value_of);
    std::ranges::transform(job.window.constants, std::back_inserter(job.window_constants), value_of);
  }

  Result<Expected> evaluate(NodeId id, const Values& inputs) {
    const Node& node = graph_.nodes[id];
    if (std::ranges::count(node.outputs, kAbsent) == std::ssize(node.outputs))
      return Failure{Failure::Kind::Error, "it has no outputs"};
    if (node.bodies.empty()) return scene_.reference.oracle.evaluate(node, inputs, {});
    std::vector<BodyRun> runs;
    bool provisional = false;
    Rounding rounding;
    rounding.on_body = [&](const Graph& body, const Values& body_inputs, std::int64_t iteration) {
      if (provisional) runs.pop_back();
      runs.push_back({id, &body, body_inputs, iteration});
      provisional = iteration >= kIterationsChecked && !std::has_single_bit(static_cast<std::uint64_t>(iteration));
    };
    auto expected = scene_.reference.oracle.evaluate(node, inputs, rounding);
    const std::scoped_lock lock(mutex_);
    bodies_[id] = std::move(runs);
    return expected;
  }

  /// One value per output of the node.
  Values by_output(NodeId id, const Window& window, const Values& values) const {
    Values placed;
    for (const ValueId output : graph_.nodes[id].outputs) {
      const auto at = std::ranges::find(window.outputs, output);
      placed.push_back(at == window.outputs.end() ? Value() : values[at - window.outputs.begin()]);
    }
    return placed;
  }

  /// Where there are no right values, those of the first candidate that can run the node go on.
  bool carry_candidate_values(NodeId id, const Job& job) {
    for (Candidate& candidate : candidates_) {
      const auto run = candidate.run(job.window, job.window_inputs, job.window_constants);
      if (!run) continue;
      Values values = by_output(id, job.window, run->values);
      bool usable = true;
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = values[i].dense();
        usable = usable && (job.expected.values.empty() || !values[i] ||
                            compare_form(job.expected.values[i], values[i]).passed());
      }
      if (!usable) continue;
      publish(id, values, true);
      return true;
    }
    return false;
  }

  void publish(NodeId id, const Values& values, bool for_good) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const ValueId output = graph_.nodes[id].outputs[i];
      if (output == kAbsent) continue;
      const bool small = scene_.structure.is_fixed(output) && values[i].byte_size() <= kSmallValue;
      if (for_good || small || std::ranges::count(graph_.outputs, output) > 0) {
        scene_.reference.pin(output, values[i]);
      } else {
        scene_.reference.offer(output, values[i], wanted_[output]);
      }
      const std::scoped_lock lock(mutex_);
      if (unread_[output] > 0) values_[output] = values[i];
    }
  }

  void give_up(NodeId id, NodeId lost_at, const std::string& reason) {
    for (Candidate& candidate : candidates_) candidate.leave_unchecked(id, reason);
    const std::scoped_lock lock(mutex_);
    for (const ValueId output : graph_.nodes[id].outputs) {
      if (output != kAbsent) missing_[output] = lost_at;
    }
  }

  void consume(NodeId id, std::size_t position) {
    if (const auto job = std::move(jobs_[id * candidates_.size() + position]))
      check(id, *job, candidates_[position], *job->judges[position]);
    if (!scene_.settings.progress) return;
    const std::scoped_lock lock(mutex_);
    scene_.settings.progress("nodes", ++done_, total_);
  }

  void check(NodeId id, const Job& job, Candidate& candidate, NodeJudge& judge) const {
    const auto run_it = [&] { return candidate.run(job.window, job.window_inputs, job.window_constants); };
    const auto run = run_it();
    std::optional<Finding> finding = finding_of_run(run);
    if (!run && !finding) return candidate.leave_unchecked(id, "refused: " + run.failure().message);
    NodeResult& result = candidate.nodes[id];
    bool steady = true;
    if (run) {
      for (const Event& event : run->events) {
        if (event.kind == Event::Kind::Kernel) result.kernel = event.text;
      }
    }
    if (finding) {
      // A second wait for a hang would tell little.
      steady = (!run && run.failure().kind == Failure::Kind::Timeout) || finding_of_run(run_it());
    } else {
      const Values actual = by_output(id, job.window, run->values);
      const NodeVerdict verdict = judge.judge(actual);
      record_figures(result, verdict.outputs.comparison);
      if (verdict.passed()) return acquit(id, verdict, candidate);
      finding = judge.describe(verdict, actual);
      const auto again = run_it();
      steady = again && (std::ranges::equal(again->values, run->values, identical) ||
                         runs_agree(verdict.outputs.comparison,
                                    judge.judge(by_output(id, job.window, again->values)).outputs.comparison));
    }
    if (!steady) call_nondeterministic(*finding);
    if (scene_.settings.keep_evidence) {
      Values expected;
      const std::vector<ValueId>& outputs = graph_.nodes[id].outputs;
      for (const ValueId edge : job.window.outputs)
        expected.push_back(job.expected.values[std::ranges::find(outputs, edge) - outputs.begin()]);
      finding->evidence = std::make_shared<Evidence>(job.window, job.window_inputs, job.window_constants, expected);
    }
    candidate.blame({id}, std::move(*finding));
  }

  void acquit(NodeId id, const NodeVerdict& verdict, Candidate& candidate) const {
    candidate.nodes[id].verdict = Verdict::Match;
    candidate.nodes[id].reason = verdict.reason;
    if (verdict.outputs.comparison.gain > 1) candidate.set_gain(id, verdict.outputs.comparison.gain);
    const bool open = verdict.beyond_budget || verdict.outputs.unsettled_shape ||
                      graph_.nodes[id].op.traits().unordered || scene_.structure.is_random(id);
    candidate.healed[id] = open ? 1 : 0;
  }

  const Scene& scene_;
  const Graph& graph_;
  std::deque<Candidate>& candidates_;
  const std::vector<bool>& wanted_;
  std::mutex mutex_;
  Values values_;
  std::vector<std::size_t> unread_;
  /// By node, then candidate.
  std::vector<std::shared_ptr<const Job>> jobs_;
  /// For an edge without a value, the node that nothing could run.
  std::vector<NodeId> missing_;
  std::map<NodeId, std::string> errors_;
  std::map<NodeId, std::vector<BodyRun>> bodies_;
  std::set<NodeId> nonfinite_;
  std::int64_t done_ = 0;
  std::int64_t total_ = 0;
};

}  // namespace

NodePass run_node_pass(const Scene& scene, std::deque<Candidate>& candidates, const std::vector<bool>& wanted) {
  return Runner(scene, candidates, wanted).run();
}

}  // namespace nodediff
