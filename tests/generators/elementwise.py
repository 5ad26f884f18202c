"""Elementwise operators, activations and casts."""

import numpy as np
from onnx import helper

from generators import TYPES, Constant, Node, generates

SPECIALS = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)


def unary_fault(op_type, x):
    if op_type == "Erf" and np.isnan(x).any():
        return "erf-nan"
    if op_type in ("Softplus", "Mish") and x.dtype == np.float64 and (x > 709).any():
        return "softplus-overflow"
    return "shrink-through-float32" if op_type == "Shrink" and x.itemsize >= 4 and x.dtype != np.float32 else None


@generates(
    "Abs Neg Sign Relu Round Floor Ceil Reciprocal Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh "
    "Atanh Erf Sigmoid Softplus Softsign Mish Gelu HardSwish HardSigmoid Swish LeakyRelu ThresholdedRelu Elu Selu Celu "
    "Shrink Not BitwiseNot IsNaN IsInf"
)
def unary(draw):
    x = draw.with_specials(draw.tensor(), *SPECIALS)
    return Node(
        x,
        fault=unary_fault(draw.op_type, x),
        alpha=draw.option("alpha", 0.3, 2.0),
        beta=draw.option("beta", 0.0, 0.6),
        gamma=draw.option("gamma", 3.0),
        lambd=draw.option("lambd", 1.5),
        bias=draw.option("bias", 1.0),
        approximate=draw.option("approximate", "none", "tanh"),
        detect_negative=draw.option("detect_negative", 0),
        detect_positive=draw.option("detect_positive", 0),
    )


def broadcasting(draw, count, dtype, wide=True):
    shape = draw.shape()
    return [draw.values(draw.narrowed(shape), dtype, wide) for _ in range(count)]


@generates("Add Sub Mul And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Less LessOrEqual Greater GreaterOrEqual")
def binary(draw):
    return Node(*(draw.with_specials(x, *SPECIALS) for x in broadcasting(draw, 2, draw.dtype())))


@generates("Div Mod")
def division(draw):
    a, b = broadcasting(draw, 2, draw.dtype())
    if a.dtype.kind == "f":
        a, b = (draw.with_specials(x, *SPECIALS) for x in (a, b))
        return Node(a, b, fmod=1 if draw.op_type == "Mod" else None)
    # Dividing an integer by 0, or the least by -1, ends the process that tries.
    b = np.where((b == 0) | (b == -1), 3, b).astype(b.dtype)
    fmod = draw.option("fmod", 1)
    return Node(a, b, fmod=fmod, fault="fmod-int64" if fmod and (np.abs(a.astype(float)) > 2**53).any() else None)


@generates("Pow")
def power(draw):
    shape = draw.shape()
    base = draw.values(draw.narrowed(shape), draw.dtype())
    dtype = draw.dtype(1) if draw.opset >= 12 else base.dtype.type
    if draw.chance(0.3):
        return Node(base, Constant(np.array(draw.choice(0.5, 1, 2, 3), dtype)))
    return Node(draw.with_specials(base, *SPECIALS), draw.values(draw.narrowed(shape), dtype, wide=False))


@generates("BitShift")
def bit_shift(draw):
    x, amounts = broadcasting(draw, 2, draw.dtype())
    return Node(x, np.asarray(amounts % (8 * x.itemsize + 2)), direction=draw.choice("LEFT", "RIGHT"))


@generates("PRelu")
def prelu(draw):
    x = draw.with_specials(draw.tensor(), *SPECIALS)
    slope = draw.values(draw.narrowed(x.shape), x.dtype.type, wide=False)
    return Node(x, slope, fault="prelu-infinity" if np.isinf(x).any() else None)


@generates("Min Max Sum Mean")
def variadic(draw):
    shape, dtype = draw.shape(), draw.dtype()
    shapes = [draw.narrowed(shape) if draw.opset >= 8 else shape for _ in range(draw.choice(1, 2, 2, 3, 12))]
    return Node(*(draw.with_specials(draw.values(shape, dtype), *SPECIALS) for shape in shapes))


@generates("Clip")
def clip(draw):
    x = draw.with_specials(draw.tensor(), *SPECIALS)
    if draw.opset < 11:
        return Node(x, min=draw.option("min", -0.3, 1.0), max=draw.option("max", 0.7, 6.0))
    return Node(x, *(draw.choice(None, draw.values((), x.dtype.type)) for _ in range(2)))


@generates("Where")
def where(draw):
    shape, dtype = draw.shape(), draw.dtype(1)
    choices = (draw.with_specials(draw.values(draw.narrowed(shape), dtype), *SPECIALS) for _ in range(2))
    return Node(draw.values(draw.narrowed(shape), np.bool_), *choices)


@generates("Dropout")
def dropout(draw):
    if draw.opset < 12:
        return Node(draw.tensor(), outputs=draw.choice(1, 2), ratio=draw.option("ratio", 0.3))
    training = draw.chance(0.5)
    ratio = np.array(0 if training else 0.3, np.float32)
    return Node(draw.tensor(), ratio, np.array(training), outputs=draw.choice(1, 2))


@generates("Cast CastLike")
def cast(draw):
    x = draw.with_specials(draw.tensor(), *SPECIALS)
    to = np.dtype(draw.choice(*TYPES.values()))
    return Node(x, to=helper.np_dtype_to_tensor_dtype(to)) if draw.op_type == "Cast" else Node(x, np.zeros(1, to))
