#include "executors/cpu/call.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/evaluate/chunks.h"
#include "engine/platform/memory.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/discretise.h"
#include "executors/cpu/evaluate.h"
#include "executors/cpu/kernels/vector_math.h"

namespace nodediff::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Adds without losing digits, so that a float64 model's reference is better than its candidates.
double compensated_total(const Sum& sum) {
  double total = sum.bias;
  double lost = 0;
  for (const double term : sum.terms) {
    const double next = total + term;
    lost += std::fabs(total) >= std::fabs(term) ? (total - next) + term : (term - next) + total;
    total = next;
  }
  return std::isfinite(total) ? total + lost : total;
}

}  // namespace

Call::Call(std::span<const Value> inputs, std::size_t output_count, const Op& op, const Rounding& rounding,
           const Node* node)
    : Operands(inputs, output_count),
      rounding_(rounding),
      node_(node),
      reals_(inputs.size()),
      integers_(inputs.size()) {
  if (auto types = op.infer(*this)) {
    for (std::size_t output = 0; output < types->size(); ++output) declare(output, std::move((*types)[output]));
  }
}

std::span<const double> Call::reals(std::size_t input) {
  const Tensor& source = tensor(input);
  if (!reals_[input]) reals_[input] = convert(source, DType::Float64);
  return reals_[input].span<const double>();
}

std::span<const std::int64_t> Call::integers(std::size_t input) {
  const Tensor& source = tensor(input);
  if (!integers_[input]) integers_[input] = convert(source, DType::Int64);
  return integers_[input].span<const std::int64_t>();
}

Call::Slot& Call::slot(std::size_t output) {
  while (slots_.size() <= output) slots_.push_back(std::make_unique<Slot>());
  return *slots_[output];
}

const TensorType& Call::output_type(std::size_t output) const {
  require(output < slots_.size() && slots_[output]->type.dtype != DType::Undefined, "there is no output {}", output);
  return slots_[output]->type;
}

void Call::declare(std::size_t output, TensorType type) {
  // A result that is no larger than input 0 may be a view of it, which takes no memory.
  const std::int64_t count = element_count(type.shape);
  const bool may_be_view = has(0) && value(0).is_tensor() && count <= tensor(0).size();
  if (!may_be_view && type.dtype != DType::Undefined && output < output_count())
    require_memory(count * width_of(type.dtype));
  slot(output).type = std::move(type);
}

const Tensor& Call::output(std::size_t output) {
  const TensorType& type = output_type(output);
  Value& value = slot(output).value;
  if (!value) value = Tensor(storage_of(type.dtype, rounding_), type.shape).declared_as(type.dtype);
  return value.tensor();
}

std::span<double> Call::real_output(std::size_t output) {
  const TensorType& type = output_type(output);
  Slot& target = slot(output);
  if (!target.wide) {
    target.wide = Tensor::zeros(DType::Float64, type.shape);
    if (is_real(type.dtype) && !target.scales && !target.budget.has_scale()) target.budget.relative = 1;
  }
  return target.wide.span<double>();
}

std::span<std::int64_t> Call::integer_output(std::size_t output) {
  Slot& target = slot(output);
  if (!target.wide) target.wide = Tensor::zeros(DType::Int64, output_shape(output));
  return target.wide.span<std::int64_t>();
}

void Call::set(std::size_t output, const Value& value) { slot(output).value = carry(value, rounding_); }

Budget& Call::budget(std::size_t output) { return slot(output).budget; }

std::span<double> Call::scales(std::size_t output) {
  Slot& target = slot(output);
  if (!target.scales) {
    target.scales = Tensor::zeros(DType::Float64, output_shape(output));
    target.budget.relative = 0;
  }
  return target.scales.span<double>();
}

void Call::sums(std::size_t output, std::int64_t count, Terms terms) {
  const std::span<double> values = real_output(output);
  const Tensor squares(DType::Float32, output_shape(output));
  parallel_for(std::ssize(values), 16384 / std::max<std::int64_t>(count, 1), [&](std::int64_t begin, std::int64_t end) {
    Sum sum;
    for (std::int64_t i = begin; i < end; ++i) {
      sum.terms.clear();
      sum.bias = 0;
      terms(i, sum);
      double total = 0;
      for (const double term : sum.terms) total += term * term;
      values[i] = compensated_total(sum);
      squares.span<float>()[i] = static_cast<float>(total);
    }
  });
  if (is_real(output_type(output).dtype))
    budget(output) = {.terms = std::move(terms), .count = count, .squares = squares};
}

