#pragma once

#include <optional>
#include <string>

#include "executors/cudnn/handles.h"
#include "nodediff/tensor.h"

// Convolution through cuDNN's graph API.

namespace nodediff::cudnn {

using Descriptor = Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

/// A forward convolution from x to y, on dense channels-first tensors with two or three spatial axes. The shapes imply
/// the number of groups.
struct Convolution {
  DType dtype = DType::Float32;
  Shape x;
  Shape w;
  Shape y;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;
  /// Runs its data gradient instead, from y to x, which is a transposed convolution.
  bool backward = false;
  /// Adds to what the result already holds.
  bool accumulates = false;

  auto operator<=>(const Convolution&) const = default;
};

struct EngineChoice {
  bool tensor_cores = false;
  /// This engine, whatever its arithmetic.
  std::optional<std::int64_t> index;
};

class ConvolutionPlan {
 public:
  /// Takes the first engine that cuDNN's heuristics propose and the choice permits. Throws Unsupported if there is
  /// none.
  ConvolutionPlan(cudnnHandle_t handle, const Convolution& convolution, const EngineChoice& choice);

  /// "engine 38 (tensor cores)"
  const std::string& engine() const { return engine_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }
  /// The tensors are aligned to kAlignment bytes.
  void run(cudnnHandle_t handle, void* x, void* w, void* y, void* workspace) const;

  static constexpr std::int64_t kAlignment = 16;

 private:
  bool adopt(cudnnHandle_t handle, Descriptor& config, const EngineChoice& choice);

  /// What the plan was made from, kept for as long as it is.
  std::vector<Descriptor> parts_;
  Descriptor plan_;
  std::string engine_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace nodediff::cudnn
