#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <semaphore>

#include "engine/analysis/windows.h"
#include "engine/trial/question.h"

namespace nodediff {

/// Where the actual values come from. This one is a live executor. Thread-safe.
class Source {
 public:
  Source(Executor& executor, const CheckSettings& settings);
  virtual ~Source() = default;

  /// Loads a window and runs it, keeping to the executor's concurrency.
  Result<Outputs> run(const Evidence& evidence);
  /// The same, with every different answer that the evidence's repeats gave.
  Result<std::vector<Outputs>> answers(const Evidence& evidence);
  /// One per window, or none at all if the executor is no Packer.
  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows);

  /// The least that it can be asked about these members, without the bypassed ones.
  virtual Subgraph cut(const Structure& structure, const Members& members, const std::vector<char>& bypassed,
                       Quantisers quantisers) const;
  virtual Subgraph whole(const Graph& graph) const { return {whole_window(graph)}; }
  /// Throws Unsupported or Error where the reference has no answer.
  virtual std::shared_ptr<Question> ask(const Context& context, Subgraph subgraph) const;
  /// The source that stands for this one in a body of a node, or null.
  virtual std::unique_ptr<Source> inside(NodeId owner, const Graph& body, const CheckSettings& settings) const;

  /// The conditions under which shadows of these nodes stand for it.
  Conditions conditions(std::span<const NodeId> within) const;
  /// Takes note of how a node passed alone, so that its windows are evaluated with that arithmetic.
  void learn(NodeId node, const Judgement& judgement);

  /// An executor that would rather have few loads compiles its models.
  bool compiles() const { return traits.packing > 1; }
  bool is_stopped() const { return stopped_ && stopped_(); }

  ExecutorTraits traits;
  /// Asking again would tell nothing new.
  bool is_recording = false;
  /// Trials so far.
  std::atomic<int> runs = 0;
  std::atomic<int> loads = 0;

 protected:
  Executor& executor_;
  Conditions conditions_;

 private:
  std::function<bool()> stopped_;
  std::counting_semaphore<> slots_;
  mutable std::mutex mutex_;
};

/// How values reached a recording.
enum class Transport {
  /// Through a file, which may have rounded them.
  Saved,
  /// Through a file that holds them bit for bit.
  Traced,
  /// Straight from a runtime.
  Live,
};

/// A source that answers with these recorded values, whatever it is fed.
std::unique_ptr<Source> recorded_source(Values values, Transport transport, const CheckSettings& settings);

}  // namespace nodediff
