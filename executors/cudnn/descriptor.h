#pragma once

#include "executors/cudnn/handles.h"
#include "nodediff/tensor.h"

// The descriptors of cuDNN's backend API.

namespace nodediff::cudnn {

using Attribute = cudnnBackendAttributeName_t;
using Descriptor = Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

inline Descriptor empty_descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor), "cudnnBackendCreateDescriptor");
  return Descriptor(descriptor);
}

class Builder {
 public:
  explicit Builder(cudnnBackendDescriptorType_t type) : descriptor_(empty_descriptor(type)) {}

  Builder& set(Attribute name, cudnnBackendAttributeType_t type, const void* values, std::int64_t count) {
    check(cudnnBackendSetAttribute(descriptor_.get(), name, type, count, values), "cudnnBackendSetAttribute");
    return *this;
  }
  template <class T>
  Builder& set(Attribute name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, &value, 1);
  }
  Builder& set(Attribute name, std::int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Builder& set(Attribute name, const Shape& list) { return set(name, CUDNN_TYPE_INT64, list.data(), std::ssize(list)); }
  Builder& set(Attribute name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
  }

  Descriptor finish(const char* what) {
    check(cudnnBackendFinalize(descriptor_.get()), what);
    return std::move(descriptor_);
  }

  /// Null where cuDNN refuses: it has several statuses for an engine that does not suit.
  Descriptor attempt() {
    return cudnnBackendFinalize(descriptor_.get()) == CUDNN_STATUS_SUCCESS ? std::move(descriptor_) : Descriptor();
  }

 private:
  Descriptor descriptor_;
};

}  // namespace nodediff::cudnn
