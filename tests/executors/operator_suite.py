"""The operator suite that every executor runs: one model per family, of mostly independent nodes with stored inputs.

`nodediff check` holds each node to the reference, which ONNX's own tests vouch for. A node's name says what it tries.
Usage: operator_suite.py FOLDER writes the models there, and all their nodes as one more, named `all`.
"""

import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper, parser

from executors import test_contrib_operators
from support import make_model, save_model

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
REALS = (np.float32, np.float16, BFLOAT16)
OPSET = 23


class Family:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.random = np.random.default_rng(0)
        self.counts: Counter[tuple[str, str]] = Counter()
        self.dtype: Any = np.float32

    def normal(self, *shape: int, scale: float = 1) -> np.ndarray:
        return np.asarray(self.random.normal(0, scale, shape)).astype(self.dtype)

    def between(self, low: float, high: float, *shape: int) -> np.ndarray:
        return self.random.uniform(low, high, shape).astype(self.dtype)

    def whole(self, low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
        return self.random.integers(low, high, shape, dtype=dtype, endpoint=True)

    def of(self, *values: float) -> np.ndarray:
        return np.array(values).astype(self.dtype)

    def scalar(self, value: float) -> np.ndarray:
        return np.array(value).astype(self.dtype)

    def add(self, op_type: str, *inputs: Any, outputs: int | str = 1, **attributes: Any) -> str:
        """An array is a graph input, a string an earlier result, None is left out, and anything else is a constant.
        `outputs` is a count, or a letter for each output and a dash for one that is left out. Returns the first."""
        first = np.dtype(self.dtype).name if isinstance(inputs[0], str) else np.asarray(inputs[0]).dtype.name
        self.counts[op_type, first] += 1
        name = f"{op_type}-{first}-{self.counts[op_type, first]}"
        names = []
        for i, value in enumerate(inputs):
            if value is None or isinstance(value, str):
                names.append(value or "")
            else:
                names.append(f"{name}.in{i}")
                (self.inputs if isinstance(value, np.ndarray) else self.constants)[names[-1]] = np.asarray(value)
        marks = "y" * outputs if isinstance(outputs, int) else outputs
        results = ["" if mark == "-" else f"{name}.out{i}" for i, mark in enumerate(marks)]
        self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
        return results[0]


class Fixed:
    """An array that is to be a constant."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.array)


def activations(f: Family) -> None:
    for f.dtype in REALS:
        for op_type in (
            "Abs Neg Sign Relu Round Floor Ceil Reciprocal Exp Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Sigmoid "
            "Softplus Softsign Mish Gelu HardSwish HardSigmoid LeakyRelu ThresholdedRelu Elu Selu"
        ).split():
            f.add(op_type, f.normal(3, 67, scale=2))
        for op_type in ("Sqrt", "Log", "Acosh"):
            f.add(op_type, f.between(1, 50, 200))
        for op_type in ("Asin", "Acos", "Atanh"):
            f.add(op_type, f.between(-0.95, 0.95, 200))
        f.add("Gelu", f.normal(200, scale=2), approximate="tanh")
        f.add("Elu", f.normal(200), alpha=0.5)
        f.add("Round", f.of(-2.5, -1.5, -0.5, 0.5, 1.5, 2.5))
        for op_type in ("Relu", "Sigmoid", "Tanh", "IsNaN", "IsInf"):
            f.add(op_type, f.of(np.nan, np.inf, -np.inf, 0, 100, -100))
        f.add("Clip", f.normal(200), f.scalar(-0.5), f.scalar(0.75))
        f.add("Clip", f.normal(200), None, f.scalar(0))
    f.dtype = np.float32
    f.add("Celu", f.normal(200), alpha=2.0)
    f.add("Shrink", f.normal(200), bias=0.25)
    f.add("Dropout", f.normal(2, 5), outputs=2)


def arithmetic(f: Family) -> None:
    for f.dtype in REALS:
        for op_type in "Add Sub Mul Div Min Max Equal Less LessOrEqual Greater GreaterOrEqual".split():
            f.add(op_type, f.normal(2, 1, 5, 7), f.normal(3, 1, 7))
        f.add("Add", f.normal(), f.normal())
        f.add("Add", f.normal(0, 3), f.normal(3))
        f.add("PRelu", f.normal(2, 3, 5), f.normal(3, 1))
        f.add("Pow", f.between(0.1, 4, 100), f.normal(100))
        f.add("Pow", f.normal(100), f.whole(0, 4, 100))
        f.add("Mod", f.normal(100, scale=5), f.between(1, 2, 100), fmod=1)
        f.add("Max", f.normal(3), f.normal(4, 1), f.normal(2, 1, 1))
        f.add("Where", f.normal(4, 1) > 0, f.normal(5), f.normal(2, 1, 1))
    f.dtype = np.float32
    for op_type in ("Sum", "Mean"):
        f.add(op_type, f.normal(4, 9), f.normal(4, 9), f.normal(4, 9))
    for dtype in (np.int8, np.uint8, np.int32, np.int64, np.uint64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        for op_type in "Min Max Equal Less GreaterOrEqual BitwiseAnd BitwiseOr BitwiseXor".split():
            f.add(op_type, f.whole(low, high, 4, 16, dtype=dtype), f.whole(low, high, 16, dtype=dtype))
        for op_type in ("Add", "Mul"):
            f.add(op_type, f.whole(low // 8, high // 8, 32, dtype=dtype), f.whole(0, 7, 32, dtype=dtype))
        for op_type in ("Div", "Mod"):
            f.add(op_type, f.whole(low, high, 32, dtype=dtype), f.whole(1, 9, 32, dtype=dtype))
        for op_type in ("Abs", "Sign", "BitwiseNot"):
            f.add(op_type, f.whole(low + 1, high, 32, dtype=dtype))
    f.add("Mod", f.whole(-99, 99, 32), f.whole(-9, -1, 32))
    f.add("Pow", f.whole(-9, 9, 32), f.whole(0, 9, 32))
    f.add("Pow", np.array([3, 2, -3, 4, 10, 7]), f.of(1, 11, 3, 0.5, 6, 0))
    f.add("Clip", f.whole(-99, 99, 32, dtype=np.int32), np.int32(-7), np.int32(20))
    for direction in ("LEFT", "RIGHT"):
        f.add("BitShift", f.whole(0, 255, 32, dtype=np.uint8), f.whole(0, 7, 32, dtype=np.uint8), direction=direction)
    for op_type in ("And", "Or", "Xor"):
        f.add(op_type, f.normal(4, 8) > 0, f.normal(8) > 0)
    f.add("Not", f.normal(8) > 0)


def conversions(f: Family) -> None:
    for f.dtype in (*REALS, np.float64, np.int64, np.uint8, np.bool_):
        for to in ("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "INT32", "UINT8", "BOOL"):
            f.add("Cast", f.between(0, 200, 64), to=getattr(TensorProto, to))
    f.dtype = np.float32
    edges = f.of(65504, 65519.99, 65520, -1e9, 2**-24, 2**-25, 1.5 * 2**-24, 1 + 2**-11, 1 + 3 * 2**-11, -0.0, np.nan)
    f.add("Cast", edges, to=TensorProto.FLOAT16)
    f.add("Cast", np.arange(2**16, dtype=np.uint16).view(np.float16), to=TensorProto.FLOAT)
    f.add("Cast", f.whole(-(2**62), 2**62, 64), to=TensorProto.FLOAT)
    f.add("CastLike", f.normal(9, scale=50), f.whole(0, 1, 1))
    for dtype in (np.int8, np.uint8):
        f.add("QuantizeLinear", f.normal(64, scale=3), np.float32(0.02), dtype(3))
        f.add("QuantizeLinear", f.normal(2, 3, 9), f.between(0.01, 0.1, 3), f.whole(0, 9, 3, dtype=dtype))
        levels = f.whole(0, 127, 2, 8, 3, dtype=dtype)
        f.add("DequantizeLinear", levels, np.float32(0.02), dtype(3))
        f.add("DequantizeLinear", levels, f.between(0.01, 0.1, 2, 2, 3), block_size=4)


def movement(f: Family) -> None:
    for f.dtype in (np.float32, np.float16, np.int64, np.uint8):
        x = f.between(0, 250, 2, 8, 4, 6)
        for op_type in ("Identity", "Shape", "Size", "Flatten", "Transpose", "Trilu"):
            f.add(op_type, x)
        f.add("Reshape", x, [0, -1, 3])
        f.add("Unsqueeze", x, [-1, 0])
        f.add("Squeeze", x[:1], [0])
        f.add("Transpose", x, perm=[0, 2, 3, 1])
        f.add("Trilu", x, -1, upper=0)
        f.add("Concat", x, x[:, :0], x[:, :3], axis=1)
        f.add("Split", x, [1, 0, 3], axis=2, outputs=3)
        f.add("Split", x, axis=1, num_outputs=3, outputs=3)
        f.add("Slice", x, [1, -1], [99, -99], [1, 3], [3, -2])
        f.add("Expand", x[:, :1], [3, 1, 5, 1, 1])
        f.add("Tile", x, [2, 1, 1, 3])
        f.add("Pad", x, [0, 1, -1, 2, 1, -2, 3, 0], f.scalar(7))
        for mode in ("reflect", "edge", "wrap"):
            f.add("Pad", x, [2, 3, 1, 4], None, [2, 3], mode=mode)
        for mode in ("DCR", "CRD"):
            f.add("DepthToSpace", x, blocksize=2, mode=mode)
        f.add("SpaceToDepth", x, blocksize=2)
        f.add("ConstantOfShape", np.array([2, 3]), value=numpy_helper.from_array(f.of(255)))
        f.add("Gather", x, f.whole(-8, 7, 3, 2), axis=1)
        f.add("Gather", x, -1, axis=3)
        f.add("GatherElements", x, f.whole(-4, 3, 2, 5, 7, 3), axis=2)
        f.add("GatherND", x, f.whole(-4, 3, 2, 5, 2), batch_dims=1)
        f.add("ScatterND", x, [[1, -1], [0, 2]], f.between(0, 9, 2, 4, 6))
        f.add("ScatterElements", x[0, 0], [[1, -1], [0, 2]], f.between(0, 9, 2, 2), axis=1)
    for f.dtype in (np.float32, np.int32):
        f.add("Range", f.scalar(10), f.scalar(-20), f.scalar(-3))
        for reduction in ("add", "mul", "max", "min"):
            updates = f.between(1, 4, 6, 5)
            f.add("ScatterND", f.between(1, 4, 3, 5), f.whole(0, 2, 6, 1), updates, reduction=reduction)
            f.add("ScatterElements", f.between(1, 4, 3, 5), f.whole(0, 2, 6, 5), updates, reduction=reduction)
    f.dtype = np.float32
    for mode in ("nearest", "linear", "cubic"):
        for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"):
            options = {"mode": mode, "coordinate_transformation_mode": coordinates}
            f.add("Resize", f.normal(1, 2, 5, 8), None, None, [1, 2, 11, 3], **options)


def reductions(f: Family) -> None:
    for f.dtype in REALS:
        for kind in "Sum Mean Max Min SumSquare L1 L2 LogSumExp".split():
            f.add("Reduce" + kind, f.normal(3, 5, 4, 7), [1, -1], keepdims=0)
            f.add("Reduce" + kind, f.normal(1500))
        f.add("ReduceProd", f.between(0.8, 1.2, 3, 20), [1])
        f.add("ReduceLogSum", f.between(1, 2, 3, 20), [0])
        f.add("ReduceSum", f.normal(3, 0), [1])
        for last in (0, 1):
            f.add("ArgMax", f.whole(0, 5, 3, 700).astype(f.dtype), axis=1, select_last_index=last)
            f.add("ArgMin", f.whole(0, 5, 9, 4).astype(f.dtype), keepdims=0, select_last_index=last)
            f.add("CumSum", f.normal(3, 40, 2), 1, exclusive=last, reverse=last)
    for dtype in (np.int32, np.int64):
        for kind in "Sum Max Min SumSquare L1 Prod".split():
            f.add("Reduce" + kind, f.whole(-5, 5, 3, 9, dtype=dtype), [1])
        f.add("ArgMax", f.whole(-5, 5, 3, 9, dtype=dtype), axis=1)
        f.add("CumSum", f.whole(-5, 5, 3, 9, dtype=dtype), -1)


def normalizations(f: Family) -> None:
    for f.dtype in REALS:
        for op_type in ("Softmax", "LogSoftmax"):
            f.add(op_type, f.normal(3, 1100, scale=4))
            f.add(op_type, f.normal(2, 5, 7) + f.scalar(100), axis=1)
        f.add("Softmax", f.of(1, -np.inf, 2))
        f.add("LayerNormalization", f.normal(2, 3, 384), f.normal(384), f.normal(384), outputs=3)
        f.add("LayerNormalization", f.normal(2, 3, 5), f.normal(3, 5), axis=1, epsilon=0.01)
        f.add("RMSNormalization", f.normal(4, 130), f.normal(130))
        x, scale, bias = f.normal(2, 6, 4, 7), f.normal(6), f.normal(6)
        f.add("GroupNormalization", x, scale, bias, num_groups=3)
        f.add("InstanceNormalization", x, scale, bias)
        f.add("BatchNormalization", x, scale, bias, f.normal(6), f.between(0.1, 2, 6))
        f.add("BatchNormalization", f.normal(5, 6), scale, bias, f.normal(6), f.between(0.1, 2, 6), epsilon=0.1)
        f.add("LpNormalization", x, axis=1, p=1)
        f.add("LpNormalization", x)
        f.add("LRN", x, size=3, alpha=0.5, beta=0.6, bias=2.0)
        f.add("LRN", x, size=4, alpha=0.5)


def pooling(f: Family) -> None:
    for f.dtype in REALS:
        for shape, options in (
            ((2, 3, 17), {"kernel_shape": [4], "strides": [3], "pads": [1, 1]}),
            ((2, 3, 9, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
            ((1, 2, 9, 8), {"kernel_shape": [3, 2], "pads": [0, 1, 2, 0]}),
            ((1, 2, 9, 8), {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 1, 1, 1]}),
            ((1, 2, 8, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}),
            ((1, 2, 7, 8), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
            ((1, 2, 5, 6, 4), {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "pads": [1, 1, 0, 1, 1, 0]}),
        ):
            f.add("MaxPool", f.normal(*shape), **options)
            for count_include_pad in (0, 1):
                f.add("AveragePool", f.normal(*shape), count_include_pad=count_include_pad, **options)
        for order in (0, 1):
            f.add("MaxPool", f.normal(2, 2, 6, 5), kernel_shape=[2, 2], storage_order=order, outputs=2)
        f.add("GlobalAveragePool", f.normal(2, 5, 7, 7))
        f.add("GlobalMaxPool", f.normal(2, 5, 30))
    f.add("MaxPool", f.whole(-128, 127, 1, 2, 6, 5, dtype=np.int8), kernel_shape=[2, 2])


def convolutions(f: Family) -> None:
    for f.dtype in REALS:
        for x, w, options in (
            ((2, 4, 19), (6, 4, 3), {"strides": [2], "pads": [1, 2]}),
            ((2, 8, 9, 10), (16, 8, 3, 3), {"pads": [1, 1, 1, 1]}),
            ((2, 8, 5, 7), (5, 8, 1, 1), {}),
            ((1, 6, 9, 10), (4, 3, 3, 2), {"group": 2, "dilations": [2, 3], "pads": [0, 2, 1, 0]}),
            ((1, 5, 9, 10), (10, 1, 3, 3), {"group": 5, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
            ((1, 3, 5, 6, 7), (4, 3, 2, 3, 2), {"strides": [1, 2, 3], "pads": [1, 0, 1, 0, 1, 1]}),
        ):
            f.add("Conv", f.normal(*x), f.normal(*w), **options)
            f.add("Conv", f.normal(*x), f.normal(*w), f.normal(w[0]), **options)
        for x, w, options in (
            ((2, 4, 9), (4, 3, 4), {"strides": [2], "pads": [1, 1]}),
            ((2, 4, 5, 6), (4, 3, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
            ((1, 4, 5, 6), (4, 3, 3, 2), {"strides": [3, 2], "output_padding": [2, 1]}),
            ((1, 6, 5, 6), (6, 2, 3, 2), {"group": 3, "dilations": [2, 1], "pads": [0, 1, 2, 0]}),
            ((1, 2, 3, 4, 3), (2, 3, 2, 3, 2), {"strides": [2, 1, 2]}),
        ):
            f.add("ConvTranspose", f.normal(*x), f.normal(*w), **options)
            f.add("ConvTranspose", f.normal(*x), f.normal(*w), f.normal(w[1] * options.get("group", 1)), **options)
    f.dtype = np.float32
    # Its windows do not fit the scratch buffer all at once.
    f.add("Conv", f.normal(1, 20, 100, 100), f.normal(2, 20, 5, 5), pads=[2, 2, 2, 2])


def products(f: Family) -> None:
    for f.dtype in (*REALS, np.int32):
        for a, b in (
            ((37, 70), (70, 45)),
            ((9,), (9,)),
            ((9,), (2, 9, 4)),
            ((2, 3, 9), (9,)),
            ((2, 3, 5, 9), (9, 4)),
            ((5, 9), (3, 9, 4)),
            ((2, 3, 5, 9), (2, 3, 9, 4)),
            ((2, 1, 5, 9), (3, 9, 4)),
            ((2, 3, 2, 1, 9), (3, 1, 9, 1)),
            ((3, 0), (0, 4)),
        ):
            f.add("MatMul", f.normal(*a, scale=3), f.normal(*b, scale=3))
        for flip_a, flip_b, c in ((0, 0, (7,)), (0, 1, (5, 1)), (1, 0, (5, 7)), (1, 1, ())):
            a, b = f.normal(5, 33, scale=3), f.normal(33, 7, scale=3)
            f.add("Gemm", a.T if flip_a else a, b.T if flip_b else b, f.normal(*c), transA=flip_a, transB=flip_b)
    for f.dtype in REALS:
        f.add("Gemm", f.normal(5, 33), f.normal(33, 7), f.normal(7), alpha=0.25, beta=-2.0)
        f.add("Gemm", f.normal(5, 33), f.normal(33, 7))


def large_products(f: Family) -> None:
    """Large and even enough for a library to choose tensor cores where it may."""
    for f.dtype in REALS:
        f.add("MatMul", f.normal(128, 256), f.normal(256, 128))
        f.add("Conv", f.normal(1, 64, 56, 56), f.normal(64, 64, 3, 3), f.normal(64), pads=[1, 1, 1, 1])


def fusions(f: Family) -> None:
    """Chains that a library may run as one kernel, and some that it must not."""
    for f.dtype in REALS:

        def conv(*bias: int) -> str:
            return f.add(
                "Conv", f.normal(2, 8, 6, 7), f.normal(16, 8, 3, 3, scale=0.1), *map(f.normal, bias), pads=[1] * 4
            )

        f.add("Relu", conv(16))
        f.add("Relu", f.add("Add", f.normal(2, 16, 6, 7), conv(16)))
        f.add("Relu", f.add("Add", conv(), conv(16)))
        f.add("Add", conv(), f.normal(16, 1, 1))
        f.add("Add", conv(16), f.normal(3, 1, 1, 1, 1))
        f.add("Sigmoid", conv(16))
        twice = conv(16)
        f.add("Add", twice, f.add("Relu", twice))


def attention(f: Family) -> None:
    for f.dtype in REALS:
        q, k, v = f.normal(2, 4, 19, 16), f.normal(2, 2, 19, 16), f.normal(2, 2, 19, 16)
        f.add("Attention", q, k, v)
        f.add("Attention", q, k, v, is_causal=1)
        f.add("Attention", q, k, v, f.normal(19, 19), scale=0.1)
        f.add("Attention", q[:, :, :3], k[:, :, :3], v[:, :, :3], None, k, v, is_causal=1, outputs=3)
        f.add("Attention", q, k, v, softcap=2.0, qk_matmul_output_mode=3, outputs="y--s")
        packed = f.normal(2, 5, 24), f.normal(2, 70, 8), f.normal(2, 70, 16)
        f.add("Attention", *packed, f.normal(2, 1, 5, 70) > 0, q_num_heads=3, kv_num_heads=1)
        angles = f.random.uniform(0, 7, (30, 4))
        tables = np.cos(angles).astype(f.dtype), np.sin(angles).astype(f.dtype)
        for interleaved in (0, 1):
            f.add("RotaryEmbedding", q, *tables, f.whole(0, 29, 2, 19), rotary_embedding_dim=8, interleaved=interleaved)


def recurrences(f: Family) -> None:
    for f.dtype in (np.float32, np.float16):
        for op_type, gates, options in (
            ("RNN", 1, {"activations": ["Relu", "Tanh"]}),
            ("GRU", 3, {}),
            ("GRU", 3, {"linear_before_reset": 1}),
            ("LSTM", 4, {}),
            ("LSTM", 4, {"clip": 1.5, "input_forget": 1}),
        ):
            x, lstm = f.normal(6, 3, 5), op_type == "LSTM"
            weights = [f.normal(2, gates * 7, depth, scale=0.4) for depth in (5, 7)]
            rest = [f.normal(2, gates * 14), np.array([6, 2, 5], np.int32), f.normal(2, 3, 7)]
            rest += [f.normal(2, 3, 7), f.normal(2, 21)] * lstm
            f.add(op_type, x, *weights, *rest, hidden_size=7, direction="bidirectional", outputs=2 + lstm, **options)
        f.add("LSTM", x, *(matrix[:1] for matrix in weights), hidden_size=7)
    f.dtype = np.float32
    x = f.add("Abs", f.normal(4))
    branches = {
        f"{side}_branch": parser.parse_graph(f'{side} () => (float[4] {side}_y) {{ {side}_y = {op_type}("{x}") }}')
        for side, op_type in (("then", "Sqrt"), ("else", "Neg"))
    }
    f.add("If", np.array(True), **branches)
    step = parser.parse_graph(f"""step (int64 i, bool go, float[4] sum) => (bool on, float[4] next, float[4] seen) {{
        on = Identity(go)  next = Add(sum, "{x}")  seen = Exp(sum) }}""")
    f.add("Loop", 3, True, f.normal(4), body=step, outputs=2)
    step = parser.parse_graph("""step (float[4] sum, float[4] row) => (float[4] next, float[4] seen) {
        next = Add(sum, row)  seen = Mul(sum, row) }""")
    options = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    f.add("Scan", f.normal(4), f.normal(4, 5), body=step, num_scan_inputs=1, outputs=2, **options)


def selection(f: Family) -> None:
    for f.dtype in (np.float32, np.float16, np.int64):
        for largest in (0, 1):
            f.add("TopK", f.between(0, 40, 3, 301, 2), [17], axis=1, largest=largest, outputs=2)
        f.add("TopK", f.between(0, 40, 3, 1), [1], outputs=2)
        f.add("NonZero", f.whole(0, 1, 3, 5, 7).astype(f.dtype))
    f.dtype = np.float32
    f.add("NonZero", f.of(0, 0))
    for centred in (0, 1):
        limits = [20], [np.float32(0.3)], [np.float32(0.1)]
        f.add(
            "NonMaxSuppression", f.between(0, 9, 2, 90, 4), f.between(0, 1, 2, 3, 90), *limits, center_point_box=centred
        )
    for mode in ("nearest", "linear", "cubic"):
        for padding, corners in (("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)):
            options = {"mode": mode, "padding_mode": padding, "align_corners": corners}
            f.add("GridSample", f.normal(2, 3, 5, 6), f.between(-1.4, 1.4, 2, 4, 7, 2), **options)
    f.add("GridSample", f.normal(1, 2, 3, 5, 4), f.between(-1.2, 1.2, 1, 2, 3, 4, 3))


def contractions(f: Family) -> None:
    for f.dtype in (np.float32, np.float16, np.int32):
        for equation, *shapes in (
            ("bhid,bhjd->bhij", (2, 3, 5, 40), (2, 3, 4, 40)),
            ("...ij,...j", (2, 1, 3, 6), (4, 6)),
            ("iij->j", (3, 3, 2)),
            ("ab,bc,cd->da", (2, 3), (3, 4), (4, 5)),
        ):
            f.add("Einsum", *(f.normal(*shape, scale=2) for shape in shapes), equation=equation)
    f.dtype = np.float32
    f.add("DynamicQuantizeLinear", f.normal(3, 50), outputs=3)

    def codes(*shape: int) -> np.ndarray:
        """Within 7 bits, since ONNX Runtime saturates the sum of two products on some processors."""
        return f.whole(0, 127, *shape, dtype=np.uint8)

    grids = [(np.float32(scale), np.uint8(60)) for scale in (0.02, 0.03, 0.4)]
    f.add("MatMulInteger", codes(2, 5, 70), codes(70, 9), np.uint8(7), codes(9))
    f.add("QLinearMatMul", codes(2, 5, 70), *grids[0], codes(2, 70, 9), *grids[1], *grids[2])
    image, filters, options = codes(2, 4, 7, 6), codes(6, 2, 3, 3), {"group": 2, "pads": [1, 0, 1, 2]}
    f.add("ConvInteger", image, filters, np.uint8(7), np.uint8(9), **options)
    bias = f.whole(-999, 999, 6, dtype=np.int32)
    f.add(
        "QLinearConv",
        image,
        *grids[0],
        filters,
        f.between(0.01, 0.05, 6),
        np.full(6, 60, np.uint8),
        *grids[2],
        bias,
        **options,
    )


def optimized(f: Family) -> None:
    """ONNX Runtime's own operators."""
    for node in test_contrib_operators.NODES:
        op_type, (first, *rest), outputs, domain, attributes = node.values
        if domain and op_type != "DynamicQuantizeLSTM":
            constants = (None if value is None else Fixed(value) for value in rest)
            f.add(op_type, np.asarray(first), *constants, outputs=outputs, domain=domain, **attributes)


FAMILIES: dict[str, Callable[[Family], None]] = {
    fill.__name__: fill
    for fill in (
        activations,
        arithmetic,
        conversions,
        movement,
        reductions,
        normalizations,
        pooling,
        convolutions,
        products,
        large_products,
        fusions,
        attention,
        recurrences,
        selection,
        contractions,
        optimized,
    )
}


@cache
def family_of(name: str) -> Family:
    family = Family()
    for fill in FAMILIES.values() if name == "all" else [FAMILIES[name]]:
        family.random = np.random.default_rng(0)
        fill(family)
    return family


def write_family(name: str, folder: Path) -> Path:
    family = family_of(name)
    read = {name for node in family.nodes for name in node.input}
    outputs = [output for node in family.nodes for output in node.output if output not in read]
    model = make_model(family.nodes, family.inputs, outputs, constants=family.constants, opset=OPSET)
    return save_model(folder / name, model, family.inputs)


if __name__ == "__main__":
    for family_name in (*FAMILIES, "all"):
        write_family(family_name, Path(sys.argv[1]))
