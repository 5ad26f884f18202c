#include "driver/hunt/hunt.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <set>
#include <utility>

#include "driver/candidates/candidates.h"
#include "driver/hunt/task.h"
#include "driver/isolation/worker.h"
#include "driver/reproduce/reproduce.h"
#include "engine/platform/files.h"
#include "engine/platform/folder_lock.h"
#include "engine/platform/interrupt.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"

namespace nodediff::hunt {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = Reply::Kind;

constexpr double kDefaultTime = 60;
/// The candidate's own timeout ends its hangs. This is for one graph, with all that a finding takes.
constexpr double kTimeoutsPerGraph = 40;
constexpr double kLeastSecondsPerGraph = 600;
/// Seconds that a graph still gets once the hunt is to stop. At the time limit it gets more if others took longer.
constexpr double kGrace = 3;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// The groups that a gate accepts.
struct Baseline {
  /// By the candidate's label.
  std::map<std::string, std::set<std::string>> groups;

  bool holds(Group group) const {
    const auto known = groups.find(group.label);
    if (known == groups.end()) return false;
    if (known->second.contains(group.key)) return true;
    // Earlier releases named every group by its needs.
    group.kernel.clear();
    if (known->second.contains(key_of(group))) return true;
    // As in a gate, these count as one kind: a few wrong elements may fit a narrower arithmetic by chance.
    if (group.kind != FindingKind::Values && group.kind != FindingKind::Precision) return false;
    group.kind = group.kind == FindingKind::Values ? FindingKind::Precision : FindingKind::Values;
    return known->second.contains(key_of(group));
  }
};

void list_fields(Fields& field, Baseline& baseline) {
  field.version("hunt_baseline", 1, "baseline of a hunt");
  field.required("groups", baseline.groups);
}

/// One that is to be updated may be missing or empty.
Baseline baseline_of(const Request& request) {
  const std::string& path = request.baseline;
  std::error_code missing;
  const bool exists = std::filesystem::exists(path, missing);
  if (path.empty() || (request.update && (!exists || std::filesystem::is_empty(path, missing)))) return {};
  require(exists, "{}: there is no such baseline; --update makes it", path);
  return read_json<Baseline>(JsonValue::parse(read_text(path), path));
}

/// Other shards may be adding their groups too.
void update_baseline(const Request& request, const Result& result) {
  const FolderLock lock(request.baseline);
  Baseline baseline = baseline_of(request);
  for (const Group& group : result.groups) baseline.groups[group.label].insert(group.key);
  write_file(request.baseline, document_of(baseline));
}

/// The command line of a worker.
Words arguments_for(Request request) {
  Request plain;
  Options defaults = options_of(plain);
  Words words{kWorkerCommand};
  for (const Option& option : options_of(request)) {
    if (option.field.get() == named(defaults, option.name()).field.get()) continue;
    for (const std::string& value : option.field.get()) {
      words.push_back(option.name());
      if (option.field.form != Field::Form::Flag) words.push_back(value);
    }
  }
  return words;
}

/// What follows "its worker".
std::string why_lost(const Reply& reply) {
  if (reply.kind == Kind::OutOfMemory) return "ran out of memory";
  if (reply.kind == Kind::Stopped) return "was still at it when the hunt had to stop";
  return reply.kind == Kind::TimedOut ? "hung" : reply.body + reply.output;
}

class Hunt {
 public:
  Hunt(Request request, const Baseline& baseline, const Progress& progress)
      : request_(std::move(request)), baseline_(baseline), progress_(progress), shard_(request_.zoo.shard) {
    CheckRequest& check = request_.zoo.check;
    // The time is for the whole hunt, not for each check.
    time_ = check.time == 0 && request_.graphs == 0 ? kDefaultTime : std::exchange(check.time, 0);
    if (check.timeout == 0) check.timeout = kDefaultRunTimeout;
    total_ = request_.graphs > 0 ? (request_.graphs + shard_.count - shard_.index) / shard_.count : INT64_MAX;
    workers_ = request_.zoo.jobs > 0 ? request_.zoo.jobs : check.threads > 0 ? check.threads : thread_count();
    workers_ = static_cast<int>(std::clamp<std::int64_t>(total_, 1, workers_));
    check.memory = std::max<std::size_t>(1, (check.memory > 0 ? check.memory : memory_limit()) / workers_);
    for (const NamedCandidate& candidate : name_candidates(check)) {
      require(!candidate.is_dump(), "a dump cannot run new graphs, so it cannot be hunted in");
      result_.candidates.push_back({candidate.result().label, candidate.result().spec});
    }
  }

  Result run() {
    run_workers(workers_, arguments_for(request_),
                [this, state = WorkerState()](Worker& worker) mutable { return try_next_graph(worker, state); });
    if (was_interrupted()) result_.notes.emplace_back("it was interrupted");
    if (result_.graphs < total_ && (request_.graphs > 0 ? must_stop() : was_interrupted())) {
      const std::string cause = was_interrupted() ? "Ctrl-C" : text("--time {:g}", time_);
      const std::string planned = request_.graphs > 0 ? text(" of {}", total_) : "";
      result_.problems.push_back(text("{} stopped it after {}{}", cause, counted(result_.graphs, "graph"), planned));
      result_.incomplete = true;
    }
    return std::move(result_);
  }

