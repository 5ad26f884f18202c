"""Quantisation, and operators that compute on quantised tensors."""

import numpy as np

from generators import Node, generates


def scales(draw, shape=(), dtype=np.float32):
    return np.asarray(draw.rng.uniform(0.004, 0.3, shape) if draw.chance(0.8) else np.full(shape, 0.25), dtype)


def codes(draw, shape, dtype):
    """8-bit codes stay within 7 bits, since processors without VNNI saturate the sum of two products."""
    limits = np.iinfo(dtype)
    return np.asarray(draw.rng.integers(limits.min // 2, limits.max // 2, shape, dtype, endpoint=True))


@generates("QuantizeLinear DequantizeLinear")
def linear(draw):
    shape, axis, block, spread = draw.shape(), None, None, ()
    if draw.opset >= 13 and len(shape) > 1 and draw.chance(0.6):
        axis = draw.axis(len(shape))
        block = draw.option("block_size", 2, 3)
        spread = [shape[axis]]
        if block:
            spread = list(shape)
            spread[axis] = -(-shape[axis] // block)
    dtype = draw.choice(np.uint8, np.int8, *((np.uint16, np.int16) if draw.opset >= 21 else ()))
    x = draw.values(shape, np.float32 if draw.op_type == "QuantizeLinear" else dtype)
    return Node(x, scales(draw, spread), draw.choice(None, codes(draw, spread, dtype)), axis=axis, block_size=block)


@generates("DynamicQuantizeLinear")
def dynamic(draw):
    x = draw.tensor(empty=False)
    return Node(np.asarray(draw.choice(x, x, abs(x), -abs(x), x * np.float32(0))), outputs=3)


def product(draw, a, b, per_column, **attributes):
    a_zero, b_zero = codes(draw, (), a.dtype), codes(draw, (), b.dtype)
    if draw.op_type.endswith("Integer"):
        return Node(a, b, draw.choice(None, a_zero), draw.choice(None, b_zero), **attributes)
    spread = draw.choice((), (per_column,)) if attributes or b.ndim == 2 else ()
    inputs = (
        a,
        scales(draw),
        a_zero,
        b,
        scales(draw, spread),
        np.full(spread, b_zero),
        np.asarray(scales(draw) * 30),
        a_zero,
    )
    bias = codes(draw, (per_column,), np.int16).astype(np.int32) if attributes and draw.chance(0.5) else None
    return Node(*inputs, bias, **attributes)


@generates("MatMulInteger QLinearMatMul")
def matmul(draw):
    batch, (rows, depth, columns) = draw.shape(0, 2, empty=False), draw.shape(3, 3, empty=False)
    a = codes(draw, (*batch, rows, depth), np.uint8)
    return product(
        draw, a, codes(draw, (*draw.narrowed(batch), depth, columns), draw.choice(np.uint8, np.int8)), columns
    )


@generates("ConvInteger QLinearConv")
def conv(draw):
    spatial, group = draw.integer(1, 3), draw.integer(1, 2)
    channels, filters = draw.integer(1, 3), group * draw.integer(1, 3)
    x = codes(draw, (draw.integer(1, 2), group * channels, *draw.rng.integers(5, 8, spatial)), np.uint8)
    w = codes(draw, (filters, channels, *draw.rng.integers(1, 4, spatial)), np.uint8)
    strides, dilations = draw.rng.integers(1, 3, (2, spatial)).tolist()
    pads = draw.rng.integers(0, 2, 2 * spatial).tolist()
    return product(draw, x, w, filters, group=group, strides=strides, dilations=dilations, pads=pads)
