#include "executors/cudnn/handles.h"

#include <array>

#include "engine/support/text.h"

namespace nodediff::cudnn {

bool is_unsupported(cudnnStatus_t status) { return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED; }

void check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 256> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  std::string message = text("{}: {}", what, cudnnGetErrorString(status));
  if (detail[0] != 0) message += text(" ({})", detail.data());
  if (is_unsupported(status) || status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    throw Unsupported(message);
  }
  throw Error(message);
}

cudnnDataType_t data_type(DType dtype) {
  return dtype == DType::Float32 ? CUDNN_DATA_FLOAT : dtype == DType::Float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

}  // namespace nodediff::cudnn
