#include <array>

#include "engine/support/text.h"
#include "importers/aten/step.h"

namespace nodediff::aten {
namespace {

/// (self, dims, keepdim), in which no dims mean all. An overload without them has a type or nothing in their place.
Rule reduction(const char* type) {
  return [type](Step& step) {
    const bool truth = step.dtype() == DType::Bool;
    Term x = step.operand(0, step.dtype());
    if (x.rank() == 0) return Terms{x};
    if (truth) x = step.cast(x, DType::UInt8);
    const Shape axes = step.integers(1);
    return Terms{step.node({type, {{"keepdims", step.flag(2)}}}, {x, axes.empty() ? Term() : step.list(axes)})};
  };
}

Rule position_of(const char* type) {
  return [type](Step& step) {
    Term x = step.tensor(0);
    if (x.dtype == DType::Bool) x = step.cast(x, DType::UInt8);
    if (step.has(1) && x.rank() > 0)
      return Terms{step.node({type, {{"axis", step.integer(1)}, {"keepdims", step.flag(2)}}}, {x}, DType::Int64)};
    const Term at = step.node({type, {{"keepdims", 0}}}, {step.reshaped(x, {element_count(x.shape)})}, DType::Int64);
    return Terms{step.shape().empty() ? at : step.reshaped(at, step.shape())};
  };
}

Terms top(Step& step) {
  const Operator op{"TopK", {{"axis", step.integer(2)}, {"largest", step.flag(3)}, {"sorted", step.flag(4)}}};
  return step.node_with_outputs(op, {step.tensor(0), step.list({step.integer(1)})}, {step.dtype(), DType::Int64});
}

/// Equal elements keep their order.
Terms sort(Step& step) {
  const Term x = step.operand(0, step.dtype() == DType::Bool ? DType::UInt8 : step.dtype());
  if (x.rank() == 0) return {x, step.number(0, DType::Int64)};
  const std::int64_t axis = (step.integer(2) + x.rank()) % x.rank();
  return step.node_with_outputs({"TopK", {{"axis", axis}, {"largest", step.flag(3)}}},
                                {x, step.list({x.shape.at(axis)})}, {x.dtype, DType::Int64});
}

Rule softmax(const char* type) {
  return [type](Step& step) {
    return Terms{step.node({type, {{"axis", step.integer(1)}}}, {step.operand(0, step.dtype())})};
  };
}

Terms product(Step& step) {
  return {step.node({"MatMul"}, {step.operand(0, step.dtype()), step.operand(1, step.dtype())})};
}

/// Of the argument at this place and the next.
Term matrix_product(Step& step, std::size_t place, const Term& bias, double beta, double alpha) {
  const Matrix a = step.matrix(place);
  const Matrix b = step.matrix(place + 1);
  const Operator op{"Gemm", {{"transA", a.transposed}, {"transB", b.transposed}, {"beta", beta}, {"alpha", alpha}}};
  const DType dtype = step.dtype();
  return step.node(op, {step.cast(a.term, dtype), step.cast(b.term, dtype), step.cast(bias, dtype)});
}

Terms unbiased_product(Step& step) {
  return is_real(step.dtype()) ? Terms{matrix_product(step, 0, {}, 1, 1)} : product(step);
}

Terms biased_product(Step& step) {
  return {matrix_product(step, 1, step.real(3) == 0 ? Term() : step.tensor(0), step.real(3), step.real(4))};
}

Shape on_both_sides(Shape pads) {
  const Shape begins = pads;
  pads.insert(pads.end(), begins.begin(), begins.end());
  return pads;
}

Terms convolution(Step& step) {
  const std::int64_t axes = step.tensor(1).rank() - 2;
  Operator op{step.flag(6) ? "ConvTranspose" : "Conv",
              {{"strides", step.per_axis(3, axes)},
               {"pads", on_both_sides(step.per_axis(4, axes))},
               {"dilations", step.per_axis(5, axes)},
               {"group", step.integer(8)}}};
  if (step.flag(6)) op.attributes.emplace_back("output_padding", step.per_axis(7, axes));
  return {step.node(op, {step.tensor(0), step.tensor(1), step.tensor(2)})};
}

/// (self, kernel, stride, padding)
Operator pool(const Step& step, const char* type, std::int64_t axes) {
  return {type,
          {{"kernel_shape", step.per_axis(1, axes)},
           {"strides", step.per_axis(step.integers(2).empty() ? 1 : 2, axes)},
           {"pads", on_both_sides(step.per_axis(3, axes))}}};
}

/// A pool's input may lack the batch.
Term batched(Step& step, std::int64_t axes) {
  const Term x = step.tensor(0);
  Shape shape = x.shape;
  if (x.rank() == axes + 1) shape.insert(shape.begin(), 1);
  return step.reshaped(x, shape);
}

Term unbatched(Step& step, const Term& y, std::int64_t axes) {
  return std::ssize(step.shape()) == axes + 1 ? step.reshaped(y, step.shape()) : y;
}

Rule average_pool(std::int64_t axes) {
  return [axes](Step& step) {
    if (step.has(6)) unsupported("the reference has no pool with divisor_override");
    Operator op = pool(step, "AveragePool", axes);
    op.attributes.insert(op.attributes.end(), {{"ceil_mode", step.flag(4)}, {"count_include_pad", step.flag(5)}});
    return Terms{unbatched(step, step.node(op, {batched(step, axes)}), axes)};
  };
}

Rule max_pool(std::int64_t axes) {
  return [axes](Step& step) {
    Operator op = pool(step, "MaxPool", axes);
    op.attributes.insert(op.attributes.end(), {{"dilations", step.per_axis(4, axes)}, {"ceil_mode", step.flag(5)}});
    const Term x = batched(step, axes);
    const Terms found = step.node_with_outputs(op, {x}, {x.dtype, DType::Int64});
    // PyTorch counts within a channel.
    const Term plane = step.list({element_count(std::span(x.shape).last(axes))});
    return Terms{unbatched(step, found[0], axes), unbatched(step, step.node({"Mod"}, {found[1], plane}), axes)};
  };
}

Terms bilinear(Step& step) {
  const Operator op{
      "Resize",
      {{"mode", "linear"}, {"coordinate_transformation_mode", step.flag(2) ? "align_corners" : "half_pixel"}}};
  return {step.node(op, {step.tensor(0), {}, {}, step.list(step.shape())})};
}

/// (input, grid, interpolation, padding, align_corners)
Terms grid_sample(Step& step) {
  constexpr std::array kModes{"linear", "nearest", "cubic"};
  constexpr std::array kPaddings{"zeros", "border", "reflection"};
  const Operator op{"GridSample",
                    {{"mode", kModes.at(step.integer(2))},
                     {"padding_mode", kPaddings.at(step.integer(3))},
                     {"align_corners", step.flag(4)}}};
  return {step.node(op, {step.tensor(0), step.tensor(1)})};
}

/// Parameters may be float32 beside a half input.
DType normalised_type(const Step& step, std::size_t weight) {
  return step.has(weight) && is_half(step.dtype()) ? step.tensor(weight).dtype : step.dtype();
}

Term parameter(Step& step, std::size_t place, DType dtype, const Shape& shape, double otherwise) {
  if (step.has(place)) return step.operand(place, dtype);
  return step.constant(Tensor::of_reals(dtype, shape, std::vector(element_count(shape), otherwise)));
}

Terms layer_norm(Step& step) {
  const DType dtype = normalised_type(step, 2);
  const DType stash = is_half(dtype) ? DType::Float32 : dtype;
  const Shape shape = step.integers(1);
  const Operator op{"LayerNormalization",
                    {{"axis", -std::ssize(shape)}, {"epsilon", step.real(4)}, {"stash_type", static_cast<int>(stash)}}};
  return step.node_with_outputs(
      op, {step.operand(0, dtype), parameter(step, 2, dtype, shape, 1), step.operand(3, dtype)}, {dtype, stash, stash});
}

/// On running statistics.
Terms batch_norm(Step& step) {
  const Term mean = step.tensor(3);
  return {step.node({"BatchNormalization", {{"epsilon", step.real(6)}}},
                    {step.tensor(0), parameter(step, 1, mean.dtype, mean.shape, 1),
                     parameter(step, 2, mean.dtype, mean.shape, 0), mean, step.tensor(4)})};
}

}  // namespace

void add_layer_rules(RuleTable& table) {
  add_rule(table, "sum", reduction("ReduceSum"));
  add_rule(table, "mean", reduction("ReduceMean"));
  add_rule(table, "prod", reduction("ReduceProd"));
  add_rule(table, "amax max.default any", reduction("ReduceMax"));
  add_rule(table, "amin min.default all", reduction("ReduceMin"));
  add_rule(table, "logsumexp", reduction("ReduceLogSumExp"));
  add_rule(table, "argmax", position_of("ArgMax"));
  add_rule(table, "argmin", position_of("ArgMin"));
  add_rule(table, "topk", top);
  add_rule(table, "sort.stable", sort);
  add_rule(table, "cumsum", [](Step& step) {
    const Term x = step.operand(0, step.dtype());
    return Terms{x.rank() == 0 ? x : step.node({"CumSum"}, {x, step.operand(1, DType::Int64)})};
  });
  add_rule(table, "_softmax", softmax("Softmax"));
  add_rule(table, "_log_softmax", softmax("LogSoftmax"));
  add_rule(table, "mm", unbiased_product);
  add_rule(table, "bmm mv dot _int_mm", product);
  add_rule(table, "addmm.default", biased_product);
  add_rule(table, "convolution", convolution);
  add_rule(table, "avg_pool2d", average_pool(2));
  add_rule(table, "avg_pool3d", average_pool(3));
  add_rule(table, "max_pool2d_with_indices", max_pool(2));
  add_rule(table, "max_pool3d_with_indices", max_pool(3));
  add_rule(table, "upsample_bilinear2d.default", bilinear);
  add_rule(table, "grid_sampler_2d grid_sampler_3d", grid_sample);
  add_rule(table, "native_layer_norm", layer_norm);
  add_rule(table, "_native_batch_norm_legit_no_training", batch_norm);
}

}  // namespace nodediff::aten
