#include "engine/pairing/similarity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "engine/evaluate/chunks.h"
#include "engine/support/random.h"

namespace nodediff {
namespace {

constexpr std::int64_t kSketchSize = Neighbours::kMostElements;
/// Every order of so many axes is tried.
constexpr std::size_t kMostPermuted = 6;
/// From here up, elements that are equal are taken for a mask's.
constexpr double kMaskSize = 1e8;
/// Fewer elements may point the same way by chance.
constexpr double kFewestForAngle = 16;
/// A multiple of a tensor is as unlike it as one with errors of this size.
constexpr double kMultiple = 0.25;

bool has_numbers(const Value& value) { return value.is_tensor() && is_numeric(value.dtype()); }

/// Sums over pairs of elements.
struct Moments {
  double count = 0;
  /// Pairs that differ by no number.
  double odd = 0;
  double noise = 0;
  double signal = 0;
  double aa = 0;
  double ab = 0;
  double bb = 0;

  void add(std::span<const double> first, std::span<const double> second) {
    count += static_cast<double>(first.size());
    for (std::size_t i = 0; i < first.size(); ++i) {
      const double a = first[i];
      const double b = second[i];
      if (!(std::fabs(a) < kMaskSize && std::fabs(b) < kMaskSize)) {
        if (a == b || (std::isnan(a) && std::isnan(b)) || (a < -kMaskSize && b < -kMaskSize)) continue;
        if (!std::isfinite(a * a + b * b)) {
          ++odd;
          continue;
        }
      }
      noise += (a - b) * (a - b);
      signal += std::max(a * a, b * b);
      aa += a * a;
      ab += a * b;
      bb += b * b;
    }
  }

  double separation() const {
    return std::max(noise > 0 ? std::sqrt(noise / signal) : 0, odd > 0 ? std::sqrt(odd / count) : 0);
  }

