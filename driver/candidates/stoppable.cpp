#include "driver/candidates/stoppable.h"

#include <tbb/concurrent_queue.h>

#include <atomic>
#include <future>
#include <optional>
#include <thread>

#include "driver/candidates/wrapper.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"
#include "engine/trial/question.h"
#include "engine/trial/source.h"

namespace nodediff {
namespace {

constexpr std::chrono::milliseconds kTick{50};
constexpr int kTicksOfGrace = 20;

std::atomic<int> abandoned_calls = 0;

/// Makes one other thread's calls. It lasts, since libraries keep costly state for each thread.
class CallThread {
 public:
  using Task = std::function<void()>;

  CallThread() try : thread_(serve, tasks_) {
  } catch (const std::system_error& error) {
    throw MachineTrouble(text("cannot start a thread: {}", error.code().message()));
  }
  ~CallThread() {
    tasks_->push(Task());
    if (thread_.joinable()) thread_.join();
  }

  /// False if it was stopped and the task still runs. Otherwise all that the task held is gone. It must not throw.
  bool run(Task task, const Stop& stop) {
    const auto done = std::make_shared<std::promise<void>>();
    const std::future<void> ended = done->get_future();
    tasks_->push(std::move(task));
    tasks_->push([done] { done->set_value(); });
    for (int late = 0; late < kTicksOfGrace; late += stop() ? 1 : 0) {
      if (ended.wait_for(kTick) == std::future_status::ready) return true;
    }
    ++abandoned_calls;
    tasks_->push([] { --abandoned_calls; });
    thread_.detach();
    return false;
  }

 private:
  using Queue = tbb::concurrent_bounded_queue<Task>;

  /// An empty task ends it.
  static void serve(const std::shared_ptr<Queue>& tasks) {
    for (Task task; tasks->pop(task), task;) std::exchange(task, nullptr)();
  }

  std::shared_ptr<Queue> tasks_ = std::make_shared<Queue>();
  std::thread thread_;
};

bool run_on_call_thread(std::function<void()> task, const Stop& stop) {
  thread_local std::optional<CallThread> thread;
  if (!thread) thread.emplace();
  const bool ended = thread->run(std::move(task), stop);
  if (!ended) thread.reset();
  return ended;
}

/// What `work` gives or throws; nothing if it was abandoned. So it must own all that it uses.
template <class Work>
auto call(const Stop& stop, Work work) -> std::optional<decltype(work())> {
  const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
  auto outcome = task->get_future();
  if (!run_on_call_thread([task] { (*task)(); }, stop)) return std::nullopt;
  return outcome.get();
}

template <class Work>
auto answer_of(const Stop& stop, Work work) -> decltype(work()) {
  auto answer = stop() ? std::nullopt : call(stop, std::move(work));
  if (!answer) return Failure{Failure::Kind::Unsupported, kStoppedReason};
  return std::move(*answer);
}

/// A plan, with all that must outlive it.
struct OwnedPlan {
  std::shared_ptr<Executor> executor;
  Window window;
  std::vector<Type> inputs;
  Values constants;
  std::unique_ptr<Plan> plan;
};

class StoppablePlan final : public Plan {
 public:
  StoppablePlan(std::shared_ptr<OwnedPlan> owned, const Stop& stop) : owned_(std::move(owned)), stop_(stop) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    return answer_of(stop_,
                     [owned = owned_, fed = Values(inputs.begin(), inputs.end())] { return owned->plan->run(fed); });
  }

 private:
  std::shared_ptr<OwnedPlan> owned_;
  const Stop& stop_;
};

class StoppableExecutor final : public ExecutorWrapper {
 public:
  StoppableExecutor(std::shared_ptr<Executor> inner, Stop stop)
      : ExecutorWrapper(std::move(inner)), stop_(std::move(stop)) {}

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    const auto owned = std::make_shared<OwnedPlan>(
        OwnedPlan{inner_, window, {inputs.begin(), inputs.end()}, {constants.begin(), constants.end()}});
    const Result<bool> done = answer_of(stop_, [owned]() -> Result<bool> {
      Result<std::unique_ptr<Plan>> plan = owned->executor->prepare(owned->window, owned->inputs, owned->constants);
      if (!plan) return plan.failure();
      owned->plan = std::move(*plan);
      return true;
    });
    if (!done) return done.failure();
    return std::unique_ptr<Plan>(std::make_unique<StoppablePlan>(owned, stop_));
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    if (stop_()) return {};
    std::vector<Evidence> copies;
    for (const Evidence* window : windows) copies.push_back(*window);
    auto pack = call(stop_, [inner = inner_, copies = std::move(copies)] {
      std::vector<const Evidence*> own;
      for (const Evidence& copy : copies) own.push_back(&copy);
      int made = 0;
      std::vector<std::optional<Outputs>> answers = inner->run_together(own, made);
      return std::pair(std::move(answers), made);
    });
    if (!pack) return {};
    loads += pack->second;
    return std::move(pack->first);
  }

 private:
  Stop stop_;
};

}  // namespace

std::unique_ptr<Executor> stoppable(std::function<std::unique_ptr<Executor>()> make, Stop stop) {
  std::optional<std::unique_ptr<Executor>> inner = call(stop, std::move(make));
  if (!inner) throw Unsupported("the executor had not started yet");
  return std::make_unique<StoppableExecutor>(std::move(*inner), std::move(stop));
}

bool has_abandoned_calls() { return abandoned_calls > 0; }

}  // namespace nodediff
