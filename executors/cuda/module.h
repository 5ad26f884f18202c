#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nodediff/executor.h"

// What the modules libnodediff-NAME.so export, for the driver to look up by name.

namespace nodediff {
class Multiplier;
}  // namespace nodediff

namespace nodediff::cuda {

/// Called, on any thread, once the device is lost to this process. It need not return.
using FaultHandler = void (*)(const std::string& cause);

struct Options {
  int device = 0;
  /// `math=tf32`
  bool tensor_cores = false;
  /// The cuDNN engine for every convolution.
  std::optional<std::int64_t> engine;
  /// `engine=all`
  bool every_engine = false;
  /// `layout=nhwc`
  bool channels_last = false;
  FaultHandler on_fault = nullptr;
};

/// Throws Unsupported, saying why, where the executor or the device cannot run.
using MakeExecutor = void(const Options& options, std::unique_ptr<Executor>& executor);
using MakeMultiplier = void(const Options& options, std::unique_ptr<Multiplier>& multiplier);
using ListOperators = void(std::vector<std::string>& names);

extern "C" {
MakeExecutor nodediff_make_cuda_host;
MakeExecutor nodediff_make_cuda;
MakeExecutor nodediff_make_cudnn;
MakeMultiplier nodediff_make_cuda_host_multiplier;
MakeMultiplier nodediff_make_cuda_multiplier;
ListOperators nodediff_list_cuda_operators;
}

}  // namespace nodediff::cuda
