#pragma once

#include <functional>
#include <optional>

#include "importers/synthesis/sketch.h"

// The ways to make a sketch simpler. They know nothing of what fails.

namespace nodediff::synthesis {

struct Edit {
  /// What a fault needs if it goes away with this edit, such as "dilations" or "float16". Empty if that tells nothing.
  std::string need;
  /// False if there is nothing left to change.
  std::function<bool(Sketch&)> apply;
};

/// The window of the sketch's graph as a sketch of its own, fed with the right values.
Sketch cut_out(const Sketch& sketch, const Window& window);

/// Each takes away one thing that a fault may depend on: a node, an attribute, an input, a type or a kind of value.
std::vector<Edit> simplifications_of(const Sketch& sketch);
/// Each makes tensors smaller, or their values rounder.
std::vector<Edit> reductions_of(const Sketch& sketch);

/// Nothing if the result is invalid, or has empty or non-finite tensors where the sketch has none.
std::optional<Sketch> edited(const Sketch& sketch, const Edit& edit, const Oracle& oracle);

}  // namespace nodediff::synthesis
