#include "driver/candidates/stoppable.h"

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "engine/support/errors.h"
#include "engine/support/text.h"
#include "engine/trial/packer.h"
#include "engine/trial/source.h"

namespace nodediff {
namespace {

constexpr std::chrono::milliseconds kTick{50};
constexpr int kTicksOfGrace = 20;

std::atomic<int> abandoned_calls = 0;

/// Makes one other thread's calls. It lasts, since libraries keep costly state for each thread.
class CallThread {
 public:
  CallThread() try : thread_(serve, mailbox_) {
  } catch (const std::system_error& error) {
    throw MachineTrouble(text("cannot start a thread: {}", error.code().message()));
  }
  ~CallThread() {
    std::unique_lock lock(mailbox_->mutex);
    const bool busy = mailbox_->busy;
    abandoned_calls += busy ? 1 : 0;
    mailbox_->closed = true;
    lock.unlock();
    mailbox_->changed.notify_one();
    busy ? thread_.detach() : thread_.join();
  }

  /// False if it was stopped and the task still runs. The task must not throw.
  bool run(std::function<void()> task, const Stop& stop) {
    std::unique_lock lock(mailbox_->mutex);
    mailbox_->task = std::move(task);
    mailbox_->busy = true;
    mailbox_->changed.notify_one();
    for (int late = 0; late < kTicksOfGrace; late += stop() ? 1 : 0) {
      if (mailbox_->changed.wait_for(lock, kTick, [&] { return !mailbox_->busy; })) return true;
    }
    return false;
  }

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> task;
    bool busy = false;
    bool closed = false;
  };

  static void serve(const std::shared_ptr<Mailbox>& mailbox) {
    std::unique_lock lock(mailbox->mutex);
    while (true) {
      mailbox->changed.wait(lock, [&] { return mailbox->busy || mailbox->closed; });
      if (!mailbox->busy) return;
      lock.unlock();
      std::exchange(mailbox->task, nullptr)();
      lock.lock();
      mailbox->busy = false;
      abandoned_calls -= mailbox->closed ? 1 : 0;
      mailbox->changed.notify_one();
    }
  }

  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::thread thread_;
};

bool run_apart(std::function<void()> task, const Stop& stop) {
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
  if (!run_apart([task] { (*task)(); }, stop)) return std::nullopt;
  return outcome.get();
}

template <class Work>
auto answer_of(const Stop& stop, Work work) -> decltype(work()) {
  auto answer = stop() ? std::nullopt : call(stop, std::move(work));
  if (!answer) return Failure{Failure::Kind::Unsupported, kStoppedReason};
  return std::move(*answer);
}

/// A plan, with all that must outlive it.
struct Loaded {
  std::shared_ptr<Executor> executor;
  Window window;
  std::vector<Type> inputs;
  Values constants;
  std::unique_ptr<Plan> plan;
};

class StoppablePlan final : public Plan {
 public:
  StoppablePlan(std::shared_ptr<Loaded> loaded, const Stop& stop) : loaded_(std::move(loaded)), stop_(stop) {}

  Result<Outputs> run(std::span<const Value> inputs) override {
    return answer_of(stop_,
                     [loaded = loaded_, fed = Values(inputs.begin(), inputs.end())] { return loaded->plan->run(fed); });
  }

 private:
  std::shared_ptr<Loaded> loaded_;
  const Stop& stop_;
};

class StoppableExecutor final : public Executor, public Packer {
 public:
  StoppableExecutor(std::shared_ptr<Executor> inner, Stop stop) : inner_(std::move(inner)), stop_(std::move(stop)) {}

  ExecutorTraits traits() const override { return inner_->traits(); }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    const auto loaded = std::make_shared<Loaded>(
        Loaded{inner_, window, {inputs.begin(), inputs.end()}, {constants.begin(), constants.end()}});
    const Result<bool> done = answer_of(stop_, [loaded]() -> Result<bool> {
      Result<std::unique_ptr<Plan>> plan = loaded->executor->prepare(loaded->window, loaded->inputs, loaded->constants);
      if (!plan) return plan.failure();
      loaded->plan = std::move(*plan);
      return true;
    });
    if (!done) return done.failure();
    return std::unique_ptr<Plan>(std::make_unique<StoppablePlan>(loaded, stop_));
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    const std::shared_ptr<Packer> packer = std::dynamic_pointer_cast<Packer>(inner_);
    if (!packer || stop_()) return {};
    std::vector<Evidence> copies;
    for (const Evidence* window : windows) copies.push_back(*window);
    auto pack = call(stop_, [packer, copies = std::move(copies)] {
      std::vector<const Evidence*> own;
      for (const Evidence& copy : copies) own.push_back(&copy);
      int made = 0;
      std::vector<std::optional<Outputs>> answers = packer->run_together(own, made);
      return std::pair(std::move(answers), made);
    });
    if (!pack) return {};
    loads += pack->second;
    return std::move(pack->first);
  }

 private:
  std::shared_ptr<Executor> inner_;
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
