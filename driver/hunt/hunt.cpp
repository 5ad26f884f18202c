#include "driver/hunt/hunt.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "driver/candidates/candidates.h"
#include "driver/hunt/baseline.h"
#include "driver/hunt/orders.h"
#include "driver/isolation/worker_process.h"
#include "driver/reproduce/reproduce.h"
#include "engine/platform/files.h"
#include "engine/platform/interrupt.h"
#include "engine/support/memory.h"
#include "engine/support/parallel.h"

namespace nodediff::hunt {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = zoo::Message::Kind;

constexpr double kDefaultTime = 60;
/// A worker's orders grow until they last about this long, so that workers finish together and share what they learn.
constexpr double kSecondsPerOrder = 0.5;
/// The candidate's own timeout ends its hangs. This is for one graph, with all that a finding takes.
constexpr double kTimeoutsPerGraph = 40;
constexpr double kLeastPatience = 600;
/// Seconds that a graph still gets once the hunt is to stop. At the time limit it gets more if others took longer.
constexpr double kGrace = 3;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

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
    std::vector<std::jthread> threads;
    for (int i = 0; i < workers_; ++i) {
      threads.emplace_back([this] {
        try {
          mind_worker();
        } catch (...) {
          const std::scoped_lock lock(mutex_);
          failure_ = std::current_exception();
        }
      });
    }
    threads.clear();
    if (failure_) std::rethrow_exception(failure_);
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
  /// The graphs that a worker has yet to answer for, counted within the shard.
  struct Share {
    std::int64_t next = 0;
    std::int64_t end = 0;
  };

  double seconds_left() const { return time_ > 0 ? time_ - seconds_since(start_) : 1e9; }
  std::int64_t number_of(std::int64_t place) const { return place * shard_.count + shard_.index - 1; }

  /// Nothing once the hunt is over. A worker's first orders are always given, however long it took to start.
  std::optional<std::string> orders_for(Share& share, std::int64_t most, bool is_first) {
    const std::scoped_lock lock(mutex_);
    const auto has_problem = [](const Candidate& candidate) { return !candidate.problem.empty(); };
    if (was_interrupted() || failure_ || std::ranges::all_of(result_.candidates, has_problem) ||
        (!is_first && seconds_left() <= 0))
      return std::nullopt;
    if (share.next == share.end) {
      const std::int64_t fair = (total_ - handed_out_ - 1) / (2 * workers_) + 1;
      share = {handed_out_, handed_out_ + std::min({most, fair, total_ - handed_out_})};
      handed_out_ = share.end;
    }
    if (share.next == share.end) return std::nullopt;
    return encode(request_,
                  {number_of(share.next), std::min(most, share.end - share.next), seconds_left(), knowledge_});
  }

  bool must_stop() const { return was_interrupted() || seconds_left() <= 0; }

  std::variant<zoo::Message, WorkerProcess::Silence> hear_from(WorkerProcess& worker) {
    const CheckRequest& check = request_.zoo.check;
    const Clock::time_point asked = Clock::now();
    Clock::time_point wanted = asked;
    auto heard = worker.receive(std::max(kLeastPatience, kTimeoutsPerGraph * check.timeout), check.memory, [&] {
      if (!must_stop()) wanted = Clock::now();
      return seconds_since(wanted) > kGrace + (was_interrupted() ? 0 : longest_answer_.load());
    });
    const std::scoped_lock lock(mutex_);
    if (!must_stop()) longest_answer_ = std::max(longest_answer_.load(), seconds_since(asked));
    return heard;
  }

