"""Resampling, regions of interest and signals."""

import math

import numpy as np

from generators import Constant, Node, generates, ints


def floats(values):
    return Constant(np.array(values, np.float32))


def image(draw, spatial=2, dtype=np.float32, most=9):
    shape = (draw.integer(1, 2), draw.integer(1, 3), *(draw.integer(1, most) for _ in range(spatial)))
    return draw.values(shape, dtype, wide=False)


@generates("Upsample")
def upsample(draw):
    scales = [1.0, 1.0, draw.choice(1.0, 1.5, 2.0), draw.choice(1.0, 2.0, 2.7, 3.0)]
    mode = draw.option("mode", "linear")
    return (
        Node(image(draw), scales=scales, mode=mode) if draw.opset < 9 else Node(image(draw), floats(scales), mode=mode)
    )


@generates("Resize")
def resize(draw):
    mode = draw.option("mode", "linear", *(("cubic",) if draw.opset >= 11 else ()))
    x = image(draw, dtype=np.float32 if mode else draw.choice(np.float32, np.uint8, np.int32), most=30)
    scales = [draw.choice(0.35, 0.5, 0.7, 1.5, 2, 3.3) if extent > 2 else 2 for extent in x.shape[2:]]
    if draw.opset < 11:
        return Node(x, floats([1, 1, *scales]), mode=mode)
    coordinates = draw.option(
        "coordinate_transformation_mode",
        *("pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"),
        *(("half_pixel_symmetric",) if draw.opset >= 19 else ()),
    )
    crops = coordinates == "tf_crop_and_resize"
    axes = draw.option("axes", [2, 3])
    front = [] if axes else [1, 1]
    starts, ends = [draw.choice(0, 0.2, -0.3) for _ in range(2)], [draw.choice(1, 0.6, 1.4) for _ in range(2)]
    roi = [0] * len(front) + starts + front + ends if crops else []
    options = {
        "mode": mode,
        "axes": axes,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": draw.option("nearest_mode", "round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": draw.option("cubic_coeff_a", -0.5),
        "exclude_outside": draw.option("exclude_outside", 1) if mode == "cubic" else None,
        "extrapolation_value": draw.option("extrapolation_value", 3.0),
        "antialias": draw.option("antialias", 1) if mode and not crops else None,
    }
    if not crops and draw.chance(0.5):
        return Node(x, floats(roi), floats(front + scales), **options)
    sizes = [*x.shape[: len(front)], *(math.floor(n * scale) for n, scale in zip(x.shape[2:], scales, strict=True))]
    policy = draw.option("keep_aspect_ratio_policy", "not_smaller") if axes and not crops else None
    return Node(x, floats(roi), floats([]), ints(sizes), keep_aspect_ratio_policy=policy, **options)


@generates("GridSample")
def grid_sample(draw):
    names = ("linear", "nearest", "cubic") if draw.opset >= 20 else ("bilinear", "nearest", "bicubic")
    mode = draw.option("mode", *names)
    spatial = draw.choice(2, 3) if draw.opset >= 20 and mode != "cubic" else 2
    x = image(draw, spatial)
    grid = draw.values((len(x), *draw.shape(spatial, spatial, empty=False), spatial), np.float32, wide=False)
    padding = draw.option("padding_mode", "border", "reflection")
    align = draw.option("align_corners", 1) if min(x.shape[2:]) > 1 else None
    return Node(x, grid, mode=mode, padding_mode=padding, align_corners=align)


@generates("AffineGrid")
def affine_grid(draw):
    spatial = draw.choice(2, 3)
    size = [draw.integer(1, 2), 3, *(draw.integer(2, 9) for _ in range(spatial))]
    theta = draw.values((size[0], spatial, spatial + 1), np.float32)
    return Node(theta, ints(size), align_corners=draw.option("align_corners", 1))


def regions(draw, count):
    corners = draw.rng.uniform(-1, 6, (count, 2))
    return np.concatenate([corners, corners + draw.rng.uniform(0, 7, (count, 2))], 1).astype(np.float32)


