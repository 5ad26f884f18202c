#pragma once

#include <cstdio>
#include <optional>
#include <vector>

#include "engine/support/json.h"
#include "nodediff/tensor.h"

// What python/nodediff/torch/judge.py sends: a line of JSON, and then the memory of its `inputs` and its `outputs`.

namespace nodediff::torch {

/// Raised with any change to the messages.
inline constexpr int kProtocol = 1;

struct Message {
  JsonValue json;
  /// In the strides that PyTorch had.
  std::vector<Tensor> inputs;
  /// What the candidate gave.
  std::vector<Tensor> outputs;
};

/// Throws Error if the stream ends or holds something else.
Message receive(std::FILE* stream);
/// Writes what the writer holds, which must be one line.
void send(std::FILE* stream, JsonWriter& json);

}  // namespace nodediff::torch
