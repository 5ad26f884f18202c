#include <algorithm>

#include "driver/candidates/gpu_executors.h"
#include "driver/show/show.h"
#include "engine/support/text.h"
#include "executors/cpu/evaluate.h"
#include "importers/onnx/catalogue.h"

namespace nodediff {

std::string show_operators() {
  const std::vector<std::string> gpu = gpu_operators("cuda");
  std::string table = "| Operator | `cpu` | `cuda`, `cudnn`, `cuda-host` |\n|---|---|---|\n";
  for (const onnx_io::CatalogueEntry& entry : onnx_io::catalogue()) {
    const bool on_cpu = entry.imported && (entry.op_name.empty() || cpu::has_kernel(entry.op_name));
    const bool on_gpu = std::ranges::binary_search(gpu, entry.op_name);
    table += text("| {} | {} | {} |\n", entry.op_type, on_cpu ? "yes" : "no", on_gpu ? "yes" : "no");
  }
  return table;
}

}  // namespace nodediff