 private:
  struct WorkerState {
    bool is_first = true;
    /// How many entries of `learned_` its process has.
    std::size_t learned = 0;
  };

  bool must_stop() const { return was_interrupted() || (time_ > 0 && seconds_since(start_) >= time_); }

  /// Nothing once the hunt is over. A worker's first graph is always given, however short the time.
  std::optional<std::int64_t> next_graph(WorkerState& state) {
    const std::scoped_lock lock(mutex_);
    const auto has_problem = [](const Candidate& candidate) { return !candidate.problem.empty(); };
    const bool is_over = std::exchange(state.is_first, false) ? was_interrupted() : must_stop();
    if (is_over || handed_out_ == total_ || std::ranges::all_of(result_.candidates, has_problem)) return std::nullopt;
    return handed_out_++ * shard_.count + shard_.index - 1;
  }

  Reply ask(Worker& worker, WorkerState& state, std::int64_t graph) {
    const auto request = [&](bool is_new) {
      const std::scoped_lock lock(mutex_);
      Task task{graph};
      for (const Cache& more : std::span(learned_).subspan(is_new ? 0 : state.learned)) task.learned.add(more);
      state.learned = learned_.size();
      return document_of(task);
    };
    const Clock::time_point asked = Clock::now();
    Clock::time_point wanted = asked;
    const auto stop = [&] {
      if (!must_stop()) wanted = Clock::now();
      return seconds_since(wanted) > kGrace + (was_interrupted() ? 0 : longest_answer_.load());
    };
    const CheckRequest& check = request_.zoo.check;
    Reply reply =
        worker.ask(request, std::max(kLeastSecondsPerGraph, kTimeoutsPerGraph * check.timeout), check.memory, stop);
    worker.replace_if_above(check.memory / 2);
    const std::scoped_lock lock(mutex_);
    if (!must_stop()) longest_answer_ = std::max(longest_answer_.load(), seconds_since(asked));
    return reply;
  }

  /// False once the hunt is over.
  bool try_next_graph(Worker& worker, WorkerState& state) {
    const std::optional<std::int64_t> graph = next_graph(state);
    if (!graph) return false;
    const Reply reply = ask(worker, state, *graph);
    if (reply.kind == Kind::Trouble) throw Error(reply.body);
    if (!reply.began && must_stop()) return false;
    if (!reply.began) fail("a worker {} before it began", why_lost(reply));
    Answer answer{{.graphs = 1, .incomplete = true}};
    if (reply.kind == Kind::Answer) {
      answer = read_json<Answer>(JsonValue::parse(reply.body, "its worker's answer"));
    } else {
      answer.result.problems = {text("graph {} was lost: its worker {}", *graph, why_lost(reply))};
    }
    for (Candidate& candidate : answer.result.candidates) {
      if (!candidate.problem.empty()) candidate.problem += reply.output;
    }
    record(std::move(answer));
    return true;
  }

  void record(Answer answer) {
    const std::scoped_lock lock(mutex_);
    if (!answer.learned.empty()) learned_.push_back(std::move(answer.learned));
    for (Group& group : answer.result.groups) group.known = baseline_.holds(group);
    const std::size_t before = result_.groups.size();
    for (const std::string& folder : merge(result_, std::move(answer.result))) remove_generated_reproducer(folder);
    const double share = std::max(static_cast<double>(result_.graphs) / static_cast<double>(total_),
                                  time_ > 0 ? seconds_since(start_) / time_ : 0);
    if (progress_) progress_(result_, std::span(result_.groups).subspan(before), std::min(share, 1.0));
  }

  Request request_;
  const Baseline& baseline_;
  const Progress& progress_;
  const zoo::Shard shard_;
  const Clock::time_point start_ = Clock::now();
  /// Seconds, or 0.
  double time_ = 0;
  /// The graphs of this shard.
  std::int64_t total_ = 0;
  int workers_ = 1;
  std::mutex mutex_;
  std::int64_t handed_out_ = 0;
  /// In seconds.
  std::atomic<double> longest_answer_ = 0;
  /// In the order in which it came.
  std::vector<Cache> learned_;
  Result result_;
};

}  // namespace

Result run_hunt(const Request& request, const Progress& progress) {
  require(!request.update || !request.baseline.empty(), "--update needs --baseline FILE");
  const Baseline baseline = baseline_of(request);
  if (request.update) require_writable(request.baseline);
  for (const std::string& folder : {request.zoo.check.repro, request.save}) {
    if (!folder.empty()) require_writable(folder, true);
  }
  Result result = Hunt(request, baseline, progress).run();
  result.gate = !request.baseline.empty();
  if (request.zoo.shard.count > 1) result.shards = Shards{request.zoo.shard.count, {request.zoo.shard.index}};
  if (request.update) {
    update_baseline(request, result);
    for (Group& group : result.groups) group.known = true;
    result.notes.push_back("recorded in " + request.baseline);
  }
  conclude(result);
  return result;
}

}  // namespace nodediff::hunt
