#pragma once

#include <functional>
#include <vector>

#include "engine/arithmetic/allowances.h"
#include "engine/arithmetic/formulas.h"

// The arithmetics that a set of allowances permits, as changes to a node's.

namespace nodediff {

struct Adjustment {
  /// Leaves a node that it does not apply to as it is.
  std::function<void(Site& site)> apply;
  /// Null for one that is legal.
  bool Arithmetic::* allowance = nullptr;
  /// If it is a formula.
  const FormulaRow* formula = nullptr;
  Format format = Format::None;
  bool rounds_results = false;
  bool truncates = false;
};

/// Changes that can be evaluated exactly, in groups of which one at most is made.
std::vector<std::vector<Adjustment>> exact_changes(const Conditions& conditions);
/// Changes that only add errors, from the tightest to the loosest.
std::vector<Adjustment> inexact_changes(const Conditions& conditions);

/// The conditions with the coarsest format that they permit, at each of these nodes.
Conditions with_coarsest_format(const Context& context, Conditions conditions, std::span<const NodeId> nodes);

/// Inputs that were rounded or printed only for the record.
Adjustment with_unrounded_inputs(const Conditions& conditions);

/// The part of an arithmetic that changes what `emulate_alone` gives.
NodeArithmetic evaluated_part(const NodeArithmetic& arithmetic);
/// It has roundings that only shadows can tell the size of.
bool is_sampled(const NodeArithmetic& arithmetic);

}  // namespace nodediff
