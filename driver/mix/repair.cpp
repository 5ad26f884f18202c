#include <algorithm>

#include "driver/mix/mixture.h"
#include "driver/mix/survey.h"
#include "engine/check/sample.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/copy/loss.h"
#include "executors/cpu/cpu.h"

namespace nodediff::mix_precision {
namespace {

class Repair final : public Mixture {
 public:
  Repair(const Graph& original, const Graph& copy, const Values& sample, const CheckSettings& settings,
         const Pins& pins, int passes)
      : original_(original), copy_(copy) {
    CopyStudy study = study_copy(original, copy, sample, cpu::oracle(), *cpu::make_executor(), settings, passes);
    pairs_ = std::move(study.pairs);
    // The fewest stretches count as much as the least work.
    overhead = 1;
    inputs = positions_of(copy.inputs, original.inputs);
    outputs = positions_of(copy.outputs, original.outputs);
    survey_.run(original, sample);
    survey_.run(copy, inputs_for(*this, copy, sample));
    parts = std::move(study.ledger.losses());
    std::set<std::string_view> pinned;
    for (const Node* node : pins) pinned.insert(node->name);
    const auto is_pinned = [&](const std::string& name) { return pinned.contains(name); };
    for (StretchLoss& part : parts) part.keep_precise = part.overflow || std::ranges::any_of(part.nodes, is_pinned);
    for (const Remark& advice : study.advice) {
      if (!is(advice, Code::KeepPrecise) && !is(advice, Code::EvenLoss)) notes.push_back(words_of(advice));
    }
    if (!study.ledger.findings().empty()) {
      warnings.push_back(text("the converted model has {}, which 'nodediff check --candidate-model' shows",
                              counted(std::ssize(study.ledger.findings()), "finding")));
    }
  }

  std::shared_ptr<const Graph> model(const Items& precise) override {
    std::set<ValueId> restored;
    for (const std::int32_t part : precise) restored.insert(original_.find_edge(parts[part].tensor));
    return spliced(original_, copy_, survey_.types, pairs_, restored);
  }

  Kept kept(const Items& precise) const override {
    std::set<std::string_view> names;
    Kept kept;
    for (const std::int32_t part : precise) {
      names.insert(parts[part].nodes.begin(), parts[part].nodes.end());
      kept.work = std::min(kept.work + parts[part].work, 1.0);
    }
    for (const Node& node : original_.nodes) {
      if (names.contains(node.name)) kept.nodes.push_back(node.name);
    }
    return kept;
  }

 private:
  std::vector<int> positions_of(const std::vector<ValueId>& edges, const std::vector<ValueId>& among) const {
    std::vector<int> positions;
    for (const ValueId edge : edges) {
      const auto match = pairs_.contains(edge) ? std::ranges::find(among, pairs_.at(edge)) : among.end();
      positions.push_back(match != among.end() ? static_cast<int>(match - among.begin()) : kAbsent);
    }
    return positions;
  }

  const Graph& original_;
  const Graph& copy_;
  std::map<ValueId, ValueId> pairs_;
  Survey survey_;
};

}  // namespace

std::unique_ptr<Mixture> repair(const Graph& original, const Graph& copy, const Values& sample,
                                const CheckSettings& settings, const Pins& pins, int passes) {
  return std::make_unique<Repair>(original, copy, sample, settings, pins, passes);
}

Values inputs_for(const Mixture& mixture, const Graph& model, const Values& inputs) {
  Values fed;
  for (std::size_t i = 0; i < model.inputs.size(); ++i)
    fed.push_back(retyped(inputs.at(mixture.inputs[i]), model.edges[model.inputs[i]].type.dtype));
  return fed;
}

}  // namespace nodediff::mix_precision
