#pragma once

#include <string>
#include <vector>

#include "engine/generate/settings.h"
#include "engine/generate/trace.h"

namespace nodediff::inputs {

/// The values that an input may hold.
struct Domain {
  enum class Kind {
    Normal,
    Uniform,
    Integers,
    /// Integers, none twice while the range lasts.
    Distinct,
    /// Counts up along the last axis.
    Positions,
    /// Each row holds `high`, then `low` as padding.
    Mask,
    /// Just `values`, repeated.
    Fixed,
    Words,
  };
  Kind kind = Kind::Normal;
  double low = 0;
  double high = 0;
  std::vector<double> values;
  /// What decided it, such as "indices for node 'embed'".
  std::string reason;
  /// What integers mean, as far as that tells which other values are valid.
  /// An index may also count from the end, and an id may not.
  enum class Role { Bounded, Free, Index, Id, Length };
  Role role = Role::Bounded;
  /// A lone integer takes the two ends of the range in turn, as a flag does.
  bool alternates = false;
};

/// Judges by what reads the input and, where that says little, by its name. `length` is the model's sequence length.
Domain domain_of(const Edge& input, const Shape& shape, const std::vector<Use>& uses, PartialEvaluator& known,
                 std::int64_t length);

/// The same seed gives the same tensor. `sample` counts the sets of inputs, so that a lone flag can alternate.
Tensor draw(const Domain& domain, DType dtype, const Shape& shape, std::uint64_t seed, int sample);

/// "integers in 0:30521, indices for node 'embed'"
std::string summary_of(const Domain& domain);

}  // namespace nodediff::inputs
