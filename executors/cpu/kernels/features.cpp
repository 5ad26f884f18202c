#include "engine/ir/ops/features.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "engine/ir/ops/operands.h"
#include "engine/ir/shapes.h"
#include "engine/support/text.h"
#include "executors/cpu/kernels/budgets.h"
#include "executors/cpu/kernels/rearrange.h"

namespace nodediff::cpu {
namespace {

std::int64_t feature_count(const Call& call) { return call.rank(0) == 0 ? 1 : call.shape(0).back(); }

void require_parameters(const Call& call, std::int64_t count) {
  require(count == 1 || count == feature_count(call), "{} do not fit {}", counted(count, "parameter"),
          counted(feature_count(call), "feature"));
}

void scaler(const op::Scaler& op, Call& call) {
  require_parameters(call, std::ssize(op.offsets));
  require_parameters(call, std::ssize(op.scales));
  const auto x = call.reals(0);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  for (std::size_t i = 0; i < y.size(); ++i) {
    const double scale = op.scales[i % op.scales.size()];
    y[i] = (x[i] - op.offsets[i % op.offsets.size()]) * scale;
    // Another type may be rounded to float32 first.
    scales[i] = std::fabs(y[i]) + (call.dtype(0) == DType::Float32 ? 0 : std::fabs(x[i] * scale));
  }
}

void normalizer(const op::Normalizer& op, Call& call) {
  using enum op::Normalizer::Norm;
  require_rank(call, 0, 1, 2);
  const std::span<double> y = call.real_output();
  const std::span<double> scales = call.scales();
  const std::size_t length = feature_count(call);
  for (std::size_t begin = 0; begin < y.size(); begin += length) {
    const auto row = call.reals(0).subspan(begin, length);
    Sum sum;
    double total = 0;
    for (const double x : row) total += sum.terms.emplace_back(op.norm == L2 ? x * x : std::fabs(x));
    const double divisor = op.norm == Max ? std::ranges::max(row) : op.norm == L2 ? std::sqrt(total) : total;
    const double relative = 1 + (op.norm == Max || total == 0 ? 0 : refined_scale(sum, DType::Float32) / total);
    for (std::size_t i = 0; i < length; ++i) {
      y[begin + i] = divisor == 0 ? row[i] : row[i] / divisor;
      scales[begin + i] = std::fabs(y[begin + i]) * relative;
    }
  }
}

void binarizer(const op::Binarizer& op, Call& call) {
  std::ranges::transform(call.reals(0), call.real_output().begin(), [&](double x) { return x > op.threshold ? 1 : 0; });
  call.budget() = {};
}

/// Integers that are equal where the elements are, with NaN equal to NaN.
Integers keys_of(const Tensor& tensor) {
  if (is_integer(tensor.dtype())) return tensor.to_integers();
  Integers keys;
  if (tensor.dtype() == DType::String) {
    for (const std::string* word : tensor.span<const std::string* const>())
      keys.push_back(std::bit_cast<std::int64_t>(word));
    return keys;
  }
  for (const double x : tensor.to_reals())
    keys.push_back(std::isnan(x) ? -1 : x == 0 ? 0 : std::bit_cast<std::int64_t>(x));
  return keys;
}

/// Where each element of `x` last occurs among `keys`, or else their count.
Integers positions_in(const Tensor& keys, const Tensor& x) {
  std::map<std::int64_t, std::int64_t> known;
  std::int64_t count = 0;
  for (const std::int64_t key : keys_of(keys)) known[key] = count++;
  Integers positions = keys_of(x);
  for (std::int64_t& position : positions) position = known.contains(position) ? known.at(position) : count;
  return positions;
}

void imputer(const op::Imputer& op, Call& call) {
  const Tensor& x = call.tensor(0);
  require_parameters(call, op.substitutes.size());
  require(is_real(x.dtype()) == is_real(op.missing.dtype()), "the imputed values do not suit {}", describe(x));
  // The elements and then the substitutes, so that choosing is gathering.
  const Tensor both =
      concatenated({x.reshaped({x.size()}), convert(op.substitutes, x.dtype()).declared_as(x.declared())}, 0);
  Integers sources = positions_in(op.missing, x);
  for (std::int64_t i = 0; i < x.size(); ++i) sources[i] = sources[i] == 0 ? x.size() + i % op.substitutes.size() : i;
  call.set(0, take(both, 0, sources).reshaped(x.shape()));
}

void lookup(const op::Lookup& op, Call& call) {
  const auto table = std::ranges::find(op.tables, call.dtype(0), [](const auto& each) { return each.keys.dtype(); });
  require(table != op.tables.end(), "the keys do not have the type of the input, {}", name_of(call.dtype(0)));
  const Tensor values = concatenated({table->values, table->fallback.reshaped({1})}, 0);
  call.set(0, take(values, 0, positions_in(table->keys, call.tensor(0))).reshaped(call.shape(0)));
}

void one_hot_encoder(const op::OneHotEncoder& op, Call& call) {
  const Tensor& x = call.tensor(0);
  const std::int64_t count = op.categories.size();
  require((x.dtype() == DType::String) == (op.categories.dtype() == DType::String), "the categories do not suit {}",
          describe(x));
  Shape shape = x.shape();
  shape.push_back(count);
  call.declare(0, {DType::Float32, shape});
  const std::span<double> y = call.real_output();
  call.budget() = {};
  const Integers positions = positions_in(op.categories, is_real(x.dtype()) ? convert(x, DType::Int64) : x);
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const bool known = positions[i] < count && !(is_real(x.dtype()) && std::isnan(real_at(x, i)));
    if (!known && !op.allows_unknown) fail("{} is none of the categories", element_text(x, i));
    if (known) y[i * count + positions[i]] = 1;
  }
}

void select_features(const op::SelectFeatures& /*op*/, Call& call) {
  require_rank(call, 0, 1);
  op::require_integer(call, 1);
  const std::int64_t features = feature_count(call);
  const Integers positions = call.list(1);
  for (const std::int64_t position : positions)
    require(position >= 0 && position < features, "index {} is out of range for an extent of {}", position, features);
  const Tensor x = call.rank(0) == 1 ? call.tensor(0).reshaped({1, features}) : call.tensor(0);
  call.set(0, take(x, x.rank() - 1, positions));
}

void join_features(const op::JoinFeatures& op, Call& call) {
  require(op.widths.size() == call.size(), "inputdimensions must have an entry for each input");
  std::vector<Tensor> parts;
  for (std::size_t input = 0; input < call.size(); ++input) {
    require_rank(call, input, 1);
    const std::int64_t first = call.rank(input) == 1 ? 0 : 1;
    const std::int64_t rows = extent_of(call.shape(input), 0, first);
    const std::int64_t given = extent_of(call.shape(input), first, call.rank(input));
    const std::int64_t kept = std::min(given, op.widths[input]);
    const Tensor x = convert(call.tensor(input), DType::Float32).declared_as(DType::Float32);
    parts.push_back(sliced(x.reshaped({rows, given}), 1, 0, kept));
    parts.push_back(zeros_like(x, {rows, op.widths[input] - kept}));
  }
  call.set(0, concatenated(parts, 1));
}

const Kernels kKernels{kernel(scaler), kernel(normalizer),      kernel(binarizer),       kernel(imputer),
                       kernel(lookup), kernel(one_hot_encoder), kernel(select_features), kernel(join_features)};

}  // namespace
}  // namespace nodediff::cpu
