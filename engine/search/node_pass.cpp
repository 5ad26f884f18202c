#include "engine/search/node_pass.h"

#include <algorithm>
#include <bit>
#include <set>

#include "engine/evaluate/schedule.h"
#include "engine/platform/memory.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "engine/support/words.h"

namespace nodediff {
namespace {

/// A loop's first iterations are all checked node by node, then those at powers of two, and the last.
constexpr std::int64_t kIterationsChecked = 32;
/// Sizes and the like are kept: computing one again would take the tensor that it was read from.
constexpr std::size_t kSmallValue = 1024;
/// A pack's values are held again as files, and again by the executor, which also needs room to work.
constexpr std::size_t kPacksInMemory = 32;

/// One node, from the reference's evaluation to the last candidate's verdict.
struct Job {
  Job(const Graph& graph, const Oracle& oracle) : values(graph, oracle) {}
  NodeId node = kAbsent;
  Expected expected;
  /// The node's own inputs and outputs.
  Reference values;
  /// One per candidate. Those with the same arithmetic share one.
  std::vector<std::shared_ptr<Question>> questions;
};

using Jobs = std::vector<std::shared_ptr<Job>>;

class Runner {
 public:
  Runner(const Context& context, std::span<const Candidate> candidates, const std::vector<bool>& wanted, Trials trials,
         Blindness& blindness)
      : context_(context),
        graph_(context.graph),
        candidates_(candidates),
        wanted_(wanted),
        trials_(trials),
        blindness_(blindness),
        values_(graph_.edges.size()),
        unread_(graph_.edges.size()),
        jobs_(graph_.nodes.size() * candidates.size()),
        waiting_(candidates.size()),
        missing_(graph_.edges.size(), kAbsent) {
    for (std::size_t edge = 0; edge < graph_.edges.size(); ++edge) {
      unread_[edge] = graph_.edges[edge].readers.size();
      values_[edge] = graph_.edges[edge].constant;
    }
    for (const ValueId input : graph_.inputs) values_[input] = context.reference.get(input);
    for (NodeId node = 0; node < std::ssize(graph_.nodes); ++node)
      total_ += graph_.is_constant(node) ? 0 : std::ssize(candidates);
  }

  std::vector<BodyRun> run() {
    run_schedule(
        context_.structure, candidates_.size(), [&](NodeId node) { produce(node); },
        [&](NodeId node, std::size_t candidate) { consume(node, candidate); });
    if (!errors_.empty()) throw InvalidInputs(errors_.begin()->second);
    for (std::size_t i = 0; i < waiting_.size(); ++i) check(std::exchange(waiting_[i], {}), i);
    std::vector<BodyRun> all;
    for (auto& [owner, runs] : bodies_) std::ranges::move(runs, std::back_inserter(all));
    return all;
  }

 private:
  void produce(NodeId id) {
    const Node& node = graph_.nodes[id];
    Values inputs;
    NodeId lost_at = kAbsent;
    {
      const std::scoped_lock lock(mutex_);
      inputs = operands_of(node, [&](ValueId input) { return values_[input]; });
      for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
        if (input == kAbsent) continue;
        if (lost_at == kAbsent) lost_at = missing_[input];
        if (--unread_[input] == 0) values_[input] = {};
      }
    }
    if (context_.settings.is_stopped()) return give_up(id, id, kStoppedReason);
    if (lost_at != kAbsent)
      return give_up(id, lost_at,
                     text("it depends on node '{}', which nothing here can run", graph_.nodes[lost_at].name));
    const auto expected = evaluate(id, inputs);
    if (!expected) {
      const Failure& failure = expected.failure();
      if (failure.kind != Failure::Kind::Unsupported) {
        const std::scoped_lock lock(mutex_);
        errors_[id] = text("node '{}' ({}): {}", node.name, node.op_type, failure.message);
      }
      const bool carried = failure.kind == Failure::Kind::Unsupported && carry_candidate_values(id, inputs);
      return give_up(id, carried ? kAbsent : id, failure.message);
    }
    publish(id, expected->values, context_.structure.is_random(id));
    blindness_.see(id, inputs, expected->values);
    if (trials_ == Trials::EachNode) pose(id, inputs, *expected);
  }

  void pose(NodeId id, const Values& inputs, const Expected& expected) {
    const Node& node = graph_.nodes[id];
    const auto job = std::make_shared<Job>(graph_, context_.reference.oracle);
    job->values.pin(node.inputs, inputs);
    job->values.pin(node.outputs, expected.values);
    job->node = id;
    job->expected = expected;
    const auto is_like = [&](std::size_t a, std::size_t b) {
      const Source& first = *candidates_[a].source;
      const Source& second = *candidates_[b].source;
      return first.conditions({}) == second.conditions({}) && first.traits.compiles == second.traits.compiles;
    };
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      std::size_t alike = 0;
      while (!is_like(alike, i)) ++alike;
      const Source& source = *candidates_[i].source;
      job->questions.push_back(alike < i ? job->questions[alike] : ask(*job, source, source.traits.compiles));
      jobs_[id * candidates_.size() + i] = job;
    }
  }