@generates("RoiAlign")
def roi_align(draw):
    x, count = image(draw), draw.integer(0, 4)
    return Node(
        x,
        regions(draw, count),
        draw.rng.integers(0, len(x), count),
        mode=draw.option("mode", "max"),
        output_height=draw.option("output_height", 2, 3),
        output_width=draw.option("output_width", 2, 5),
        sampling_ratio=draw.option("sampling_ratio", 1, 2),
        spatial_scale=draw.option("spatial_scale", 0.5, 0.7),
        coordinate_transformation_mode=draw.option("coordinate_transformation_mode", "output_half_pixel"),
    )


@generates("MaxRoiPool")
def max_roi_pool(draw):
    x, count = image(draw), draw.integer(1, 4)
    rois = np.concatenate([draw.rng.integers(0, len(x), (count, 1)), regions(draw, count)], 1).astype(np.float32)
    shape = [draw.integer(1, 7), draw.integer(1, 7)]
    return Node(x, rois, pooled_shape=shape, spatial_scale=draw.option("spatial_scale", 0.5))


@generates("NonMaxSuppression")
def non_max_suppression(draw):
    batch, count = draw.integer(1, 2), draw.integer(0, 40)
    boxes = regions(draw, batch * count).reshape(batch, count, 4)
    scores = draw.values((batch, draw.integer(1, 3), count), np.float32, wide=False)
    limits = ints([draw.integer(0, 20)]), floats([draw.choice(0, 0.2, 0.5)]), floats([draw.choice(0, -0.7)])
    return Node(boxes, scores, *limits[: draw.integer(1, 3)], center_point_box=draw.option("center_point_box", 1))


@generates("Col2Im")
def col2im(draw):
    spatial = draw.integer(1, 3)
    block, strides, dilations = ([draw.integer(1, 2) for _ in range(spatial)] for _ in range(3))
    pads, size = draw.rng.integers(0, 2, (2, spatial)), draw.rng.integers(3, 7, spatial)
    blocks = (size + pads.sum(0) - np.multiply(dilations, np.subtract(block, 1)) - 1) // strides + 1
    x = draw.values((draw.integer(1, 2), draw.integer(1, 3) * math.prod(block), math.prod(blocks)), np.float32)
    fault = "col2im-channels" if spatial != 2 else None
    return Node(
        x, ints(size), ints(block), strides=strides, dilations=dilations, pads=pads.ravel().tolist(), fault=fault
    )


@generates("DFT")
def dft(draw):
    shape = [*draw.shape(2, 3, empty=False), draw.integer(1, 2)]
    axis = draw.integer(1, len(shape) - 2)
    shape[axis] = draw.choice(2, 5, 8, 12, 64, 100, 400)
    x = draw.values(shape, draw.choice(np.float32, np.float64))
    inverse = draw.option("inverse", 1)
    options = {"inverse": inverse, "onesided": draw.option("onesided", 1) if shape[-1] == 1 and not inverse else None}
    options["fault"] = "dft-inverse-float64" if inverse and x.dtype == np.float64 else None
    length = draw.choice(None, ints(shape[axis] + draw.integer(0, 4)))
    axis = draw.signed(axis, len(shape))
    return Node(x, length, ints(axis), **options) if draw.opset >= 20 else Node(x, length, axis=axis, **options)


@generates("STFT")
def stft(draw):
    length = draw.choice(4, 7, 16, 100, 400, 512)
    x = draw.values((draw.integer(1, 2), length + draw.integer(0, 60), 1), np.float32)
    window = draw.choice(None, np.hanning(length).astype(np.float32))
    return Node(x, ints(draw.integer(5, 30)), window, ints(length), onesided=draw.option("onesided", 0))


@generates("HannWindow HammingWindow BlackmanWindow")
def window(draw):
    size = ints(draw.choice(2, 9, 400))
    return Node(size, periodic=draw.option("periodic", 0), output_datatype=draw.option("output_datatype", 11))


@generates("MelWeightMatrix")
def mel_weight_matrix(draw):
    counts = draw.choice(4, 20, 80), draw.choice(64, 400, 512), 16000
    return Node(*map(ints, counts), floats(draw.choice(0, 20, 125)), floats(draw.choice(3800, 7600, 8000)))
