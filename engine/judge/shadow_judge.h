#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "engine/arithmetic/shadow.h"
#include "engine/judge/judgement.h"
#include "engine/judge/residual.h"

namespace nodediff {

/// Judges what a candidate made of some nodes under one arithmetic for each, by how far other legal roundings land.
/// Shadows run only when they are needed, and serve every later call.
class ShadowJudge {
 public:
  ShadowJudge(const Context& context, std::vector<NodeId> nodes, std::span<const ValueId> outputs,
              Conditions conditions);

  /// Takes one value per output, of which an absent one is not judged. The shadows' noise counts as `tolerance` times
  /// what the candidate shows of it, at most.
  Judgement judge(const Values& actual, Effort effort, double tolerance = INFINITY);
  /// What shadows would allow in these outputs, even where a candidate has not needed them.
  std::optional<double> resolution(const Values& actual);

  const Conditions& conditions() const { return conditions_; }

 private:
  /// How far shadows have put one tensor from a right one.
  struct Spread {
    Tensor deviations;
    double typical = 0;
    void add(const Value& shadow, const Value& right, bool after_choice, const ShadowOptions& options);
  };

  struct Output {
    ValueId edge = kAbsent;
    Value expected;
    /// Of its elements, if they are real and a candidate's differ.
    double typical = 0;
    int shadows = 0;
    /// What is determined of it.
    Value centre;
    /// The same with the largest bias that it may have.
    Tensor biased;
    Spread own;
    /// The one that makes it, or that feeds the dequantiser that does; and that node's input, with its spread.
    NodeId discretiser = kAbsent;
    ValueId unrounded = kAbsent;
    Spread before_rounding;
    bool after_choice = false;
    /// Behind a choice, flips excuse errors as large as its values.
    bool drowned = false;
    std::optional<Ensemble> ensemble;
    /// The last place of a recorded value that has been through text.
    std::optional<Tolerance> printed;
    bool reshaped = false;
    std::shared_ptr<const Judge> judge;
  };
  using Outputs = std::vector<Output*>;

  Site site_of(NodeId node) const { return {context_, nodes_, node, conditions_.of(node)}; }
  NodeId discretiser_behind(ValueId edge) const;
  Criterion base_criterion(const Output& output) const;
  Criterion before_shadows(const Output& output) const;
  bool interval(const Output& output, Criterion& criterion) const;
  void update_judge(Output& output) const;
  Edges run(const Outputs& outputs, const ShadowOptions& options) const;
  void add(const Outputs& outputs, const ShadowOptions& options);
  void begin(const Outputs& outputs);
  void add_shadow(const Outputs& outputs, int index);
  void follow_sizes(const Outputs& outputs, int index) const;
  void evaluate_biased();
  static double error_of(const Output& output, const Value& actual, const Comparison& comparison);
  Comparison compare(Output& output, const Value& actual, double tolerance, std::shared_ptr<const Judge>& judge);

  Context context_;
  std::vector<NodeId> nodes_;
  Conditions conditions_;
  std::vector<Output> outputs_;
  bool holds_halves_ = false;
  /// Its arithmetics make errors far larger than float32's.
  bool coarse_ = false;
};

}  // namespace nodediff