void Call::discretise(std::size_t output, const std::function<Unrounded(std::int64_t)>& before,
                      const std::function<double(std::int64_t, double)>& round) {
  cpu::discretise(*this, output, std::cref(before), std::cref(round));
}

void Call::quantise(std::size_t output, const std::function<Unrounded(std::int64_t)>& before,
                    const std::function<double(std::int64_t, double)>& round) {
  const Clipping clipping = rounding_.clipping.value_or(Clipping::Rounded);
  if (clipping == Clipping::Rounded) return discretise(output, before, round);
  const TensorType& type = output_type(output);
  // In float32, a large zero point would round away the last digits of a small value.
  const Tensor codes(DType::Float64, type.shape);
  const double lowest = lowest_of(type.dtype);
  const double highest = clipping == Clipping::Kept ? highest_of(type.dtype) : kInfinity;
  parallel_for(codes.size(), 4 * kChunk, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const double zero = round(i, 0);
      const bool floored = clipping == Clipping::Kept || (clipping == Clipping::AtZero && zero == lowest);
      codes.span<double>()[i] = std::clamp(before(i).value + zero, floored ? lowest : -kInfinity, highest);
    }
  });
  slot(output).value = codes.declared_as(type.dtype);
}

Tensor Call::codes(std::size_t input) const {
  const Tensor& source = tensor(input);
  if (!rounding_.clipping || !rounding_.shadow || rounding_.stretch == 0 || source.dtype() != source.declared())
    return source;
  const DType dtype = source.dtype();
  const Tensor moved(bits_of(dtype) > 16 ? DType::Float64 : DType::Float32, source.shape());
  const auto seed = static_cast<std::uint32_t>(mix(rounding_.seed, ~input));
  map_chunks(source, moved, [&](std::int64_t begin, std::span<double> values) {
    const double rms_of_rounding = 1 / std::sqrt(12.0);
    if (!is_real(dtype)) return move_at_random(values, rms_of_rounding, seed, begin);
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      move_at_random(values.subspan(i, 1), rms_of_rounding * spacing_of(dtype, values[i]), seed, begin + i);
  });
  return moved.declared_as(dtype);
}

Rounding Call::inner_rounding(bool precise) {
  Rounding inner = rounding_;
  if (precise && !inner.shadow) inner.carrier = DType::Float64;
  inner.seed = mix(rounding_.seed, parts_++);
  inner.margin = {};
  inner.given = {};
  inner.inner = true;
  inner.values_only = !inner.shadow;
  inner.on_body = nullptr;
  return inner;
}

Values Call::apply(const Op& op, const Values& inputs, std::size_t output_count) {
  return evaluate(op, inputs, output_count, inner_rounding(true), nullptr).values;
}

Values Call::apply(const Graph& definition, const Values& inputs) {
  return evaluate(whole_window(definition), inputs, {}, inner_rounding(true), /*as_parts=*/true);
}

Values Call::run(const Graph& body, const Values& inputs, std::int64_t iteration) {
  if (rounding_.on_body) rounding_.on_body(body, inputs, iteration);
  return evaluate(whole_window(body), inputs, {}, inner_rounding(false));
}

Expected Call::finish() {
  Expected expected;
  for (std::size_t output = 0; output < output_count(); ++output) {
    Slot& source = slot(output);
    if (source.wide) source.value = carry(source.wide.declared_as(source.type.dtype), rounding_);
    if (source.scales && !rounding_.values_only) {
      for (double& scale : source.scales.span<double>()) {
        if (source.type.dtype != DType::Float64) scale = std::min(scale, highest_of(DType::Float32));
      }
      source.budget.scales =
          convert(source.scales, source.type.dtype == DType::Float64 ? DType::Float64 : DType::Float32);
    }
    if (!source.value && (node_ == nullptr || node_->outputs[output] != kAbsent))
      fail("the operator has no output {}", output);
    if (parts_ > 0 && !source.budget.low) {
      source.budget.composite = true;
      if (!source.budget.has_scale() && is_real(source.value.dtype())) source.budget.relative = 1;
    }
    expected.values.push_back(std::move(source.value));
    expected.budgets.push_back(std::move(source.budget));
  }
  return expected;
}

}  // namespace nodediff::cpu
