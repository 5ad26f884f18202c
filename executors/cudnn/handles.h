#pragma once

#include <cudnn.h>

#include <memory>
#include <type_traits>

#include "nodediff/dtype.h"

namespace nodediff::cudnn {

/// Throws Unsupported for a status that says so, and Error for any other failure.
void check(cudnnStatus_t status, const char* what);
bool is_unsupported(cudnnStatus_t status);

/// Of Float32, Float16 or BFloat16.
cudnnDataType_t data_type(DType dtype);

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { kDestroy(handle); }
};

/// A handle or descriptor that is destroyed with its owner.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

template <auto kDestroy, class Handle>
Owned<Handle, kDestroy> create(cudnnStatus_t (*make)(Handle*), const char* what) {
  Handle handle = nullptr;
  check(make(&handle), what);
  return Owned<Handle, kDestroy>(handle);
}

}  // namespace nodediff::cudnn
