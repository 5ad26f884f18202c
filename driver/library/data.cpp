#include "nodediff/data.h"

#include <algorithm>
#include <cmath>

#include "engine/ir/elements.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

class ForeignStorage final : public Storage {
 public:
  ForeignStorage(Download download, void* data, std::size_t size)
      : Storage(data, size, {Device::Kind::Cuda}), download_(std::move(download)) {}

  void download(std::size_t offset, std::span<std::byte> to) const override {
    download_(to.data(), data() + offset, to.size());
  }

 private:
  Download download_;
};

Tensor view(Download download, const void* first, DType dtype, const Shape& shape, Shape strides) {
  if (element_count(shape) == 0) return {dtype, shape};
  if (strides.empty()) strides = dense_strides(shape);
  require(strides.size() == shape.size(), "strides {} do not suit shape {}", to_string(strides), to_string(shape));
  require(first != nullptr, "a view of {}{} has a null pointer", name_of(dtype), to_string(shape));
  std::int64_t before = 0;
  std::int64_t after = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? before : after) += (shape[axis] - 1) * std::abs(strides[axis]);
  std::byte* start = static_cast<std::byte*>(const_cast<void*>(first)) - before * width_of(dtype);
  const std::size_t size = (before + after + 1) * width_of(dtype);
  return {dtype, shape, std::move(strides), before,
          download ? std::make_shared<ForeignStorage>(std::move(download), start, size)
                   : std::make_shared<Storage>(start, size)};
}

}  // namespace

Tensor random_tensor(DType dtype, const Shape& shape, double low, double high, std::uint64_t seed) {
  const bool whole = is_integer(dtype) || dtype == DType::Bool;
  require(whole || is_real(dtype), "there are no random {} values", name_of(dtype));
  const double least = std::max(whole ? std::ceil(low) : low, lowest_of(dtype));
  const double most = std::min(whole ? std::floor(high) : high, highest_of(dtype));
  require(least <= most, "no {} value lies from {} to {}", name_of(dtype), low, high);
  Tensor tensor(dtype, shape);
  std::vector<double> chunk;
  for (std::int64_t begin = 0; begin < tensor.size(); begin += kChunk) {
    chunk.resize(std::min(kChunk, tensor.size() - begin));
    for (std::size_t i = 0; i < chunk.size(); ++i) {
      const double share = uniform(seed, begin + i);
      chunk[i] = whole ? least + std::floor(share * (most - least + 1)) : std::lerp(least, most, share);
    }
    write_reals(tensor, begin, chunk);
  }
  return tensor;
}

Values random_inputs(const Graph& graph, double low, double high, std::uint64_t seed) {
  Values inputs;
  for (const ValueId input : graph.inputs) {
    const auto& [name, type] = std::tie(graph.edges[input].name, graph.edges[input].type);
    require(type.kind == Type::Kind::Tensor && type.dimensions &&
                std::ranges::none_of(*type.dimensions, &Dimension::is_open),
            "input '{}' is {}, not a tensor of fixed shape; make it with random_tensor", name, to_string(type));
    Shape shape;
    for (const Dimension& dimension : *type.dimensions) shape.push_back(dimension.size);
    inputs.emplace_back(random_tensor(type.dtype, shape, low, high, mix(seed, name)));
  }
  return inputs;
}

Tensor host_view(const void* first, DType dtype, const Shape& shape, Shape strides) {
  return view({}, first, dtype, shape, std::move(strides));
}

Tensor device_view(Download download, const void* first, DType dtype, const Shape& shape, Shape strides) {
  require(download != nullptr, "a view of device memory needs a function that downloads it");
  return view(std::move(download), first, dtype, shape, std::move(strides));
}

}  // namespace nodediff