  /// With `folded`, what the node reads from shapes and constants is given as constants, as a compiler would see it.
  std::shared_ptr<Question> ask(Job& job, const Source& source, bool folded) const {
    Window window = window_of(graph_, {job.node});
    if (folded) fix_inputs(window, [&](ValueId edge) { return context_.structure.is_fixed(edge); });
    return ask_within_rounding({graph_, context_.structure, job.values, context_.settings}, std::move(window),
                               source.conditions({}), &job.expected);
  }

  Result<Expected> evaluate(NodeId id, const Values& inputs) {
    const Node& node = graph_.nodes[id];
    if (std::ranges::count(node.outputs, kAbsent) == std::ssize(node.outputs))
      return Failure{Failure::Kind::Error, "it has no outputs"};
    Rounding rounding{.seed = context_.structure.is_random(id) ? context_.settings.seed : 0};
    rounding.values_only = trials_ == Trials::None;
    if (node.bodies.empty()) return context_.reference.oracle.evaluate(node, inputs, rounding);
    std::vector<BodyRun> runs;
    bool provisional = false;
    rounding.on_body = [&](const Graph& body, const Values& body_inputs, std::int64_t iteration) {
      if (provisional) runs.pop_back();
      runs.push_back({id, &body, body_inputs, iteration});
      provisional = iteration >= kIterationsChecked && !std::has_single_bit(static_cast<std::uint64_t>(iteration));
    };
    auto expected = context_.reference.oracle.evaluate(node, inputs, rounding);
    const std::scoped_lock lock(mutex_);
    bodies_[id] = std::move(runs);
    return expected;
  }

  /// Where there are no right values, those of the first candidate that can run the node go on.
  bool carry_candidate_values(NodeId id, const Values& inputs) {
    const Node& node = graph_.nodes[id];
    const Evidence evidence = Evidence::of(
        window_of(graph_, {id}), [&](std::span<const ValueId> edges) { return pick(edges, node.inputs, inputs); });
    for (const Candidate& candidate : candidates_) {
      ++candidate.source->runs;
      auto run = candidate.source->run(evidence);
      if (!run) continue;
      for (Value& value : run->values) value = value.dense();
      publish(id, pick(node.outputs, evidence.window.outputs, run->values), true);
      return true;
    }
    return false;
  }

