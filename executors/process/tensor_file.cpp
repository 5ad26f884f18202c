#include "executors/process/tensor_file.h"

#include <cstring>

#include "engine/platform/files.h"
#include "engine/support/text.h"

namespace nodediff::process {
namespace {

std::vector<std::string> read_strings(std::string_view bytes, const std::string& path) {
  std::vector<std::string> strings;
  while (!bytes.empty()) {
    std::uint64_t length = 0;
    require(bytes.size() >= sizeof length, "{} ends inside a string's length", path);
    std::memcpy(&length, bytes.data(), sizeof length);
    bytes.remove_prefix(sizeof length);
    require(length <= bytes.size(), "{} ends inside a string", path);
    strings.emplace_back(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
  return strings;
}

}  // namespace

void write_elements(const std::string& path, const Tensor& tensor) {
  if (tensor.dtype() != DType::String) {
    const Tensor dense = tensor.dense();
    return write_file(path, {reinterpret_cast<const char*>(dense.bytes()), dense.byte_size()});
  }
  std::string bytes;
  for (const std::string& element : tensor.to_strings()) {
    const std::uint64_t length = element.size();
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(element);
  }
  write_file(path, bytes);
}

Tensor read_elements(const std::string& path, DType dtype, const Shape& shape) {
  const MappedFile file(path);
  const std::string_view bytes = file.contents();
  if (dtype == DType::String) return Tensor::of_strings(shape, read_strings(bytes, path));
  const std::size_t size = element_count(shape) * width_of(dtype);
  require(bytes.size() == size, "{}{} takes {} bytes, but its file has {}", name_of(dtype), to_string(shape), size,
          bytes.size());
  Tensor tensor(dtype, shape);
  bytes.copy(reinterpret_cast<char*>(tensor.bytes()), size);
  return tensor;
}

}  // namespace nodediff::process
