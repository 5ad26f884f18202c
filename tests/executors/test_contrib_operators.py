"""The reference agrees with ONNX Runtime on its own operators, whose only definition is that runtime."""

import numpy as np
import pytest
from onnx import helper

from support import check, save_model

rng = np.random.default_rng(0)


def reals(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def codes(*shape, dtype=np.uint8):
    """Within 7 bits, since processors without VNNI saturate the sum of two products."""
    return (rng.integers(0, 128, shape) - (64 if dtype == np.int8 else 0)).astype(dtype)


def grid(scale, zero=60, dtype=np.uint8):
    return np.array(scale, np.float32), np.array(zero, dtype)


def node(op_type, *inputs, outputs="y", domain="com.microsoft", **attributes):
    """`outputs` has a letter for each output, and a dash for one that is left out."""
    return pytest.param(op_type, inputs, outputs, domain, attributes, id=op_type)


def projection(*rest, **attributes):
    return node("Attention", reals(2, 3, 8), reals(8, 24) / 3, reals(24), *rest, num_heads=2, **attributes)


def multi_head(*rest, **attributes):
    return node("MultiHeadAttention", reals(2, 3, 8), reals(2, 3, 8), reals(2, 3, 8), *rest, num_heads=2, **attributes)


def group_query(steps, last, *rest, packed=False, capacity=6, **attributes):
    batch = len(last)
    widths = (128, None, None) if packed else (64, 32, 32)
    fresh = [width and reals(batch, steps, width) for width in widths]
    past = [reals(batch, 2, capacity, 16) if capacity else None for _ in range(2)]
    inputs = *fresh, *past, ints(last), ints(max(last) + 1), *rest
    return node("GroupQueryAttention", *inputs, outputs="ykv", num_heads=4, kv_num_heads=2, **attributes)


def nbits(bits, zeros, *rest, **attributes):
    packed = rng.integers(0, 256, (5, 3, 4 * bits), np.uint8)
    return node(
        "MatMulNBits",
        reals(2, 3, 80),
        packed,
        reals(5, 3),
        zeros,
        *rest,
        K=80,
        N=5,
        bits=bits,
        block_size=32,
        **attributes,
    )


def quantized_lstm(steps, batch, hidden, *rest, per_column=False, direction="bidirectional"):
    count = 2 if direction == "bidirectional" else 1
    shape = (count, 4 * hidden) if per_column else (count,)
    weights = [codes(count, depth, 4 * hidden, dtype=np.int8) for depth in (12, hidden)]
    grids = [rng.uniform(0.002, 0.004, shape).astype(np.float32), np.zeros(shape, np.int8)] * 2
    inputs = reals(steps, batch, 12), *weights, reals(count, 8 * hidden), *rest, *[None] * (4 - len(rest)), *grids
    return node("DynamicQuantizeLSTM", *inputs, outputs="yhc", direction=direction, hidden_size=hidden)


ANGLES = reals(12, 8)
TABLES = np.cos(ANGLES), np.sin(ANGLES)
FLAGS = ints([[1, 1, 0], [1, 0, 0]])
TOKENS = ints([[4, 0, 2], [1, 1, 3]])
EMBEDDINGS = reals(5, 8), reals(4, 8), reals(2, 8), reals(8), reals(8)
IMAGE = codes(2, 3, 6, 5)

NODES = [
    projection(),
    projection(ints([3, 1]), scale=0.3),
    projection(ints([3, 2, 1, 0])),
    projection(FLAGS, None, reals(1, 2, 3, 3), mask_filter_value=-5.0),
    projection(ints(rng.random((2, 3, 3)) < 0.5)),
    projection(None, reals(2, 2, 2, 4, 4), outputs="yp", unidirectional=1),
    node("Attention", reals(2, 3, 8), reals(8, 20), reals(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4]),
    multi_head(),
    multi_head(reals(24), FLAGS, reals(2, 2, 3, 3)),
    multi_head(None, ints([2, 3]), unidirectional=1),
    multi_head(reals(24), None, None, reals(2, 2, 4, 4), reals(2, 2, 4, 4), outputs="ykv", unidirectional=1),
    node("MultiHeadAttention", reals(2, 3, 8), reals(2, 2, 5, 4), reals(2, 2, 5, 4), num_heads=2),
    group_query(4, [3, 3], capacity=0),
    group_query(4, [3], packed=True, softcap=2.0, scale=0.4),
    group_query(1, [6, 3]),
    group_query(2, [5], local_window_size=3),
    group_query(1, [4, 6], *TABLES, do_rotary=1),
    group_query(4, [3], *TABLES, packed=True, do_rotary=1, rotary_interleaved=1, smooth_softmax=1),
    group_query(1, [6, 6], None, None, None, reals(2, 4, 1, 7), reals(4)),
    node("RotaryEmbedding", reals(2, 3, 32), ints([2], np.int64), *TABLES),
    node("RotaryEmbedding", reals(2, 2, 3, 16), TOKENS.astype(np.int64), *TABLES, interleaved=1),
    node("RotaryEmbedding", reals(2, 3, 48), TOKENS.astype(np.int64), *TABLES, num_heads=2, rotary_embedding_dim=16),
    node("SkipLayerNormalization", reals(2, 3, 8), reals(2, 3, 8), reals(8)),
    node("SkipLayerNormalization", reals(2, 3, 8), reals(3, 8), reals(8), reals(8), reals(8), outputs="y--s"),
    node(
        "SkipSimplifiedLayerNormalization",
        reals(2, 3, 8),
        reals(2, 3, 8),
        reals(8),
        reals(8),
        outputs="y--s",
        epsilon=0.1,
    ),
    node("EmbedLayerNormalization", TOKENS, FLAGS, *EMBEDDINGS, FLAGS, outputs="yms"),
    node("EmbedLayerNormalization", TOKENS, FLAGS, *EMBEDDINGS, None, ints([[2, 0, 3]]), outputs="ym"),
    node("SimplifiedLayerNormalization", reals(2, 3, 8), reals(8), domain="", epsilon=0.1),
    node("LayerNormalization", reals(2, 3, 8), reals(8), reals(8), domain=""),
    node("Gelu", reals(40) * 3),
    node("BiasGelu", reals(5, 8), reals(8)),
    node("FastGelu", reals(40) * 3),
    node("FastGelu", reals(5, 8), reals(8)),
    node("QuickGelu", reals(40) * 3),
    node("FusedConv", reals(1, 2, 5), reals(3, 2, 3), reals(3), reals(1, 3, 3), activation="Relu"),
    node("FusedConv", reals(1, 2, 5, 5), reals(3, 2, 3, 3), activation="Clip", activation_params=[-1.0, 2.0]),
    node("FusedConv", reals(1, 2, 5), reals(3, 2, 3), activation="HardSigmoid", activation_params=[0.1, 0.4]),
    node("FusedGemm", reals(3, 4), reals(5, 4), reals(5), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    node("FusedMatMul", reals(2, 4, 3), reals(5, 4), transA=1, transB=1, alpha=0.3),
    node("FusedMatMul", reals(3, 2, 4), reals(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    nbits(4, None),
    nbits(4, rng.integers(0, 256, (5, 2), np.uint8), None, reals(5)),
    nbits(4, reals(5, 3) + 8),
    nbits(8, codes(5, 3)),
    nbits(4, None, accuracy_level=4),
    node("QuantizeLinear", reals(40), *grid(0.001, 7, np.int16)),
    node("DequantizeLinear", codes(40), *grid(0.1)),
    node("DynamicQuantizeMatMul", reals(2, 3, 40), codes(40, 5, dtype=np.int8), abs(reals(5)), None, reals(5)),
    node("MatMulIntegerToFloat", codes(3, 40), codes(40, 5), grid(0.1)[0], abs(reals(5)), codes(), codes(5), reals(5)),
    node("QGemm", codes(3, 9), *grid(0.1), codes(5, 9), *grid(0.2), ints(reals(5) * 99), *grid(3), transB=1, alpha=0.5),
    node("QGemm", codes(9, 3), *grid(0.1), codes(9, 5), abs(reals(5)), codes(5), transA=1),
    node("QLinearConv", codes(1, 5, 5, 2), *grid(0.1), codes(3, 2, 3, 3), *grid(0.2), *grid(4), channels_last=1),
    node("QLinearAdd", codes(90, 50), *grid(0.1), codes(50), *grid(0.15), *grid(0.2, 128)),
    node("QLinearMul", codes(90, 50), *grid(0.1), codes(90, 50), *grid(0.15), *grid(0.3, 128)),
    node("QLinearSigmoid", IMAGE, *grid(0.1), *grid(1 / 256, 0)),
    node("QLinearLeakyRelu", IMAGE, *grid(0.1), *grid(0.05), alpha=0.25),
    node("QLinearSoftmax", IMAGE, *grid(0.05), *grid(1 / 256, 0), axis=1, opset=13),
    node("QLinearSoftmax", IMAGE, *grid(0.05), *grid(1 / 256, 0), axis=2, opset=11),
    node("QLinearAveragePool", IMAGE, *grid(0.1), *grid(0.1), kernel_shape=[2, 2], pads=[1, 0, 1, 1]),
    node("QLinearGlobalAveragePool", IMAGE, *grid(0.1), *grid(0.02), channels_last=1),
    node("QLinearConcat", *grid(0.1), IMAGE, *grid(0.1), IMAGE, *grid(0.25, 3), axis=1),
    node("QLinearWhere", IMAGE > 60, IMAGE, *grid(0.1), codes(5), *grid(0.3), *grid(0.2)),
    quantized_lstm(60, 1, 128),
    quantized_lstm(4, 1, 8, ints([3]), reals(1, 1, 8), reals(1, 1, 8), reals(1, 24), direction="reverse"),
    quantized_lstm(5, 3, 8, ints([4, 1, 3]), per_column=True),
]


def save(folder, op_type, inputs, outputs, domain, attributes):
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    tensors = {name: value for name, value in zip(names, inputs, strict=True) if name}
    fed = {"in0": tensors.pop("in0")}
    proto = helper.make_node(op_type, names, [name.strip("-") for name in outputs], "n", domain=domain, **attributes)
    return save_model(folder, [proto], fed, constants=tensors, opset=16)


@pytest.mark.parametrize(("op_type", "inputs", "outputs", "domain", "attributes"), NODES)
def test_runtime_matches_the_reference(op_type, inputs, outputs, domain, attributes, tmp_path):
    status, report = check(save(tmp_path, op_type, inputs, outputs, domain, attributes), "-c", "ort")
    assert status == 0, report["candidates"]
    assert [node["verdict"] for node in report["candidates"][0]["nodes"]] == ["match"]
