"""Reductions, pools and normalisations."""

import numpy as np

from generators import Node, generates, ints


def reduce_fault(op_type, x, axes, noop):
    if x.size == 0 and axes and min(axes) < 0:
        return "reduce-empty-negative-axis"
    if x.size == 0 and noop and not axes:
        return "reduce-empty-noop"
    if x.size == 0 and x.dtype.kind != "f" and op_type in ("ReduceMax", "ReduceMin"):
        return "reducemax-empty-integer"
    return "logsumexp-integer" if op_type == "ReduceLogSumExp" and x.dtype.kind != "f" else None


@generates(
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceSumSquare ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp"
)
def reduce(draw):
    # The specification does not say what happens where a running product or an integer sum overflows.
    dtype = draw.dtype()
    wide = draw.op_type in ("ReduceMax", "ReduceMin") or (np.dtype(dtype).kind == "f" and draw.op_type != "ReduceProd")
    x = draw.values(draw.shape(), dtype, wide)
    if draw.op_type == "ReduceProd":
        x = np.asarray(np.exp(x / 8) if x.dtype.kind == "f" else np.where(x > 3, -1, 1)).astype(dtype)
    if draw.op_type == "ReduceLogSum":
        x = np.asarray(np.abs(x) + 1, dtype)
    axes = draw.axes(x.ndim, 0) or None
    keepdims = draw.option("keepdims", 0)
    noop = draw.option("noop_with_empty_axes", 1)
    fault = reduce_fault(draw.op_type, x, axes, noop)
    if "axes" in draw.schema.attributes:
        return Node(x, axes=axes, keepdims=keepdims, fault=fault)
    given = ints(axes) if axes else draw.choice(None, ints([]))
    return Node(x, given, keepdims=keepdims, noop_with_empty_axes=noop, fault=fault)


@generates("ArgMax ArgMin Hardmax")
def extreme(draw):
    x = draw.with_specials(draw.tensor(1, empty=False), 0.0, -0.0, np.inf, -np.inf)
    last = draw.option("select_last_index", 1)
    return Node(x, axis=draw.axis(x.ndim), keepdims=draw.option("keepdims", 0), select_last_index=last)


@generates("TopK")
def top_k(draw):
    x = draw.tensor(1, empty=False)
    axis = draw.axis(x.ndim)
    k = draw.integer(1, x.shape[axis])
    if draw.opset < 10:
        return Node(x, k=k, axis=axis, outputs=2)
    return Node(x, ints([k]), axis=axis, largest=draw.option("largest", 0), sorted=draw.option("sorted", 0), outputs=2)


@generates("CumSum")
def cumulative(draw):
    x = draw.tensor(1)
    return Node(x, ints(draw.axis(x.ndim)), exclusive=draw.option("exclusive", 1), reverse=draw.option("reverse", 1))


def pool_fault(draw, node):
    x, attributes = node.inputs[0], node.attributes
    same = attributes.get("auto_pad", "").startswith("SAME")
    if same and max(attributes.get("dilations", [1])) > 1:
        return "maxpool-same-dilations"
    if same and (np.array(attributes.get("strides", 1)) > np.add(attributes["kernel_shape"], 1)).any():
        return "pool-same-negative-pad"
    if attributes.get("count_include_pad") and draw.opset >= 19 and len(set(attributes.get("pads", [0, same]))) > 1:
        return "averagepool-end-pad-divisor"
    if attributes.get("ceil_mode") and attributes.get("count_include_pad") and draw.opset < 19:
        return "averagepool-ceil-divisor"
    at_lowest = x.dtype.kind != "f" and (x == np.iinfo(x.dtype).min).any()
    return "maxpool-index-of-lowest" if node.outputs == 2 and at_lowest else None


@generates("MaxPool AveragePool LpPool")
def pool(draw):
    rank = draw.integer(1, 3)
    kernel = [draw.integer(1, 3) for _ in range(rank)]
    auto_pad = draw.choice(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = draw.option("dilations", [draw.integer(1, 2) for _ in kernel])
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilations or [1] * rank, strict=True)]
    shape = [draw.integer(1, 2), draw.choice(1, 3, 16), *(least + draw.integer(0, 5) for least in reach)]
    with_indices = draw.op_type == "MaxPool" and draw.opset >= 8 and draw.chance(0.4)
    node = Node(
        draw.values(shape, draw.dtype()),
        outputs=2 if with_indices else 1,
        kernel_shape=kernel,
        strides=draw.option("strides", [draw.integer(1, 3) for _ in kernel]),
        dilations=dilations,
        auto_pad=auto_pad,
        pads=None if auto_pad else [draw.integer(0, k - 1) for k in kernel * 2],
        ceil_mode=None if auto_pad else draw.option("ceil_mode", 1),
        count_include_pad=draw.option("count_include_pad", 1),
        storage_order=draw.option("storage_order", 1),
        p=draw.option("p", 1, 3),
    )
    node.fault = pool_fault(draw, node)
    return node


