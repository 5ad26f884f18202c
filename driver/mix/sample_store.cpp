#include "driver/mix/sample_store.h"

#include <algorithm>

#include "engine/platform/memory.h"

namespace nodediff::mix_precision {
namespace {

/// Samples take at most this much memory, and at most one part in so many of the limit.
constexpr std::size_t kMostBytes = std::size_t{64} << 20U;
constexpr std::size_t kSamplesInMemory = 8;
/// The widest vector.
constexpr std::size_t kAlignment = 64;

}  // namespace

void Known::release() const {
  if (file) file->release(file->contents());
}

Known SampleStore::add(const Graph& graph, Values inputs, Values outputs) {
  Known known{.outputs = std::move(outputs), .metrics = OutputMetrics(graph, inputs)};
  known.inputs = std::move(inputs);
  for (const Values* values : {&known.inputs, &known.outputs}) {
    for (const Value& value : *values) bytes_ += value.byte_size();
  }
  if (bytes_ > std::min(kMostBytes, memory_limit() / kSamplesInMemory)) move_to_file(known);
  return known;
}

void SampleStore::move_to_file(Known& known) {
  std::string contents;
  std::vector<std::pair<Value*, std::size_t>> offsets;
  for (Values* values : {&known.inputs, &known.outputs}) {
    for (Value& value : *values) {
      if (!value.is_tensor() || value.dtype() == DType::String || value.byte_size() == 0) continue;
      offsets.emplace_back(&value, contents.size());
      const Tensor dense = value.tensor().dense();
      contents.append(reinterpret_cast<const char*>(dense.bytes()), dense.byte_size());
      contents.resize((contents.size() / kAlignment + 2) * kAlignment);
    }
  }
  if (offsets.empty()) return;
  if (!workspace_) workspace_.emplace();
  // A mapping outlasts its file's name, which the next sample takes.
  const std::string path = workspace_->folder() + "/sample";
  write_file(path, contents);
  known.file = std::make_shared<const MappedFile>(path);
  for (const auto& [value, offset] : offsets) {
    const Tensor held = value->tensor();
    *value = Tensor::borrow(held.dtype(), held.shape(), known.file->contents().data() + offset, known.file)
                 .declared_as(held.declared());
  }
}

}  // namespace nodediff::mix_precision
