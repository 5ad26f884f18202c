#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/generate/domain.h"
#include "engine/ir/elements.h"
#include "engine/support/parallel.h"
#include "engine/support/random.h"
#include "engine/support/text.h"

namespace nodediff::inputs {
namespace {

using Kind = Domain::Kind;

class Drawer {
 public:
  Drawer(const Domain& domain, const Tensor& tensor, std::uint64_t seed, int sample)
      : domain_(domain),
        count_(tensor.size()),
        row_(tensor.rank() > 0 ? tensor.shape().back() : 1),
        choices_(std::floor(domain.high) - std::ceil(domain.low) + 1),
        seed_(seed),
        sample_(sample),
        is_flag_((tensor.dtype() == DType::Bool || domain.alternates) && count_ == 1) {
    if (domain.kind != Kind::Distinct) return;
    // A stride that shares no factor with the range visits each value once.
    const auto range = static_cast<std::int64_t>(std::min(choices_, 0x1p31));
    stride_ = 1 + static_cast<std::int64_t>(mix(seed, "stride") % range);
    while (std::gcd(stride_, range) != 1) ++stride_;
  }

  double at(std::int64_t i) const {
    switch (domain_.kind) {
      case Kind::Normal:
        return normal(seed_, i);
      case Kind::Uniform:
        return domain_.low + (domain_.high - domain_.low) * uniform(seed_, i);
      case Kind::Distinct:
        return domain_.low + std::fmod(static_cast<double>(i + 1) * static_cast<double>(stride_), choices_);
      case Kind::Positions:
        return domain_.low + std::fmod(static_cast<double>(i % row_), choices_);
      case Kind::Mask:
        return i % row_ < kept(i / row_) ? domain_.high : domain_.low;
      case Kind::Fixed:
        return domain_.values[i % domain_.values.size()];
      default:
        return integer(i);
    }
  }

 private:
  /// Both ends of the range are there, since faults gather at the ends and a flag needs both values.
  double integer(std::int64_t i) const {
    const double low = std::ceil(domain_.low);
    const double high = std::floor(domain_.high);
    if (is_flag_) return sample_ % 2 == 0 ? high : low;
    const auto first = static_cast<std::int64_t>(mix(seed_, "ends") % count_);
    if (count_ > 1 && i == first) return high;
    if (count_ > 1 && i == (first + count_ / 2) % count_) return low;
    return std::min(high, low + std::floor(choices_ * uniform(seed_, i)));
  }

  /// The first of several rows is full. Every other keeps at least half, and has some padding.
  std::int64_t kept(std::int64_t row) const {
    if (row_ == 1 || (row == 0 && count_ > row_)) return row_;
    return row_ - 1 - static_cast<std::int64_t>(mix(seed_, row) % (row_ / 2));
  }

  const Domain& domain_;
  std::int64_t count_;
  std::int64_t row_;
  double choices_;
  std::uint64_t seed_;
  int sample_;
  bool is_flag_;
  std::int64_t stride_ = 1;
};

}  // namespace

Tensor draw(const Domain& domain, DType dtype, const Shape& shape, std::uint64_t seed, int sample) {
  Tensor tensor(dtype, shape);
  if (dtype == DType::String) {
    constexpr std::array kWords{"the", "Quick", "brown fox", "12", "jumps", "OVER", "3.5", "a"};
    std::uint64_t counter = 0;
    for (auto& word : tensor.span<const std::string*>()) word = intern(kWords[mix(seed, counter++) % kWords.size()]);
    return tensor;
  }
  Tensor parts = tensor;
  if (dtype == DType::Complex64 || dtype == DType::Complex128)
    parts = Tensor(dtype == DType::Complex64 ? DType::Float32 : DType::Float64, {2 * tensor.size()}, {1}, 0,
                   tensor.storage());
  const Drawer drawer(domain, parts, seed, sample);
  parallel_for(parts.size(), kChunk, [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kChunk> values;
    // This type holds only positive powers of two.
    const bool positive = dtype == DType::Float8E8M0;
    for (std::int64_t i = begin; i < end; ++i) values[i - begin] = positive ? std::abs(drawer.at(i)) : drawer.at(i);
    write_reals(parts, begin, std::span(values).first(end - begin));
  });
  return tensor;
}

std::string summary_of(const Domain& domain) {
  const std::string range = text("{:.10g}:{:.10g}", domain.low, domain.high);
  const std::string reason = domain.reason.empty() ? "" : ", " + domain.reason;
  switch (domain.kind) {
    case Kind::Normal:
      return "standard normal";
    case Kind::Uniform:
      return "uniform in " + range + reason;
    case Kind::Integers:
      return "integers in " + range + reason;
    case Kind::Distinct:
      return "distinct integers in " + range + reason;
    case Kind::Positions:
      return text("counting up from {:.10g}{}", domain.low, reason);
    case Kind::Mask:
      return "a mask, padded on the right";
    case Kind::Fixed:
      return to_string(Shape(domain.values.begin(), domain.values.end())) + reason;
    case Kind::Words:
      break;
  }
  return "words";
}

}  // namespace nodediff::inputs
