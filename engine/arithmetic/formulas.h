#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>

#include "engine/arithmetic/reach.h"
#include "engine/evaluate/context.h"
#include "engine/support/remarks.h"

// The ways to compute a node that err otherwise than its plain formula. docs/budgets.md lists them.

namespace nodediff {

/// A node among the sorted nodes of a window, with the arithmetic that it is evaluated in.
struct Site {
  const Context& context;
  std::span<const NodeId> window;
  NodeId id;
  NodeArithmetic arithmetic;

  const Node& node() const { return context.graph.nodes[id]; }
  /// Whether a node of the window makes it.
  bool is_inside(ValueId edge) const { return context.structure.is_made_by(window, edge); }
  /// The format whose values its first result takes.
  Format result_format() const;
  /// That, or the format of its operands.
  Format narrowest_format() const { return std::max(result_format(), arithmetic.format); }
};

/// A node's inputs and its first result. For a quantiser, whose errors are those of its input, that input.
struct Evaluation {
  const Values& inputs;
  const Tensor& result;
  const Budget& budget;
};

struct FormulaRow {
  enum class Kind : std::uint8_t {
    /// It changes the right result, and is evaluated.
    Exact,
    Noisy,
    /// Its errors may look like a gain.
    Biased,
  };
  /// When a window is tried with it although none of its nodes has used it alone. Later rounds err more.
  enum class Round : std::uint8_t { First, Unseen, Second, Allowed, Last, Never };

  Formula formula;
  /// As a result's `arithmetic` has it.
  std::string_view name;
  /// Null for one that keeps the declared precision, and so is legal unless an executor is strict.
  bool Arithmetic::* allowance;
  Kind kind;
  Round round;
  bool (*applies)(const Site& site);
  Reach (*reach)(const Site& site, const Evaluation& evaluation) = nullptr;
  std::optional<Code> note = {};
};

/// From the tightest to the loosest.
std::span<const FormulaRow> formulas();

/// Of all the formulas of the site's arithmetic, and of the constants that a kernel in a half type may round.
Reach reach_of(const Site& site, const Evaluation& evaluation);
/// The margin of a quantiser's input, which may be absent, plus that reach.
Tensor widened_margin(const Site& site, const Values& inputs, const Tensor& margin);

/// The names of --allow and of the formulas that the site's arithmetic uses.
std::vector<std::string> names_of(const Site& site);

template <class... T>
bool is_any(const Node& node) {
  return (node.op.get_if<T>() || ...);
}

template <class T>
bool is_kind(const Node& node, std::initializer_list<typename T::Kind> kinds) {
  const T* op = node.op.get_if<T>();
  return op != nullptr && std::ranges::count(kinds, op->kind) > 0;
}

/// It multiplies each row by a factor that comes from a sum over that row.
bool has_row_factors(const Node& node);
/// A matrix product whose weights are quantised, and whose input 0 is not.
bool has_only_weights_quantised(const Site& site);
/// An optimiser may fold its constants together with a neighbour's in the window, and round the new ones.
bool is_folded(const Site& site);

}  // namespace nodediff
