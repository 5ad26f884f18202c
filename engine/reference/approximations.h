#pragma once

#include <cstdint>
#include <optional>

#include "engine/reference/scene.h"

// What the approximations that can be allowed do to a node.

namespace nodediff {

/// The factor by which fast-math widens the scale of an elementary function: to about 1e-3 of it in all.
inline constexpr double kFastMathGain = 0x1p11;

/// It takes an exponential, a logarithm, a sine, a root or a reciprocal, which fast-math may approximate.
bool is_elementary(const Node& node);
/// A Gelu, or an Erf to which something is added.
bool is_exact_gelu(const Graph& graph, const Node& node);
/// Such a node's result with tanh in place of erf. With a seed, each element's change gets a random sign.
Tensor with_tanh_for_erf(const Node& node, const Tensor& input, const Tensor& result,
                         std::optional<std::uint64_t> seed);
/// With zero for each element below this many times the least normal float16.
Tensor flushed(const Tensor& tensor, double factor = 1);
/// A matrix product whose weights are quantised, and whose input 0 is not.
bool has_only_weights_quantised(const Scene& scene, const Node& node);
/// Each run of `group` elements of a row, rounded to 127 steps up to its largest. With a seed, each is moved at random
/// by up to half a step instead.
Tensor in_int8_groups(const Tensor& tensor, std::int64_t group, std::optional<std::uint64_t> seed = {});

/// Its result is one rounding of a plain sum, product or quotient. Any other kernel may round a factor of its own, such
/// as 1/n, and so put the same error into all elements.
bool rounds_once(const Scene& scene, const Node& node);

}  // namespace nodediff
