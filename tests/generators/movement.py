"""Operators that read shapes, or rearrange elements by position or by index."""

import math

import numpy as np
from onnx import helper, numpy_helper

from generators import Constant, Node, generates, ints

INT64 = np.iinfo(np.int64)


def with_list(draw, since, x, name, values, **options):
    """A node whose list of integers was an attribute before opset `since`."""
    if draw.opset < since:
        return Node(x, **{name: values}, **options)
    return Node(x, None if values is None else ints(values), **options)


@generates("Shape Size NonZero")
def whole(draw):
    x = draw.tensor(1 if draw.op_type == "NonZero" else 0)
    return Node(x, start=draw.option("start", *range(-6, 6)), end=draw.option("end", *range(-6, 6)))


@generates("Reshape")
def reshape(draw):
    x = draw.tensor()
    shape = [int(extent) for extent in draw.rng.permutation((*x.shape, 1))]
    if x.size == 0:
        return Node(x, ints(shape), allowzero=1) if draw.opset >= 14 else Node(x, ints([0] * x.ndim))
    shape = [0 if (extent,) == x.shape[axis : axis + 1] else extent for axis, extent in enumerate(shape)]
    shape[draw.integer(0, x.ndim)] = -1
    return Node(x, ints(shape))


@generates("Flatten")
def flatten(draw):
    x = draw.tensor(1)
    return Node(x, axis=draw.choice(None, x.ndim, draw.axis(x.ndim)))


@generates("Squeeze")
def squeeze(draw):
    x = draw.tensor()
    axes = [draw.signed(axis, x.ndim) for axis, extent in enumerate(x.shape) if extent == 1 and draw.chance(0.7)]
    return with_list(draw, 13, x, "axes", axes or None)


@generates("Unsqueeze")
def unsqueeze(draw):
    x, added = draw.tensor(), draw.integer(1, 3)
    return with_list(draw, 13, x, "axes", draw.axes(x.ndim + added, added)[:added])


@generates("ConstantOfShape")
def constant_of_shape(draw):
    value = numpy_helper.from_array(
        draw.values((1,), draw.choice(np.float16, np.float64, np.int64, np.uint8, np.bool_))
    )
    return Node(ints(draw.shape()), value=draw.option("value", value))


@generates("Range")
def range_(draw):
    dtype = draw.dtype()
    delta = draw.choice(1, -1, 3, -7, *((0.1, -0.37) if np.dtype(dtype).kind == "f" else ()))
    start = draw.choice(0, 5, -1000.3)
    return Node(
        *(Constant(np.array(value).astype(dtype)) for value in (start, start + delta * draw.integer(-2, 500), delta))
    )


@generates("EyeLike")
def eye_like(draw):
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(draw.dtype()))
    return Node(draw.tensor(2, 2), k=draw.option("k", *range(-5, 6)), dtype=draw.option("dtype", dtype))


@generates("Transpose")
def transpose(draw):
    x = draw.tensor(0, 5)
    return Node(x, perm=draw.option("perm", draw.rng.permutation(x.ndim).tolist() or None))


def resized(shape, axis, extent):
    shape = list(shape)
    shape[axis] = extent
    return shape


@generates("Concat")
def concat(draw):
    shape, dtype = draw.shape(1), draw.dtype()
    axis = draw.axis(len(shape))
    return Node(
        *(draw.values(resized(shape, axis, draw.integer(0, 3)), dtype) for _ in range(draw.integer(1, 4))), axis=axis
    )


@generates("Split")
def split(draw):
    shape, parts = draw.shape(1), draw.integer(1, 4)
    axis = draw.axis(len(shape))
    if draw.chance(0.5):
        sizes = [draw.integer(0, 3) for _ in range(parts)]
        x = draw.values(resized(shape, axis, sum(sizes)), draw.dtype())
        return with_list(draw, 13, x, "split", sizes, axis=axis, outputs=parts)
    uneven = draw.opset >= 18
    x = draw.values(resized(shape, axis, 3 * parts - (draw.integer(0, 2) if uneven else 0)), draw.dtype())
    return Node(x, axis=axis, outputs=parts, num_outputs=parts if uneven else None)


@generates("Slice")
def slice_(draw):
    x = draw.tensor(1)
    axes = draw.axes(x.ndim)
    starts, ends = ([draw.choice(*range(-5, 6), INT64.min, INT64.max) for _ in axes] for _ in range(2))
    if draw.opset < 10:
        return Node(x, starts=starts, ends=ends, axes=draw.option("axes", axes))
    steps = [draw.choice(1, 1, 2, 3, -1, -2, INT64.max) for _ in axes]
    wrong = any(end == INT64.max and step < 0 for end, step in zip(ends, steps, strict=True))
    optional = draw.choice(None, ints(axes)), draw.choice(None, ints(steps))
    return Node(x, ints(starts), ints(ends), *optional, fault="slice-backward-to-int-max" if wrong else None)


@generates("Expand")
def expand(draw):
    shape = draw.shape()
    return Node(draw.values(draw.narrowed(shape), draw.dtype()), ints(draw.narrowed(shape)))


@generates("Tile")
def tile(draw):
    x = draw.tensor(1)
    return Node(x, ints([draw.choice(0, 1, 1, 1, 2, 2, 3) for _ in x.shape]))


