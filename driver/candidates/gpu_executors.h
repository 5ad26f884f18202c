#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "executors/spec.h"

namespace nodediff {

/// Whether the executor is known to run on a GPU.
bool uses_gpu(const Spec& spec);

/// The op structs (`Op::name()`) that `cuda`, `cudnn` or `cuda-host` has kernels for, sorted. The three have the same
/// operators, so this needs neither a GPU nor the toolkit. Throws Unsupported if the module `cuda-host` is not built.
std::vector<std::string> gpu_operators(std::string_view executor);

}  // namespace nodediff