  void mind_worker() {
    const CheckRequest& check = request_.zoo.check;
    WorkerProcess worker("hunter");
    Share share;
    std::int64_t batch = 1;
    // What is left of the worker's orders, and whether a candidate's crash has made it start again.
    std::int64_t owed = 0;
    bool restarted = false;
    Clock::time_point ordered;
    for (bool is_first = true;;) {
      auto heard = hear_from(worker);
      const auto* message = std::get_if<zoo::Message>(&heard);
      if (message != nullptr && message->kind == Kind::Trouble) throw Error(message->body);
      if (message != nullptr && message->kind == Kind::Ready) {
        restarted = owed > 0;
        if (!restarted && !is_first && !worker.refresh(check.memory / 2)) {
          worker.stop();
          continue;
        }
        // The graph that it crashed on is always seen to.
        const std::optional<std::string> orders = orders_for(share, restarted ? 1 : batch, restarted || is_first);
        if (!orders) return;
        worker.send(*orders);
        owed = std::min(restarted ? 1 : batch, share.end - share.next);
        ordered = Clock::now();
        is_first = false;
        continue;
      }
      const bool answered = message != nullptr && message->kind == Kind::Result;
      if (!answered && owed == 0 && must_stop()) return;
      if (!answered && owed == 0) fail("a worker {} before it began", why_lost(heard));
      Dispatch dispatch = answered ? decode_dispatch(message->body) : Dispatch{{.graphs = 1, .incomplete = true}};
      if (!answered)
        dispatch.result.problems = {text("graph {} was lost: its worker {}", number_of(share.next), why_lost(heard))};
      const bool out_of_time = dispatch.result.graphs == 0;
      restarted = dispatch.restarted;
      record(std::move(dispatch), worker);
      if (out_of_time || (!answered && must_stop())) return;
      ++share.next;
      if (--owed == 0 && !restarted) batch = seconds_since(ordered) < kSecondsPerOrder ? 2 * batch : (batch + 1) / 2;
      // One that has started again keeps each candidate in a process of its own, which is slow.
      if (restarted || !answered) {
        worker.stop();
        owed = 0;
      }
    }
  }

  static std::string why_lost(const std::variant<zoo::Message, WorkerProcess::Silence>& heard) {
    using Cause = WorkerProcess::Silence::Cause;
    const auto* silence = std::get_if<WorkerProcess::Silence>(&heard);
    if (silence == nullptr || silence->cause == Cause::OutOfMemory) return "ran out of memory";
    if (silence->cause == Cause::GivenUp) return "was still at it when the hunt had to stop";
    return silence->cause == Cause::TimedOut ? "hung" : silence->how;
  }

  void record(Dispatch dispatch, const WorkerProcess& worker) {
    for (Candidate& candidate : dispatch.result.candidates) {
      // An adapter says why it cannot start on standard error, which a hunt does not show.
      const std::string said = candidate.problem.empty() ? "" : worker.last_line();
      if (!said.empty()) candidate.problem += "; the last line printed was: " + said;
    }
    const std::scoped_lock lock(mutex_);
    knowledge_.supported.merge(dispatch.learned.supported);
    for (const auto& [group, graph] : dispatch.learned.first_graphs) {
      std::int64_t& first = knowledge_.first_graphs.try_emplace(group, graph).first->second;
      first = std::min(first, graph);
    }
    for (Group& group : dispatch.result.groups) group.known = baseline_.holds(group);
    const std::size_t before = result_.groups.size();
    for (const std::string& folder : merge(result_, std::move(dispatch.result))) remove_generated_reproducer(folder);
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
  Knowledge knowledge_;
  Result result_;
  std::exception_ptr failure_;
};

}  // namespace

Result run_hunt(const Request& request, const Progress& progress) {
  require(!request.update || !request.baseline.empty(), "--update needs --baseline FILE");
  const Baseline baseline = request.baseline.empty() ? Baseline() : read_baseline(request.baseline, request.update);
  if (request.update) require_writable(request.baseline);
  for (const std::string& folder : {request.zoo.check.repro, request.save}) {
    if (!folder.empty()) require_writable(folder, true);
  }
  Result result = Hunt(request, baseline, progress).run();
  result.gate = !request.baseline.empty();
  if (request.zoo.shard.count > 1) result.shards = Shards{request.zoo.shard.count, {request.zoo.shard.index}};
  if (request.update) {
    update_baseline(request.baseline, result);
    for (Group& group : result.groups) group.known = true;
    result.notes.push_back("recorded in " + request.baseline);
  }
  conclude(result);
  return result;
}

}  // namespace nodediff::hunt