@generates("Pad")
def pad(draw):
    mode = draw.option("mode", "constant", "reflect", "edge", *(("wrap",) if draw.opset >= 19 else ()))
    x = draw.tensor(1, empty=mode in (None, "constant"))
    axes = draw.axes(x.ndim) if draw.opset >= 18 and draw.chance(0.5) else None
    extents = [x.shape[axis] for axis in axes or range(x.ndim)]
    crops = draw.chance(0.3)
    pads = [-1 if crops and extent > 2 and draw.chance(0.5) else None for extent in extents * 2]
    kept = [extent + (pads[i] or 0) + (pads[len(extents) + i] or 0) for i, extent in enumerate(extents)]
    pads = [
        crop or draw.integer(0, min(3, n - 1) if mode == "reflect" else 3)
        for crop, n in zip(pads, kept * 2, strict=True)
    ]
    if draw.opset < 11:
        return Node(x, pads=pads, mode=mode, value=draw.option("value", 1.3))
    fault = "pad-wrap-beyond-extent" if mode == "wrap" and np.greater(pads, kept * 2).any() else None
    value = draw.choice(None, draw.values((), x.dtype.type))
    return Node(x, ints(pads), value, axes and ints(axes), mode=mode, fault=fault)


@generates("CenterCropPad")
def center_crop_pad(draw):
    x = draw.tensor(1, empty=False)
    axes = draw.option("axes", draw.axes(x.ndim))
    return Node(x, ints([draw.integer(1, 6) for _ in axes or x.shape]), axes=axes)


@generates("Trilu")
def trilu(draw):
    return Node(draw.tensor(2), draw.choice(None, ints(draw.integer(-5, 5))), upper=draw.option("upper", 0))


@generates("DepthToSpace SpaceToDepth")
def blocks(draw):
    block = draw.integer(1, 3)
    factors = (1, block * block, 1, 1) if draw.op_type == "DepthToSpace" else (1, 1, block, block)
    x = draw.values(tuple(np.multiply(draw.shape(4, 4), factors)), draw.dtype())
    return Node(x, blocksize=block, mode=draw.option("mode", "DCR", "CRD"))


@generates("ReverseSequence")
def reverse_sequence(draw):
    x, time = draw.tensor(2, empty=False), draw.integer(0, 1)
    return Node(
        x, ints(draw.rng.integers(1, x.shape[time] + 1, x.shape[1 - time])), time_axis=time, batch_axis=1 - time
    )


def indices(draw, shape, extent):
    low = -extent if draw.opset >= 11 else 0
    return np.asarray(draw.rng.integers(low, extent, shape), draw.dtype(1))


@generates("Gather")
def gather(draw):
    x = draw.tensor(1, empty=False)
    axis = draw.axis(x.ndim)
    return Node(x, indices(draw, draw.shape(0, 2), x.shape[axis]), axis=axis)


def scatter_reduction(draw, x):
    # ONNX Runtime loads a reduction of these types, and refuses it only when it runs.
    if x.dtype in (np.float16, np.bool_):
        return None
    return draw.option("reduction", "add", "mul", *(("max", "min") if draw.opset >= 18 else ()))


@generates("GatherElements Scatter ScatterElements")
def elements(draw):
    x = draw.tensor(1, empty=False, wide=False)
    axis = draw.axis(x.ndim)
    shape = resized([draw.integer(1, extent) for extent in x.shape], axis, draw.integer(0, 5))
    updates = None if draw.op_type == "GatherElements" else draw.values(shape, x.dtype.type, wide=False)
    return Node(x, indices(draw, shape, x.shape[axis]), updates, axis=axis, reduction=scatter_reduction(draw, x))


@generates("GatherND ScatterND")
def coordinates(draw):
    x = draw.tensor(1, empty=False, wide=False)
    batch = draw.option("batch_dims", *range(x.ndim)) or 0
    depth = draw.integer(1, x.ndim - batch)
    shape = x.shape[:batch] + draw.shape(0, 2)
    rows = np.stack([indices(draw, shape, extent) for extent in x.shape[batch : batch + depth]], -1)
    if draw.op_type == "GatherND":
        return Node(x, rows, batch_dims=batch or None)
    return Node(
        x, rows, draw.values(shape + x.shape[depth:], x.dtype.type, wide=False), reduction=scatter_reduction(draw, x)
    )


@generates("OneHot")
def one_hot(draw):
    # Empty indices end ONNX Runtime's process: see the known fault onehot-empty-crash.
    shape, depth = draw.shape(0, 3, empty=False), draw.integer(1, 4)
    positions = np.asarray(
        draw.rng.integers(-6 if draw.opset >= 11 else 0, 6, shape), draw.choice(np.int64, np.float32)
    )
    values = draw.values((2,), draw.choice(np.int64, np.float32))
    return Node(
        positions,
        Constant(np.array([depth], positions.dtype)),
        values,
        axis=draw.option("axis", draw.axis(len(shape) + 1)),
    )


@generates("Compress")
def compress(draw):
    x = draw.tensor(1)
    axis = draw.option("axis", draw.axis(x.ndim))
    extent = math.prod(x.shape) if axis is None else x.shape[axis]
    return Node(x, draw.values((draw.integer(0, extent),), np.bool_), axis=axis)


@generates("Unique")
def unique(draw):
    x = draw.tensor(1, 3, empty=False, wide=False)
    axis = draw.option("axis", draw.axis(x.ndim))
    return Node(
        np.sign(x) if x.dtype.kind == "f" else x, axis=axis, sorted=draw.option("sorted", 0), outputs=draw.integer(1, 4)
    )
