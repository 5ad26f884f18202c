"""A few operators in numpy, in the forms that real runtimes use and with a few faults, as an executor.

python kernel_styles.py [STYLE[=NUMBER]...]
"""

import math
import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
from nodediff.adapter import serve

F = np.float32
STYLES = {name: float(number or 1) for name, _, number in (word.partition("=") for word in sys.argv[1:])}
# Winograd's F(2,3), F(4,3) or F(6,3), at these points and infinity.
TILE = int(STYLES["winograd"]) if STYLES.get("winograd") in (2, 6) else 4
POINTS = np.array([0.0, 1, -1, 2, -2, *((0.5, -0.5) if "halves" in STYLES else (3, -3))])[: TILE + 1]


def powers(count):
    return np.vstack([POINTS[:, None] ** np.arange(count), np.eye(count)[-1]])


def half(x):
    return x.astype(np.float16).astype(F)


def bfloat(x):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(F)


def conv(x, w, b=None):
    """3 x 3, without padding."""
    if "winograd" in STYLES:
        back, of_filter, of_tile = (m.astype(F) for m in (powers(TILE).T, powers(3), np.linalg.inv(powers(TILE + 2)).T))
        tiles = of_tile @ sliding_window_view(x, (TILE + 2, TILE + 2), (2, 3))[:, :, ::TILE, ::TILE] @ of_tile.T
        stored = half if "half-tiles" in STYLES else np.asarray
        products = np.einsum("nchwij,mcij->nmhwij", stored(tiles), stored(of_filter @ w @ of_filter.T))
        y = back @ stored(products) @ back.T
        y = y.swapaxes(3, 4).reshape(len(x), len(w), x.shape[2] - 2, -1)
    else:
        y = np.einsum("nchwij,mcij->nmhw", sliding_window_view(x.astype(float), (3, 3), (2, 3)), w).astype(F)
    y = half(y) if "late-bias" in STYLES else y
    y[:, -1] += STYLES.get("last-channel", 0)
    return (y if b is None else y + b[:, None, None]) * F(STYLES.get("gain", 1))


def matmul(a, b):
    terms = a[:, None, :] * b.T
    if "accumulator" in STYLES:
        total = np.zeros(terms.shape[:2], np.float16)
        for term in np.moveaxis(terms, -1, 0):
            total = (total + term).astype(np.float16)
    else:
        total = terms.sum(-1, dtype=float)
    return total.astype(F) * F(STYLES.get("gain", 1))


def exp(x):
    if "fast-exp" in STYLES:
        whole = np.rint(x / math.log(2))
        rest = x - whole * math.log(2)
        return (np.polyval([1 / 24, 1 / 6, 1 / 2, 1, 1], rest) * 2.0**whole).astype(F)
    return np.exp(np.maximum(x, -87) if "clamped-exp" in STYLES else x)


def softmax(x):
    if "log-sum-exp" in STYLES:
        top = x.max(-1, keepdims=True)
        return np.exp(x - (top + np.log(np.exp(x - top).sum(-1, keepdims=True))))
    inner = half if "half-softmax" in STYLES else np.asarray
    terms = inner(exp(inner(x - x.max(-1, keepdims=True))))
    return terms * inner(1 / inner(terms.sum(-1, keepdims=True)))


def tanh(x):
    if "rational-tanh" not in STYLES:
        return np.tanh(x)
    # Lambert's continued fraction, which is 1e-4 off where it reaches 1.
    fraction = F(13)
    for odd in range(11, 0, -2):
        fraction = odd + x * x / fraction
    return np.clip(x / fraction, -1, 1)


def erf(x, fused):
    if "tanh-gelu" in STYLES and fused:
        return tanh(F(1.1283792) * x + F(0.10090929) * x**3)
    if "powered-erf" in STYLES:
        base = np.polyval(
            F([0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784, 1]), abs(x)
        )
        for _ in range(4):
            base = base * base
        return np.sign(x) * (1 - 1 / base)
    return np.vectorize(math.erf)(x).astype(F)


def ends_of(scale, zero):
    """The lowest value of a grid, and its width."""
    low, high = (F(0) - zero) * scale, (F(255) - zero) * scale
    return low, high - low


