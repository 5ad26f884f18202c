#include "engine/ir/ops/features.h"

#include "engine/ir/ops/basic.h"
#include "engine/support/text.h"
#include "importers/onnx/ops/attributes.h"

namespace nodediff::onnx_io {
namespace {

op::Scaler read_scaler(NodeReader& node) {
  return {node.has("offset") ? node.reals("offset") : std::vector{0.0},
          node.has("scale") ? node.reals("scale") : std::vector{1.0}};
}

op::Normalizer read_normalizer(NodeReader& node) {
  return {node.choice<op::Normalizer::Norm>("norm", {"MAX", "L1", "L2"})};
}

op::Imputer read_imputer(NodeReader& node) {
  const op::Imputer reals{Tensor::of_reals(DType::Float32, {1}, {node.real("replaced_value_float", 0)}),
                          real_vector(node, "imputed_value_floats")};
  const op::Imputer integers{Tensor::of_integers(DType::Int64, {1}, {node.integer("replaced_value_int64", 0)}),
                             integer_vector(node, "imputed_value_int64s")};
  return reals.substitutes.size() > 0 ? reals : integers;
}

op::Lookup::Table table_of(NodeReader& node, const Tensor& keys, const Tensor& values) {
  require(keys.rank() == 1 && keys.shape() == values.shape(), "the keys {} and the values {} do not pair up",
          describe(keys), describe(values));
  const DType dtype = values.dtype();
  const std::string word = node.string("default_string", "_Unused");
  const double real = node.real("default_float", -0.0F);
  const std::int64_t integer = node.integer("default_int64", -1);
  const Tensor fallback = node.has("default_tensor") ? node.tensor("default_tensor")
                          : dtype == DType::String   ? Tensor::of_strings({1}, {word})
                          : is_real(dtype)           ? Tensor::of_reals(dtype, {1}, {real})
                                                     : Tensor::of_integers(dtype, {1}, {integer});
  require(fallback.dtype() == dtype && fallback.size() == 1, "the default must be one {}", name_of(dtype));
  return {keys, values, fallback};
}

op::Lookup both_ways(NodeReader& node, const Tensor& integers, const Tensor& strings) {
  return {{table_of(node, integers, strings), table_of(node, strings, integers)}};
}

op::Lookup read_category_mapper(NodeReader& node) {
  return both_ways(node, integer_vector(node, "cats_int64s"), string_vector(node, "cats_strings"));
}

op::Lookup read_label_encoder(NodeReader& node) {
  if (node.has("classes_strings")) {
    const Tensor classes = string_vector(node, "classes_strings");
    const Tensor positions(DType::Int64, classes.shape());
    for (std::int64_t i = 0; i < positions.size(); ++i) positions.span<std::int64_t>()[i] = i;
    return both_ways(node, positions, classes);
  }
  const auto column = [&](const std::string& name) {
    if (node.has(name + "_tensor")) return node.tensor(name + "_tensor");
    if (node.has(name + "_floats")) return real_vector(node, name + "_floats");
    return integers_or_strings(node, name + "_int64s", name + "_strings");
  };
  return {{table_of(node, column("keys"), column("values"))}};
}

op::OneHotEncoder read_one_hot_encoder(NodeReader& node) {
  return {integers_or_strings(node, "cats_int64s", "cats_strings"), node.flag("zeros", true)};
}

op::Opaque read_zip_map(NodeReader& node) {
  node.ignore("classlabels_int64s");
  node.ignore("classlabels_strings");
  return {"ZipMap only names columns, and its maps cannot be compared; export with options={'zipmap': False}"};
}

const Rules kRules{
    {"ai.onnx.ml::Scaler", read_scaler},
    {"ai.onnx.ml::Normalizer", read_normalizer},
    {"ai.onnx.ml::Binarizer", [](NodeReader& node) { return op::Binarizer{node.real("threshold", 0)}; }},
    {"ai.onnx.ml::ZipMap", read_zip_map},
    {"ai.onnx.ml::Imputer", read_imputer},
    {"ai.onnx.ml::CategoryMapper", read_category_mapper},
    {"ai.onnx.ml::LabelEncoder", read_label_encoder},
    {"ai.onnx.ml::OneHotEncoder", read_one_hot_encoder},
    {"ai.onnx.ml::ArrayFeatureExtractor", [](NodeReader&) { return op::SelectFeatures{}; }},
    {"ai.onnx.ml::FeatureVectorizer",
     [](NodeReader& node) { return op::JoinFeatures{node.integers("inputdimensions")}; }},
};

}  // namespace
}  // namespace nodediff::onnx_io
