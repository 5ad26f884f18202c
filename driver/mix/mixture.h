#pragma once

#include <functional>
#include <memory>
#include <span>

#include "driver/mix/mix.h"
#include "driver/mix/pins.h"
#include "driver/mix/sample_store.h"
#include "engine/evaluate/settings.h"
#include "engine/search/reduce.h"

namespace nodediff::mix_precision {

/// A model in parts, each of which may be precise or lossy.
class Mixture {
 public:
  struct Kept {
    std::vector<std::string> nodes;
    double work = 0;
  };

  virtual ~Mixture() = default;
  /// With these parts precise, and all others lossy.
  virtual std::shared_ptr<const Graph> model(const Items& precise) = 0;
  virtual Kept kept(const Items& precise) const = 0;
  /// Nothing where no tensor is moved to float16.
  virtual std::optional<Headroom> headroom(const Items& /*precise*/) const { return std::nullopt; }
  /// Marks the parts that must stay precise. Until then, a model is the plain conversion.
  virtual void settle() {}
  /// Gives each part its effect at the outputs, in about so many passes, if it has none yet.
  virtual void rank(int /*passes*/) {}

  /// One per part. Those that `keep_precise` must stay so, whatever the samples show.
  std::vector<StretchLoss> parts;
  /// What keeping one more part costs beyond its work, as a share of the average part's work.
  double overhead = 0;
  /// For each input and output of a model, the position of the original's. An output without one has kAbsent.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

/// The noise at the outputs of a model of the mixture, on the first sample.
using NoiseOfModel = std::function<double(const Graph&)>;

struct NarrowingRules {
  DType half = DType::Float16;
  /// The factor by which its values stay below overflow.
  double headroom = kDefaultHeadroom;
  Pins pins;
};

/// Each node may go from float32 to the half type. The graph must outlive the mixture.
std::unique_ptr<Mixture> narrowing(const Graph& graph, std::span<const Known> samples, NarrowingRules rules,
                                   NoiseOfModel noise);

/// Each lossy stretch of the copy may be restored from the original. All these must outlive the mixture.
std::unique_ptr<Mixture> repair(const Graph& original, const Graph& copy, const Values& sample,
                                const CheckSettings& settings, const Pins& pins, int passes);

/// The original's inputs, as a model of the mixture takes them.
Values inputs_for(const Mixture& mixture, const Graph& model, const Values& inputs);

}  // namespace nodediff::mix_precision