def quantise(x, scale, zero, fused):
    if "range-ends" in STYLES:
        low, width = ends_of(scale, zero)
        return np.clip(np.rint(x * (F(255) / width) - low * F(255) / width), 0, 255).astype(np.uint8)
    steps = x / scale
    if "fixed-point" in STYLES and fused:
        steps = np.floor(np.floor(steps * 256 + 0.5) / 256 + 0.5)
    steps = np.floor(steps) if "floor" in STYLES and fused else np.rint(steps)
    return np.clip(steps + zero, 0, 255).astype(np.uint8)


def dequantise(x, scale, zero, fused):
    if "range-ends" in STYLES and fused:
        low, width = ends_of(scale, zero)
        return x * (width / F(255)) + low
    return x * scale - zero * scale if "distributed" in STYLES else (x.astype(F) - zero) * scale


def addend(rounded, x, scale, zero):
    """What a convolution with a fused sum makes of the quantiser between them."""
    low, width = ends_of(scale, zero)
    if "unrounded" in STYLES:
        return np.clip(x, low, low + width)
    if "floored-addend" in STYLES:
        return np.clip(np.floor(x / scale) * scale, low, low + width)
    return x if "unclamped" in STYLES else rounded


def in_int8(x, group):
    groups = x.reshape(-1, group)
    step = abs(groups).max(1, keepdims=True) / F(127)
    return (np.rint(groups / step) * step).reshape(x.shape) * F(STYLES.get("gain", 1))


def store(y, dtype):
    if dtype != np.float16:
        return y
    nearest = y.astype(np.float16)
    if "truncate" in STYLES:
        return np.where(abs(nearest) > abs(y), np.nextafter(nearest, np.float16(0)), nearest)
    return nearest


def narrow(x):
    if x.dtype != F:
        return x
    if "flush" in STYLES:
        return np.where(abs(x) < 2.0**-14, F(0), x)
    return bfloat(x) if "bf16" in STYLES else half(np.clip(x, -65504, 65504)) if "f16" in STYLES else x


def evaluate(op, inputs, after):
    """`after` is the operator that made its first input, if that is in the same model."""
    kernels = {
        "Add": np.add,
        "Mul": np.multiply,
        "Identity": np.copy,
        "Clip": np.clip,
        "Div": np.divide,
        "Exp": exp,
        "Conv": conv,
        "MatMul": matmul,
        "Softmax": softmax,
        "Relu": lambda x: x if "drops-relu" in STYLES and after else np.maximum(x, 0),
        "Erf": lambda x: erf(x, after == "Div"),
        "QuantizeLinear": lambda *x: quantise(*x, after == "MatMul"),
        "DequantizeLinear": lambda *x: dequantise(*x, after == "QuantizeLinear"),
    }
    wide = [narrow(x.astype(F) if x.dtype == np.float16 else x) for x in inputs]
    return store(narrow(np.asarray(kernels[op](*wide))), inputs[0].dtype)


def load(model):
    graph = onnx.load(model.path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}

    def chain_to(name, length):
        """The nodes that lead to a tensor by their first inputs, the last one first."""
        return [makers[name], *chain_to(makers[name].input[0], length - 1)] if length and name in makers else []

    def ops_before(name, length=1):
        return [node.op_type for node in chain_to(name, length)]

    def run(feed):
        values = constants | dict(feed)
        for node in graph.node:
            inputs = [values[name] for name in node.input]
            before = ops_before(node.input[0], 3)
            if node.op_type == "Add" and before == ["DequantizeLinear", "QuantizeLinear", "Conv"]:
                inputs[0] = addend(inputs[0], *(values[name] for name in chain_to(node.input[0], 2)[1].input))
            if "weights-only" in STYLES and node.op_type == "MatMul":
                dequantised = [ops_before(name) == ["DequantizeLinear"] for name in node.input]
                inputs[0] = (
                    in_int8(inputs[0], int(STYLES["weights-only"])) if dequantised == [False, True] else inputs[0]
                )
            values[node.output[0]] = evaluate(node.op_type, inputs, next(iter(before), None))
        return [values[output.name] for output in graph.output]

    return run


if __name__ == "__main__":
    np.seterr(all="ignore")
    serve(load, strict="strict" in STYLES)
