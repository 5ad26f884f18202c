#pragma once

#include <optional>
#include <vector>

#include "nodediff/error.h"
#include "nodediff/graph.h"

namespace nodediff::inputs {

struct NoDecoder : Error {
  using Error::Error;
};

/// Makes the inputs of a model's next decoding step. Values come one per input, or output, of the graph.
class Decoder {
 public:
  /// Learns from one run which outputs are fed back, and where. Throws NoDecoder if none are.
  Decoder(const Graph& graph, const Values& inputs, const Values& outputs);

  /// The likeliest token of each batch item; none if the model takes no tokens.
  std::vector<std::int64_t> chosen(const Values& outputs) const;
  Values next(Values inputs, const Values& outputs, const std::vector<std::int64_t>& tokens) const;

 private:
  void find_cache(const Values& inputs, const Values& outputs);
  void find_tokens(const Values& inputs, const Values& outputs);
  Tensor advanced(std::size_t input, const Tensor& tensor, std::int64_t taken) const;

  const Graph& graph_;
  /// By input, the output that feeds it.
  std::vector<std::optional<std::size_t>> cache_;
  bool cached_ = false;
  std::optional<std::size_t> tokens_;
  std::optional<std::size_t> logits_;
};

}  // namespace nodediff::inputs