  void publish(NodeId id, const Values& values, bool for_good) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const ValueId output = graph_.nodes[id].outputs[i];
      if (output == kAbsent) continue;
      const bool small = context_.structure.is_fixed(output) && values[i].byte_size() <= kSmallValue;
      if (for_good || small || std::ranges::count(graph_.outputs, output) > 0) {
        context_.reference.pin(output, values[i]);
      } else {
        context_.reference.offer(output, values[i], wanted_[output]);
      }
      const std::scoped_lock lock(mutex_);
      if (unread_[output] > 0) values_[output] = values[i];
    }
  }

  void give_up(NodeId id, NodeId lost_at, const std::string& reason) {
    for (const Candidate& candidate : candidates_) candidate.ledger->leave_unchecked(id, reason);
    const std::scoped_lock lock(mutex_);
    for (const ValueId output : graph_.nodes[id].outputs) {
      if (output != kAbsent) missing_[output] = lost_at;
    }
  }

  void consume(NodeId id, std::size_t position) {
    if (auto job = std::move(jobs_[id * candidates_.size() + position]))
      check(due_with(std::move(job), position), position);
    const std::scoped_lock lock(mutex_);
    context_.settings.report("nodes", ++done_, total_);
  }

  /// The jobs to check now. They wait until they fill a pack.
  Jobs due_with(std::shared_ptr<Job> job, std::size_t position) {
    const std::scoped_lock lock(mutex_);
    Jobs& waiting = waiting_[position];
    waiting.push_back(std::move(job));
    std::size_t bytes = 0;
    for (const auto& held : waiting) {
      const Evidence& evidence = held->questions[position]->evidence;
      for (const Values* values : {&evidence.inputs, &evidence.expected}) {
        for (const Value& value : *values) bytes += value.byte_size();
      }
    }
    const bool full =
        std::ssize(waiting) >= candidates_[position].source->traits.packing || bytes > memory_limit() / kPacksInMemory;
    return full ? std::exchange(waiting, {}) : Jobs();
  }

  void check(const Jobs& jobs, std::size_t position) {
    Source& source = *candidates_[position].source;
    if (!jobs.empty() && source.is_stopped()) {
      for (const auto& job : jobs) candidates_[position].ledger->leave_unchecked(job->node, kStoppedReason);
      return;
    }
    std::vector<std::shared_ptr<Question>> questions;
    for (const auto& job : jobs) questions.push_back(job->questions[position]);
    std::vector<std::optional<Trial>> packed(jobs.size());
    if (jobs.size() > 1) packed = Pack(source, std::move(questions)).take_all(Effort::Full);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      Trial trial = packed[i] ? std::move(*packed[i]) : run_alone(*jobs[i], position);
      candidates_[position].ledger->enter(settled(source, std::move(trial)));
    }
  }

  /// Where loads are dear, one refusal stands for all the nodes that differ only in their names and real values.
  Trial run_alone(Job& job, std::size_t position) {
    Source& source = *candidates_[position].source;
    const std::optional<std::uint64_t> form = source.traits.packing > 1 ? form_of(job) : std::nullopt;
    if (form) {
      const std::scoped_lock lock(mutex_);
      if (const auto known = refusals_.find({position, *form}); known != refusals_.end())
        return refused_like(known->second, job.questions[position]);
    }
    Trial trial = run_in_any_form(job, source, job.questions[position]);
    if (form && trial.outcome() == Trial::Outcome::Refused && !names_node(trial.reason(), graph_.nodes[job.node])) {
      Trial refusal = settled(source, trial);
      const std::scoped_lock lock(mutex_);
      refusals_.emplace(std::pair(position, *form), std::move(refusal));
    }
    return trial;
  }

  Trial run_in_any_form(Job& job, Source& source, std::shared_ptr<Question> question) const {
    Trial trial = run_trial(source, std::move(question), Effort::Full);
    const auto is_fixed = [&](ValueId edge) { return context_.structure.is_fixed(edge); };
    if (trial.outcome() == Trial::Outcome::Refused && std::ranges::any_of(trial.window().inputs, is_fixed))
      trial = run_trial(source, ask(job, source, true), Effort::Full);
    const auto is_computed = [&](ValueId edge) { return !graph_.edges[edge].constant; };
    if (trial.outcome() == Trial::Outcome::Refused && source.traits.compiles &&
        std::ranges::any_of(trial.window().constants, is_computed)) {
      // Only a pass counts, since a runtime that has no tensors for shapes may misread them.
      Trial fed = run_trial(source, ask(job, source, false), Effort::Full);
      if (fed.passed()) return fed;
    }
    return trial;
  }

  /// Of the operator, attributes and operands. Nothing where integers vary, which a runtime may refuse for their size.
  std::optional<std::uint64_t> form_of(Job& job) const {
    const Node& node = graph_.nodes[job.node];
    if (node.fingerprint == 0 || !node.bodies.empty()) return std::nullopt;
    std::uint64_t form = node.fingerprint;
    for (const ValueId input : node.inputs) {
      const bool is_fixed = context_.structure.is_fixed(input);
      if (!is_fixed && is_integer(job.values.dtype(input))) return std::nullopt;
      form = mix(form, input != kAbsent ? job.values.fingerprint(input, is_fixed) : 0);
    }
    for (const ValueId output : node.outputs) form = mix(form, output != kAbsent ? 1 : 0);
    return form;
  }

  /// Such a reason would be untrue of another node.
  bool names_node(const std::string& reason, const Node& node) const {
    const auto names_edge = [&](ValueId edge) {
      return edge != kAbsent && holds_word(reason, graph_.edges[edge].name);
    };
    return holds_word(reason, node.name) || std::ranges::any_of(node.inputs, names_edge) ||
           std::ranges::any_of(node.outputs, names_edge);
  }

  const Context& context_;
  const Graph& graph_;
  std::span<const Candidate> candidates_;
  const std::vector<bool>& wanted_;
  Trials trials_;
  Blindness& blindness_;
  std::mutex mutex_;
  Values values_;
  std::vector<std::size_t> unread_;
  /// By node, then candidate.
  Jobs jobs_;
  /// By candidate.
  std::vector<Jobs> waiting_;
  /// For an edge without a value, the node that nothing could run.
  std::vector<NodeId> missing_;
  /// By candidate and form.
  std::map<std::pair<std::size_t, std::uint64_t>, Trial> refusals_;
  std::map<NodeId, std::string> errors_;
  std::map<NodeId, std::vector<BodyRun>> bodies_;
  std::int64_t done_ = 0;
  std::int64_t total_ = 0;
};

}  // namespace

std::vector<BodyRun> run_node_pass(const Context& context, std::span<const Candidate> candidates,
                                   const std::vector<bool>& wanted, Trials trials, Blindness& blindness) {
  return Runner(context, candidates, wanted, trials, blindness).run();
}

}  // namespace nodediff
