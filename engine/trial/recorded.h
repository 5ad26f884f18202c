#pragma once

#include <unordered_map>

#include "engine/trial/trial.h"

namespace nodediff {

/// How values reached a recording.
enum class Transport {
  /// Through a file, which may have rounded them.
  Saved,
  /// Through a file that holds them bit for bit.
  Traced,
  /// Straight from a runtime.
  Live,
};

/// Tensors that were computed elsewhere. Each is judged from the nearest recorded ones before it.
class RecordedSource : public Source {
 public:
  RecordedSource(const Recording& tensors, Transport by, const CheckSettings& settings);

  Result<std::vector<Outputs>> answers(const Evidence& evidence) override;
  std::size_t plan_stretches(const Context& context, SampleLedger& ledger) override;
  Stretch run_stretch(const Context& context, std::size_t number) override;

  const Recording& recording;
  const Transport transport;

 protected:
  /// The context's reference holds what the window is fed.
  virtual Stretch judge_stretch(const Context& fed, const Window& window);

 private:
  /// The recorded outputs of each node that has some.
  std::vector<std::vector<ValueId>> ends_;
  /// Values that come from elsewhere than the recording.
  std::unordered_map<ValueId, Value> known_;
};

/// Judges values that are at hand, one per output of the question's window.
Trial run_trial(Values given, std::shared_ptr<Question> question);

}  // namespace nodediff
