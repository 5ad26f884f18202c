#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <semaphore>

#include "engine/analysis/windows.h"
#include "engine/trial/question.h"

namespace nodediff {

class SampleLedger;
struct Stretch;

/// Where a candidate's values come from: a LiveSource, a Copy or a RecordedSource. Thread-safe.
class Source {
 public:
  Source(ExecutorTraits declared, const CheckSettings& settings);
  virtual ~Source() = default;

  /// Every different answer that it gives to the evidence and its repeats.
  virtual Result<std::vector<Outputs>> answers(const Evidence& evidence) = 0;
  /// The usual one of those.
  Result<Outputs> run(const Evidence& evidence);
  /// One per window, or none at all if it cannot run them side by side.
  virtual std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> /*windows*/) { return {}; }
  /// Whether asking again could tell something new.
  virtual bool can_rerun() const { return false; }

  /// The least that it can be asked about these members, without the bypassed ones.
  virtual Subgraph cut(const Structure& structure, const Members& members, const std::vector<char>& bypassed,
                       Quantisers quantisers) const;
  virtual Subgraph whole(const Graph& graph) const { return {whole_window(graph)}; }
  /// Throws Unsupported or Error where the reference has no answer.
  virtual std::shared_ptr<Question> ask(const Context& context, Subgraph subgraph) const;
  /// An answer as one value per output of the evidence's window, in the reference's types.
  virtual Values as_outputs(const Evidence& /*evidence*/, const Values& answer) const { return answer; }
  /// The source that stands for this one in a body of a node, or null.
  virtual std::unique_ptr<Source> inside(NodeId owner, const Graph& body, const CheckSettings& settings) const;

  /// If not, it is checked in stretches between the tensors that it does show.
  virtual bool shows_each_node() const { return false; }
  /// Decides on those, and gives their number. They are then run in order.
  virtual std::size_t plan_stretches(const Context& /*context*/, SampleLedger& /*ledger*/) { return 0; }
  virtual Stretch run_stretch(const Context& context, std::size_t number);

  /// The conditions under which shadows of these nodes stand for it.
  Conditions conditions(std::span<const NodeId> within) const;
  /// Takes note of how a node passed alone, so that its windows are evaluated with that arithmetic.
  void learn(NodeId node, const Judgement& judgement);
  /// Puts these in the place of all that it has learnt.
  void assume(Arithmetics fitted);
  bool is_stopped() const { return stopped_ && stopped_(); }

  const ExecutorTraits traits;
  /// Trials so far.
  std::atomic<int> runs = 0;
  std::atomic<int> loads = 0;

 protected:
  /// But for what its nodes have fitted.
  Conditions conditions_;

 private:
  Arithmetics fitted_;
  std::function<bool()> stopped_;
  mutable std::mutex mutex_;
};

/// An executor, which loads and runs any window. Its concurrency is kept to.
class LiveSource : public Source {
 public:
  LiveSource(Executor& executor, const CheckSettings& settings);

  Result<std::vector<Outputs>> answers(const Evidence& evidence) override;
  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows) override;
  bool can_rerun() const override { return true; }
  std::unique_ptr<Source> inside(NodeId owner, const Graph& body, const CheckSettings& settings) const override;
  bool shows_each_node() const override { return true; }

 protected:
  Executor& executor_;

 private:
  std::counting_semaphore<> slots_;
};

}  // namespace nodediff