  double dissimilarity() const {
    if (count < kFewestForAngle || aa == 0 || bb == 0) return separation();
    return std::min(separation(), kMultiple + std::sqrt(std::max(0.0, 1 - ab / aa * ab / bb)));
  }
};

/// The elements at positions of the stored order that depend on the size alone.
std::vector<double> sketch_of(const Tensor& tensor, const Layout& layout = {}) {
  const Shape strides = dense_strides(layout.extents);
  const std::int64_t count = std::min(tensor.size(), kSketchSize);
  std::vector<double> elements(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t begin = i * tensor.size() / count;
    std::int64_t stored = begin + static_cast<std::int64_t>(mix(0, i) % ((i + 1) * tensor.size() / count - begin));
    std::int64_t index = layout.order.empty() ? stored : 0;
    for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
      index += stored % layout.extents[*axis] * strides[*axis];
      stored /= layout.extents[*axis];
    }
    elements[i] = real_at(tensor, index);
  }
  return elements;
}

std::vector<double> without_masks(std::span<const double> elements) {
  std::vector<double> plain(elements.begin(), elements.end());
  std::ranges::replace_if(plain, [](double element) { return !std::isfinite(element) || element <= -kMaskSize; }, 0);
  return plain;
}

bool are_distinctive(std::span<const double> elements) {
  constexpr std::size_t kManyValues = 4;
  constexpr std::ptrdiff_t kManyBits = 16;
  std::set<double> values;
  for (const double element : elements) {
    if (!(std::fabs(element) < kMaskSize)) continue;
    // No short binary fraction, such as 0.5.
    if (element * 16 != std::trunc(element * 16)) return true;
    values.insert(element);
  }
  const auto like_first = elements.empty() ? 0 : std::ranges::count(elements, elements.front());
  return values.size() >= kManyValues || (like_first >= kManyBits && std::ssize(elements) - like_first >= kManyBits);
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Layout layout_of(const Shape& shape, const Shape& extents, const std::vector<int>& order) {
  Layout layout{shape, without_ones(extents), {}};
  for (const int axis : order) {
    if (extents[axis] != 1)
      layout.order.push_back(axis - static_cast<int>(std::count(extents.begin(), extents.begin() + axis, 1)));
  }
  return layout;
}

std::vector<int> axes_of(const Shape& shape) {
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Layout with_axis_last(const Shape& shape, const Shape& extents, int axis) {
  std::vector<int> order = axes_of(extents);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return layout_of(shape, extents, order);
}

}  // namespace

bool Layout::is_transposed() const { return !std::ranges::is_sorted(order); }

Tensor Layout::restore(const Tensor& stored) const {
  const Tensor source = stored.dense();
  if (!is_transposed()) return source.reshaped(shape);
  Shape strides(extents.size());
  for (std::int64_t stride = 1; const int axis : order | std::views::reverse)
    strides[axis] = std::exchange(stride, stride * extents[axis]);
  return Tensor(source.dtype(), extents, strides, source.offset(), source.storage()).dense().reshaped(shape);
}

std::vector<Layout> layouts_between(const Shape& shape, const Shape& stored) {
  std::vector<Layout> layouts{layout_of(shape, shape, axes_of(shape))};
  const Shape wanted = without_ones(stored);
  // A flat buffer says nothing of its axes.
  const auto add = [&](Layout layout) {
    const auto extent = [&](int axis) { return layout.extents[axis]; };
    if ((wanted.size() == 1 || std::ranges::equal(layout.order, wanted, {}, extent)) &&
        std::ranges::count(layouts, layout) == 0)
      layouts.push_back(std::move(layout));
  };
  if (shape.size() >= 3) {
    add(with_axis_last(shape, shape, 1));
    for (const std::int64_t block : {4, 8, 16, 32}) {
      if (shape[1] % block != 0 || shape[1] == block) continue;
      Shape split = shape;
      split[1] = block;
      split.insert(split.begin() + 1, shape[1] / block);
      add(with_axis_last(shape, split, 2));
    }
  }
  const Shape extents = without_ones(shape);
  if (extents.size() > kMostPermuted || !std::ranges::is_permutation(extents, wanted)) return layouts;
  for (std::vector<int> order = axes_of(extents); std::ranges::next_permutation(order).found;)
    add({shape, extents, order});
  return layouts;
}

double separation(const Value& a, const Value& b) {
  if (!has_numbers(a) || !has_numbers(b) || a.tensor().shape() != b.tensor().shape()) return INFINITY;
  const Tensor first = a.tensor().dense();
  const Tensor second = b.tensor().dense();
  Moments moments;
  std::array<std::array<double, kChunk>, 2> chunks;
  for (std::int64_t begin = 0; begin < first.size(); begin += kChunk) {
    const auto count = static_cast<std::size_t>(std::min(kChunk, first.size() - begin));
    read_reals(first, begin, std::span(chunks[0]).first(count));
    read_reals(second, begin, std::span(chunks[1]).first(count));
    moments.add(std::span(chunks[0]).first(count), std::span(chunks[1]).first(count));
  }
  return moments.separation();
}

Observations::Observations(std::vector<Observation> observations, Layouts layouts)
    : observations_(std::move(observations)), layouts_(layouts), sketches_(observations_.size()) {
  for (int id = 0; id < size(); ++id) {
    for (const int read : reads(id)) sketches_[read].readers.push_back(id);
    has_flow_ = has_flow_ || !reads(id).empty();
    const Value value = observations_[id].load ? observations_[id].load() : Value();
    if (!has_numbers(value) || value.tensor().size() == 0) continue;
    Sketch& sketch = sketches_[id];
    sketch.dtype = value.dtype();
    sketch.shape = value.tensor().shape();
    sketch.elements = sketch_of(value.tensor().dense());
    sketch.distinctive = are_distinctive(sketch.elements);
    Bucket& bucket = buckets_[value.tensor().size()][sketch.shape];
    bucket.ids.push_back(id);
    bucket.neighbours.add(id, without_masks(sketch.elements));
  }
}

bool Observations::has_size(int observation, const Value& value) const {
  const Sketch& sketch = sketches_[observation];
  if (sketch.dtype == DType::Undefined || !has_numbers(value)) return false;
  return layouts_ == Layouts::Same ? sketch.shape == value.tensor().shape()
                                   : element_count(sketch.shape) == value.tensor().size();
}

std::vector<Similarity> Observations::compare_each(const Tensor& tensor, const Shape& stored,
                                                   const Choice& choose) const {
  std::vector<Similarity> all;
  std::unordered_map<int, std::size_t> positions;
  for (const Layout& layout :
       layouts_ == Layouts::Same ? std::vector<Layout>(1) : layouts_between(tensor.shape(), stored)) {
    const std::vector<double> elements = sketch_of(tensor, layout);
    const bool as_stored = stored == tensor.shape() && !layout.is_transposed();
    for (const int id : choose(elements)) {
      Moments moments;
      moments.add(elements, sketches_[id].elements);
      const auto [position, added] = positions.try_emplace(id, all.size());
      Similarity& best =
          added ? all.emplace_back(Similarity{.observation = id, .dissimilarity = INFINITY}) : all[position->second];
      if (moments.dissimilarity() >= best.dissimilarity) continue;
      best = {id, as_stored ? std::nullopt : std::optional(layout), moments.separation(), moments.dissimilarity()};
    }
  }
  return all;
}

std::optional<Similarity> Observations::compare_with(const Value& value, int observation) const {
  if (!has_size(observation, value)) return std::nullopt;
  const auto only = [&](std::span<const double> /*elements*/) { return std::vector{observation}; };
  return compare_each(value.tensor().dense(), sketches_[observation].shape, only).front();
}

std::vector<Similarity> Observations::compare(const Value& value, std::size_t most) const {
  const auto buckets = has_numbers(value) ? buckets_.find(value.tensor().size()) : buckets_.end();
  if (buckets == buckets_.end()) return {};
  const Tensor tensor = value.tensor().dense();
  std::vector<Similarity> all;
  for (const auto& [stored, bucket] : buckets->second) {
    if (layouts_ == Layouts::Same && stored != tensor.shape()) continue;
    const auto likeliest = [&](std::span<const double> elements) {
      return bucket.ids.size() <= most ? bucket.ids : bucket.neighbours.near(without_masks(elements), most);
    };
    std::ranges::move(compare_each(tensor, stored, likeliest), std::back_inserter(all));
  }
  std::ranges::sort(all, {}, [](const Similarity& like) { return std::pair(like.dissimilarity, like.observation); });
  return all;
}

Value Observations::load(const Similarity& similarity, DType dtype) const {
  const Observation& observation = observations_[similarity.observation];
  Value value = observation.load ? observation.load() : Value();
  if (!has_numbers(value)) return value;
  const Tensor tensor = similarity.layout ? similarity.layout->restore(value.tensor()) : value.tensor().dense();
  if (dtype == tensor.dtype() || !is_numeric(dtype)) return tensor;
  const Tensor converted = convert(tensor, dtype);
  return (is_real(dtype) && is_real(tensor.dtype())) || separation(converted, tensor) == 0 ? converted : tensor;
}

}  // namespace nodediff
