// How a draw makes the inputs of its nodes.
#include <algorithm>
#include <numeric>
#include <utility>

#include "importers/synthesis/draw.h"
#include "importers/synthesis/signature.h"

namespace nodediff::synthesis {
namespace {

int weight_of(DType dtype) {
  using enum DType;
  if (dtype == Complex64 || dtype == Complex128 || dtype == Undefined) return 0;
  if (dtype == Float32) return 36;
  if (dtype == Float16 || dtype == Float64 || dtype == Int32 || dtype == Int64) return 9;
  return dtype == UInt8 || dtype == Int8 || dtype == Bool ? 5 : dtype <= BFloat16 && dtype != String ? 2 : 1;
}

}  // namespace

std::int64_t Term::operator[](std::int64_t axis) const {
  Draw::need(axis >= -rank() && axis < rank());
  return shape()[axis < 0 ? axis + rank() : axis];
}

Shape resized(Shape shape, std::int64_t axis, std::int64_t extent) {
  Draw::need(axis >= -std::ssize(shape) && axis < std::ssize(shape));
  shape[axis < 0 ? axis + std::ssize(shape) : axis] = extent;
  return shape;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape part(const Shape& shape, std::int64_t begin, std::int64_t end) {
  const auto place = [&](std::int64_t axis) {
    return shape.begin() + std::clamp<std::int64_t>(axis < 0 ? axis + std::ssize(shape) : axis, 0, std::ssize(shape));
  };
  return {place(begin), std::max(place(begin), place(end))};
}

Shape counting(std::int64_t begin, std::int64_t end) {
  Shape numbers(std::max<std::int64_t>(end - begin, 0));
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

std::int64_t Draw::signed_axis(std::int64_t axis, std::int64_t rank) {
  return opset() >= 11 && chance(0.5) ? axis - rank : axis;
}

std::int64_t Draw::axis(std::int64_t rank) {
  need(rank > 0);
  return signed_axis(integer(0, rank - 1), rank);
}

Shape Draw::axes(std::int64_t rank, std::int64_t count) {
  Shape chosen = part(permutation(rank), 0, count);
  if (chance(0.6)) std::ranges::sort(chosen);
  for (std::int64_t& axis : chosen) axis = signed_axis(axis, rank);
  return chosen;
}

DType Draw::dtype_among(std::uint32_t allowed) {
  DType chosen = DType::Undefined;
  int total = 0;
  for (unsigned number = 1; number <= static_cast<unsigned>(DType::Int2); ++number) {
    const int weight = (allowed >> number & 1U) != 0 ? weight_of(static_cast<DType>(number)) : 0;
    total += weight;
    if (weight > 0 && integer(1, total) <= weight) chosen = static_cast<DType>(number);
  }
  need(total > 0);
  return chosen;
}

DType Draw::any_dtype(std::size_t position) {
  if (op_type_.empty())
    return dtype_among(signature_of("Cast", opset())->input(0).dtypes & ~(1U << static_cast<unsigned>(DType::String)));
  const Signature& signature = *signature_of(op_type_, opset());
  return signature.has_schema ? dtype_among(signature.input(position).dtypes) : DType::Float32;
}

DType Draw::any_result_dtype() { return dtype_among(signature_of(op_type_, opset())->output(0).dtypes); }

DType Draw::dtype(std::size_t position) {
  if (op_type_.empty()) return is_real(ground_.dtype) ? ground_.dtype : DType::Float32;
  const Signature& signature = *signature_of(op_type_, opset());
  const bool takes =
      signature.has_schema ? signature.input(position).takes(ground_.dtype) : ground_.dtype == DType::Float16;
  return takes ? ground_.dtype : any_dtype(position);
}

Spread Draw::tamed(Spread spread) const { return is_lone() ? spread : std::min(spread, Spread::Mild); }

Term Draw::source(const Value& value, Source about) {
  about.name = fresh_name(about.constant ? 'c' : 'x');
  const Term term(*sketch_.values.emplace(about.name, value).first);
  sketch_.sources.push_back(std::move(about));
  return term;
}

Term Draw::input(const Value& value) {
  Source about;
  for (unsigned axis = 0; ground_.symbolic && value.is_tensor() && axis < value.tensor().rank(); ++axis)
    about.open_axes |= chance(axis == 0 ? 0.7 : 0.25) ? 1U << axis : 0;
  const Term term = source(value, about);
  if (value.is_tensor()) pool_.push_back(term);
  return term;
}

Term Draw::constant(const Tensor& value) { return source(value, {.constant = true}); }

Term Draw::parameter(const Tensor& value) {
  const bool fed = in_pattern_ ? bent(1) : chance(is_lone() ? 0.06 : 0.01);
  return source(value, {.constant = !fed, .parameter = true});
}

Term Draw::operand(const Want& want) {
  if (const Term x = offered_) {
    const Signature* signature = op_type_.empty() ? nullptr : signature_of(op_type_, opset());
    const bool typed = signature != nullptr && signature->has_schema ? signature->input(want.position).takes(x.dtype())
                                                                     : is_real(x.dtype()) && bits_of(x.dtype()) >= 16;
    if (typed && x.rank() >= want.least &&
        x.rank() <= want.most + 1 - (want.shape || want.least == want.most ? 1 : 0) &&
        (want.may_be_empty || x.size() > 0))
      return x;
    need(!is_imposed_ && chance(0.15));
  }
  Shape extents = want.shape ? *want.shape : shape(want.least, want.most);
  if (want.may_be_empty && !extents.empty() && chance(is_lone() ? 0.07 : 0.03))
    extents[integer(0, std::ssize(extents) - 1)] = 0;
  const Tensor value = elements(dtype(want.position), extents, tamed(want.spread));
  return is_lone() && chance(0.03) ? constant(value) : input(value);
}

Term Draw::graph_operand(std::int64_t least) {
  const std::string op_type = std::exchange(op_type_, {});
  const Term x = operand({.least = least, .spread = Spread::Plain});
  op_type_ = op_type;
  return x;
}

Term Draw::operand_of(const Shape& shape) {
  if (offered_ && offered_.shape() != shape) {
    need(!is_imposed_);
    offered_ = {};
  }
  return operand({std::ssize(shape), std::ssize(shape), false, Spread::Plain, 0, shape});
}

Term Draw::partner(DType dtype, const Shape& shape, Spread spread) {
  if (supplier_ && is_real(dtype)) return supplier_(shape, 1);
  Terms alike;
  std::ranges::copy_if(pool_, std::back_inserter(alike),
                       [&](Term term) { return term.dtype() == dtype && term.shape() == shape; });
  if (!alike.empty() && chance(is_lone() ? 0.05 : 0.5)) return pick(alike);
  const Tensor value = elements(dtype, shape, is_lone() || chance(0.2) ? tamed(spread) : Spread::Plain);
  return chance(is_lone() ? 0.3 : 0.6) ? constant(value) : input(value);
}

Term Draw::weights(DType dtype, const Shape& shape, double scale) {
  if (supplier_ && is_real(dtype)) return supplier_(shape, scale);
  std::vector<double> values(is_real(dtype) ? element_count(shape) : 0);
  for (double& value : values) value = scale * gaussian();
  const Tensor value = is_real(dtype) ? Tensor::of_reals(dtype, shape, values) : elements(dtype, shape, Spread::Plain);
  return (in_pattern_ ? bent(1) : chance(is_lone() ? 0.25 : 0.1)) ? input(value) : constant(value);
}

Term Draw::number(Term x, double value) {
  if (bent(2)) value = pick({value * 1.02, value * 2, -value, value + 1, value / 2, value + 0.01, 0.0, 1.0});
  Shape extents;
  if (bent(2)) extents = Shape(pick<std::int64_t>({1, x.rank(), x.rank() + 1}), 1);
  // Only its first element has the value.
  if (x.rank() > 0 && bent(1)) extents = {x[-1]};
  std::vector<double> values(element_count(extents), value);
  for (std::size_t i = 1; i < values.size(); ++i) values[i] += real(0.1, 1);
  return parameter(Tensor::of_reals(x.dtype(), extents, values));
}

}  // namespace nodediff::synthesis
