#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/judge/judgement.h"
#include "engine/judge/overall.h"
#include "engine/reference/shadow.h"

namespace nodediff {

/// Judges what a candidate made of several nodes by how far other legal roundings land. Shadows run only when they
/// are needed, and serve every later call. Thread-safe.
class WindowJudge {
 public:
  WindowJudge(const Scene& scene, std::vector<NodeId> nodes, std::vector<ValueId> outputs, Conditions conditions);

  /// Takes one value per output.
  Judgement judge(const Values& actual, Effort effort);

 private:
  /// How far shadows have put one tensor from the reference.
  struct Spread {
    Tensor deviations;
    double typical = 0;
    void add(const Value& shadow, const Value& right, bool after_choice);
  };

  struct Output {
    int shadows = 0;
    Spread own;
    /// The step that makes it, or that feeds the Dequantize that does; and the spread of that step's input.
    NodeId step = kAbsent;
    Spread before_step;
    bool after_choice = false;
    /// Rounding in it is so coarse that a fault could hide within each element's bound.
    std::optional<Ensemble> ensemble;
    /// The last place of a recorded value that has been through text.
    std::optional<Tolerance> printed;
    bool reshaped = false;
    Value first_shadow;
    std::shared_ptr<const Judge> judge;
  };

  bool is_inside(NodeId node) const;
  NodeId step_behind(ValueId edge) const;
  Criterion base_criterion(std::size_t output) const;
  Criterion screen(std::size_t output) const;
  Criterion allowance(std::size_t output) const;
  bool interval(std::size_t output, Budget& budget) const;
  void add_shadow(const std::vector<std::size_t>& outputs, int index);
  void add_to_ensemble(std::size_t output, const Value& shadow, int index);
  void find_choices();
  Judgement by_shadows(const Values& actual, Effort effort);
  std::optional<Judgement> by_legal_algorithms(const Values& actual, ValueId wrong, Effort effort);

  Scene scene_;
  std::vector<NodeId> nodes_;
  std::vector<ValueId> edges_;
  Conditions conditions_;
  Values expected_;
  std::vector<Output> outputs_;
  bool holds_halves_ = false;
  /// Its shadows make errors far larger than float32's.
  bool coarse_ = false;
  /// The same, for a candidate that uses these legal algorithms.
  std::map<unsigned, std::unique_ptr<WindowJudge>> lenient_;
  std::mutex mutex_;
};

}  // namespace nodediff
