"""Write the example models beside this file. Run it with `$(scripts/setup test)/bin/python`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'

MLP = """
mlp (float[batch, 16] features) => (float[batch, 4] probabilities) {
  [hidden]  a = Gemm <transB = 1> (features, hidden_weight, hidden_bias)
  [tanh]    b = Tanh (a)
  [output]  c = Gemm <transB = 1> (b, output_weight, output_bias)
  [softmax] probabilities = Softmax (c)
}
"""
MLP_WEIGHTS = {"hidden_weight": (32, 16), "hidden_bias": (32,), "output_weight": (4, 32), "output_bias": (4,)}

CNN = """
cnn (float[batch, 3, 32, 32] image) => (float[batch, 10] logits) {
  [conv1]      conv1_out = Conv <pads = [1, 1, 1, 1]> (image, conv1_weight)
  [norm1]      norm1_out = BatchNormalization (conv1_out, norm1_scale, norm1_bias, norm1_mean, norm1_variance)
  [relu1]      relu1_out = Relu (norm1_out)
  [pool]       pool_out = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (relu1_out)
  [conv2]      conv2_out = Conv <pads = [1, 1, 1, 1]> (pool_out, conv2_weight, conv2_bias)
  [residual]   residual_out = Add (conv2_out, pool_out)
  [relu2]      relu2_out = Relu (residual_out)
  [conv3]      conv3_out = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (relu2_out, conv3_weight, conv3_bias)
  [relu3]      relu3_out = Relu (conv3_out)
  [average]    average_out = GlobalAveragePool (relu3_out)
  [flatten]    flatten_out = Flatten (average_out)
  [classifier] logits = Gemm <transB = 1> (flatten_out, classifier_weight, classifier_bias)
}
"""
CNN_WEIGHTS = {
    "conv1_weight": (16, 3, 3, 3),
    **{f"norm1_{role}": (16,) for role in ("scale", "bias", "mean", "variance")},
    "conv2_weight": (16, 16, 3, 3),
    "conv2_bias": (16,),
    "conv3_weight": (32, 16, 3, 3),
    "conv3_bias": (32,),
    "classifier_weight": (10, 32),
    "classifier_bias": (10,),
}

TRANSFORMER = """
transformer (int64[batch, sequence] input_ids, int64[batch, sequence] attention_mask)
  => (float[batch, sequence, 32] hidden_state)
<
  int64 first = {0}, int64 next = {1}, int64[2] head_axes = {1, 2},
  int64[4] split_shape = {0, 0, 4, 8}, int64[3] merged_shape = {0, 0, 32},
  float one = {1.0}, float half = {0.5}, float root_two = {1.41421356}, float root_width = {2.82842712},
  float penalty = {-10000.0}
> {
  [shape]           ids_shape = Shape (input_ids)
  [length]          count = Gather (ids_shape, next)
  [positions]       position_ids = Range (first, count, next)
  [embed_tokens]    token_vectors = Gather (token_table, input_ids)
  [embed_positions] position_vectors = Gather (position_table, position_ids)
  [embed]           embedded = Add (token_vectors, position_vectors)

  [mask_expand]     mask_4d = Unsqueeze (attention_mask, head_axes)
  [mask_cast]       kept = Cast <to = 1> (mask_4d)
  [mask_invert]     dropped = Sub (one, kept)
  [mask_scale]      mask_bias = Mul (dropped, penalty)

  [query]           q = MatMul (embedded, query_weight)
  [key]             k = MatMul (embedded, key_weight)
  [value]           v = MatMul (embedded, value_weight)
  [query_split]     q_split = Reshape (q, split_shape)
  [key_split]       k_split = Reshape (k, split_shape)
  [value_split]     v_split = Reshape (v, split_shape)
  [query_heads]     q_heads = Transpose <perm = [0, 2, 1, 3]> (q_split)
  [key_heads]       k_heads = Transpose <perm = [0, 2, 3, 1]> (k_split)
  [value_heads]     v_heads = Transpose <perm = [0, 2, 1, 3]> (v_split)
  [scores]          raw_scores = MatMul (q_heads, k_heads)
  [scores_scale]    scaled_scores = Div (raw_scores, root_width)
  [scores_mask]     masked_scores = Add (scaled_scores, mask_bias)
  [softmax]         attention = Softmax (masked_scores)
  [context]         context_heads = MatMul (attention, v_heads)
  [context_tokens]  context_split = Transpose <perm = [0, 2, 1, 3]> (context_heads)
  [context_merge]   merged = Reshape (context_split, merged_shape)
  [project]         projected = MatMul (merged, project_weight)
  [residual1]       sum1 = Add (projected, embedded)
  [norm1]           attended = LayerNormalization (sum1, norm1_scale, norm1_bias)

  [up]              up_product = MatMul (attended, up_weight)
  [up_add]          wide = Add (up_product, up_bias)
  [gelu_div]        erf_input = Div (wide, root_two)
  [gelu_erf]        erf_output = Erf (erf_input)
  [gelu_add]        gate = Add (erf_output, one)
  [gelu_mul]        gated = Mul (wide, gate)
  [gelu_half]       activated = Mul (gated, half)
  [down]            down_product = MatMul (activated, down_weight)
  [down_add]        narrow = Add (down_product, down_bias)
  [residual2]       sum2 = Add (narrow, attended)
  [norm2]           hidden_state = LayerNormalization (sum2, norm2_scale, norm2_bias)
}
"""
TRANSFORMER_WEIGHTS = {
    "token_table": (100, 32),
    "position_table": (256, 32),
    **{f"{name}_weight": (32, 32) for name in ("query", "key", "value", "project")},
    "up_weight": (32, 64),
    "up_bias": (64,),
    "down_weight": (64, 32),
    "down_bias": (32,),
    **{f"norm{number}_{role}": (32,) for number in (1, 2) for role in ("scale", "bias")},
}


def random_weight(random: np.random.Generator, name: str, shape: tuple[int, ...]) -> onnx.TensorProto:
    """Values that keep activations near unit size."""
    if name.endswith(("_scale", "_variance")):
        values = random.uniform(0.5, 1.5, shape)
    elif name.endswith("_weight"):
        values = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
    else:
        values = random.normal(0, 1 if name.endswith("_table") else 0.1, shape)
    return numpy_helper.from_array(values.astype(np.float32), name)


def write(text: str, weights: Mapping[str, tuple[int, ...]]) -> None:
    model = onnx.parser.parse_model(HEADER + text)
    random = np.random.default_rng(0)
    model.graph.initializer.extend(random_weight(random, name, shape) for name, shape in weights.items())
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name(f"{model.graph.name}.onnx"))


if __name__ == "__main__":
    write(MLP, MLP_WEIGHTS)
    write(CNN, CNN_WEIGHTS)
    write(TRANSFORMER, TRANSFORMER_WEIGHTS)
