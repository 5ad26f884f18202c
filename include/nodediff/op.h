#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "nodediff/value.h"

namespace nodediff {

struct TensorType {
  DType dtype = DType::Undefined;
  Shape shape;
};

using TensorTypes = std::vector<TensorType>;

/// The inputs of one node, as a shape rule sees them. Reading an absent input throws Error.
class Operands {
 public:
  Operands(std::span<const Value> values, std::size_t output_count) : values_(values), output_count_(output_count) {}

  std::size_t size() const { return values_.size(); }
  std::size_t output_count() const { return output_count_; }
  bool has(std::size_t input) const { return input < values_.size() && values_[input]; }

  std::span<const Value> values() const { return values_; }
  const Value& value(std::size_t input) const;
  const Tensor& tensor(std::size_t input) const { return value(input).tensor(); }
  /// The declared type.
  DType dtype(std::size_t input) const { return tensor(input).declared(); }
  const Shape& shape(std::size_t input) const { return tensor(input).shape(); }
  std::int64_t rank(std::size_t input) const { return tensor(input).rank(); }
  TensorType type(std::size_t input) const { return {dtype(input), shape(input)}; }

  /// The elements of a small input, such as a shape or a list of axes.
  std::vector<std::int64_t> list(std::size_t input) const { return tensor(input).to_integers(); }
  /// The only element of an input.
  std::int64_t integer(std::size_t input) const;
  double real(std::size_t input) const;

 private:
  std::span<const Value> values_;
  std::size_t output_count_;
};

/// What the engine needs to know about an operator.
struct OpTraits {
  /// Each output element depends on the same element of the broadcast inputs.
  bool elementwise = false;
  /// Input 0 is only moved or selected from, so its elements reach the output unchanged.
  bool moves = false;
  /// Holds matrix products or convolutions, which hardware may run on narrower operands.
  bool product = false;
  /// Rounds input 0 to a grid, so that a tiny difference can become a whole step.
  bool discretises = false;
  bool quantize = false;
  bool dequantize = false;
  /// A conversion to this type. Whether it is a step depends on its input and readers.
  std::optional<DType> cast = {};
  /// Makes a discrete choice from real inputs, as ArgMax and comparisons do.
  bool decider = false;
  /// Reads the shape of its input and not the elements.
  bool reads_shape = false;
  /// The order of the results is left open, so the reference's order is the one that carries on.
  bool unordered = false;
  /// No right values exist: only shape and type are checked, and the candidate's values carry on.
  bool random = false;
};

/// An operator: any struct of attributes with a `static constexpr std::string_view kName`. It may also have
/// `TensorTypes infer(const Operands&) const`, which throws Error for invalid inputs, and `OpTraits traits() const`.
class Op {
 public:
  Op() = default;
  template <class T>
    requires requires { T::kName; }
  Op(T op) : name_(T::kName) {
    if constexpr (requires { op.traits(); }) traits_ = op.traits();
    if constexpr (requires(const Operands& in) { op.infer(in); }) {
      infer_ = [](const void* self, const Operands& in) { return static_cast<const T*>(self)->infer(in); };
    }
    self_ = std::make_shared<const T>(std::move(op));
  }

  /// The struct's name. Several ONNX operators may share a struct.
  std::string_view name() const { return name_; }
  const OpTraits& traits() const { return traits_; }

  template <class T>
  const T* get_if() const {
    return name_ == T::kName ? static_cast<const T*>(self_.get()) : nullptr;
  }

  /// The output types, or nothing for an operator whose outputs are known only once it has run.
  std::optional<TensorTypes> infer(const Operands& operands) const {
    return infer_ != nullptr ? std::optional(infer_(self_.get(), operands)) : std::nullopt;
  }

 private:
  std::string_view name_;
  OpTraits traits_;
  TensorTypes (*infer_)(const void*, const Operands&) = nullptr;
  std::shared_ptr<const void> self_;
};

}  // namespace nodediff
