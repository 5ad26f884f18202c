#pragma once

#include "engine/attribution/modules.h"
#include "engine/check/single_answer.h"
#include "engine/trial/recorded.h"

namespace nodediff {

/// A recording of the program that the graph was exported from. Here the recording is what is right, and the graph is
/// on trial: nodes that fail on recorded values are a finding too.
class ProgramSource final : public RecordedSource {
 public:
  ProgramSource(const Recording& tensors, const ModuleAttribution& attribution, const SingleAnswerOracle& oracle,
                const CheckSettings& settings)
      : RecordedSource(tensors, Transport::Traced, settings), attribution_(attribution), oracle_(oracle) {}

  std::shared_ptr<Question> ask(const Context& context, Subgraph subgraph) const override;

 private:
  Stretch judge_stretch(const Context& fed, const Window& window) override;

  const ModuleAttribution& attribution_;
  const SingleAnswerOracle& oracle_;
};

}  // namespace nodediff