@generates("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(draw):
    return Node(draw.tensor(3, 5, empty=False), p=draw.option("p", 1, 3))


@generates("MaxUnpool")
def max_unpool(draw):
    x = draw.tensor(3, 4, empty=False)
    kernel = [draw.integer(1, 3) for _ in x.shape[2:]]
    positions = draw.rng.permutation(x.size * int(np.prod(kernel)))[: x.size].reshape(x.shape)
    return Node(x, positions, kernel_shape=kernel, strides=kernel)


@generates("Softmax LogSoftmax")
def softmax(draw):
    x = draw.tensor(1)
    return Node(x, axis=draw.axis(x.ndim))


def activations(draw, least, most=4, dtype=None):
    """Values of some one magnitude, with a mean of the order of their deviation."""
    x = draw.rng.standard_normal(draw.shape(least, most, empty=False)) + draw.choice(0, 0, 1)
    return (x * draw.choice(1e-2, 1, 1, 30)).astype(dtype or draw.dtype())


def large_mean(rows):
    """The fault of a variance that cancels, if a row's mean is large beside its deviation."""
    rows = rows.astype(float)
    return "layernorm-large-mean" if (np.abs(rows.mean(-1)) > 4 * rows.std(-1)).any() else None


def epsilon(draw):
    return draw.option("epsilon", 1e-2, 1e-6)


@generates("BatchNormalization")
def batch_normalization(draw):
    x = activations(draw, 2, 5)
    scale, bias, mean, variance = (draw.values(x.shape[1:2], x.dtype.type, wide=False) for _ in range(4))
    training = draw.option("training_mode", 1)
    return Node(
        x,
        scale,
        bias,
        mean,
        np.abs(variance),
        epsilon=epsilon(draw),
        momentum=draw.option("momentum", 0.6),
        training_mode=training,
        outputs=3 if training else 1,
    )


@generates("LayerNormalization RMSNormalization")
def layer_normalization(draw):
    x = activations(draw, 1)
    axis = draw.axis(x.ndim)
    scale, bias = (draw.values(x.shape[axis:], x.dtype.type, wide=False) for _ in range(2))
    if draw.op_type == "RMSNormalization":
        return Node(x, scale, axis=axis, epsilon=epsilon(draw))
    outputs = draw.integer(1, 3)
    fault = (
        "layernorm-half-statistics" if x.dtype == np.float16 and outputs > 1 else large_mean(x.reshape(-1, scale.size))
    )
    return Node(x, scale, draw.choice(None, bias), axis=axis, epsilon=epsilon(draw), outputs=outputs, fault=fault)


@generates("InstanceNormalization GroupNormalization")
def group_normalization(draw):
    x = activations(draw, 3)
    channels = x.shape[1]
    groups = draw.choice(*(n for n in range(1, channels + 1) if channels % n == 0)) if draw.op_type[0] == "G" else None
    length = groups if groups and draw.opset < 21 else channels
    scale, bias = (draw.values((length,), x.dtype.type, wide=False) for _ in range(2))
    return Node(
        x,
        scale,
        bias,
        num_groups=groups,
        epsilon=epsilon(draw),
        fault=groups and large_mean(x.reshape(len(x), groups, -1)),
    )


@generates("LpNormalization")
def lp_normalization(draw):
    x = draw.tensor(1, empty=False)
    return Node(x, axis=draw.option("axis", draw.axis(x.ndim)), p=draw.option("p", 1, 2))


@generates("MeanVarianceNormalization")
def mean_variance_normalization(draw):
    x = activations(draw, 4)
    axes = draw.option("axes", draw.axes(4))
    return Node(x, axes=axes, fault="mvn-constant-channel" if (x.std(tuple(axes or (0, 2, 3))) == 0).any() else None)


@generates("LRN")
def lrn(draw):
    options = {"alpha": (0.5,), "beta": (0.5, 1.5), "bias": (2.0,)}
    return Node(
        activations(draw, 4),
        size=draw.choice(1, 3, 5),
        **{name: draw.option(name, *values) for name, values in options.items()},
    )
