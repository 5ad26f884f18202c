#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "executors/cpu/product/multiplier.h"
#include "executors/spec.h"

namespace nodediff {

/// Whether the executor is known to run on a GPU.
bool uses_gpu(const Spec& spec);

/// The op structs (`Op::name()`) that `cuda`, `cudnn` or `cuda-host` has kernels for, sorted. The three have the same
/// operators, so this needs neither a GPU nor the toolkit. Throws Unsupported if the module `cuda-host` is not built.
std::vector<std::string> gpu_operators(std::string_view executor);

/// For the reference, on `cuda` or `cuda-host`. Throws Unsupported, saying why, if that cannot run here.
std::unique_ptr<Multiplier> make_multiplier(const std::string& device);
/// The same on `cuda`, or null. Where there is no NVIDIA driver, it loads nothing.
std::unique_ptr<Multiplier> find_gpu_multiplier();

}  // namespace nodediff
