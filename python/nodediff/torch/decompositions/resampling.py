"""Pools, pads and resampling. Most are a matrix for each axis, whose transpose gives the gradient."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from nodediff.torch.decompositions.table import TABLE, Sizes, aten, constant, decomposes, per_axis, wide

Matrix = NDArray[np.float64]
#: Gives a row of weights over an axis, for each result along it.
Weights = Callable[[Tensor, int, int, bool, float | None], Tensor]


def _through(x: Tensor, matrices: Sequence[Matrix]) -> Tensor:
    x = wide(x)
    for axis, matrix in enumerate(matrices, -len(matrices)):
        x = (x.movedim(axis, -1) @ constant(matrix, x, x.dtype)).movedim(-1, axis)
    return x


def _windows(size: int, windows: Sequence[tuple[int, int, float]]) -> Matrix:
    """A row for each window, from its ends and its divisor."""
    matrix = np.zeros((len(windows), size))
    for row, (low, high, divisor) in zip(matrix, windows, strict=True):
        row[low:high] = 1 / divisor
    return matrix


def _adaptive_ends(size: int, count: int) -> list[tuple[int, int]]:
    return [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def _adaptive(size: int, count: int) -> Matrix:
    return _windows(size, [(low, high, high - low) for low, high in _adaptive_ends(size, count)])


@decomposes("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(x: Tensor, counts: Sizes) -> Any:
    axes, places = len(counts), np.zeros((1, 1), np.int64)
    for size, count in zip(x.shape[-axes:], counts, strict=True):
        ends = _adaptive_ends(size, count)
        # A short window repeats its last element, which cannot win over itself.
        longest = np.arange(max(high - low for low, high in ends))
        windows = np.array([np.minimum(low + longest, high - 1) for low, high in ends])
        places = (places[:, None, :, None] * size + windows[:, None]).reshape(len(places) * count, -1)
    table = constant(places, x)
    values, winners = x.flatten(-axes)[..., table].max(-1, keepdim=True)
    return values, table.expand(*winners.shape[:-1], -1).gather(-1, winners)


@decomposes("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_pool(x: Tensor, counts: Sizes) -> Any:
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    if any(size % count for size, count in pairs):
        return _through(x, [_adaptive(*pair).T for pair in pairs])
    split = x.reshape(*x.shape[: -len(counts)], *(n for size, count in pairs for n in (count, size // count)))
    return split.mean(list(range(-1, -2 * len(counts), -2)))


def _adaptive_pool_backward(axes: int, grad: Tensor, x: Tensor) -> Tensor:
    return _through(grad, [_adaptive(x.shape[axis], grad.shape[axis]) for axis in range(-axes, 0)])


def _average_pool(axes: int, x: Tensor, *more: Any) -> Any:
    if not more[-1]:
        return NotImplemented
    with _disable_current_modes():
        counts = getattr(aten, f"avg_pool{axes}d")(x, *more).shape[-axes:]
    return _through(x, [matrix.T for matrix in _pool_matrices(x.shape[-axes:], counts, *more)]) / more[-1]


def _average_pool_backward(axes: int, grad: Tensor, x: Tensor, *more: Any) -> Any:
    return _through(grad, _pool_matrices(x.shape[-axes:], grad.shape[-axes:], *more)) / (more[-1] or 1)


def _pool_matrices(sizes: Sizes, counts: Sizes, kernel: Sizes, stride: Sizes, *more: Any) -> list[Matrix]:
    padding, _, counts_padding, divisor = more
    axes, matrices = len(sizes), []
    geometry = (per_axis(each, axes) for each in (kernel, stride or kernel, padding))
    for size, count, k, s, p in zip(sizes, counts, *geometry, strict=True):
        windows = []
        for start in range(-p, count * s - p, s):
            low, high = max(start, 0), min(start + k, size)
            windows.append((low, high, 1 if divisor else min(k, size + p - start) if counts_padding else high - low))
        matrices.append(_windows(size, windows))
    return matrices


def _scattered(axes: int, grad: Tensor, x: Tensor, *more: Any) -> Tensor:
    """The gradient of taking elements, whose places within a channel are the last argument."""
    return torch.zeros_like(x).flatten(-axes).scatter_add(-1, more[-1].flatten(-axes), grad.flatten(-axes))


def _pad_backward(mode: Literal["edge", "reflect"], grad: Tensor, x: Tensor, pads: Sizes) -> Any:
    if min(pads) < 0:
        return NotImplemented
    axes = len(pads) // 2
    places = np.arange(math.prod(x.shape[-axes:])).reshape(x.shape[-axes:])
    sources = constant(np.pad(places, np.reshape(pads, (axes, 2))[::-1], mode), x)
    return _scattered(axes, grad, x, sources.expand(grad.shape))


def _nearest_sources(x: Tensor, sizes: Sizes, counts: Sizes, scales: Sequence[float | None]) -> list[Any]:
    """By axis, the element that each result takes. PyTorch defines it by float32 arithmetic."""
    sources = []
    for size, count, scale in zip(sizes, counts, scales, strict=True):
        plain = not scale or list(sizes) == list(counts) or (x.is_cpu and count in (size, 2 * size))
        step = np.float32(size) / np.float32(count) if plain or not scale else np.float32(1 / scale)
        sources.append(np.minimum((np.arange(count, dtype=np.float32) * step).astype(np.int64), size - 1))
    return sources


def _nearest(x: Tensor, counts: Sizes, *scales: float | None) -> Tensor:
    for axis, sources in enumerate(_nearest_sources(x, x.shape[2:], counts, scales), 2):
        x = x.index_select(axis, constant(sources, x))
    return x


def _nearest_backward(grad: Tensor, counts: Sizes, shape: Sizes, *scales: float | None) -> Tensor:
    sources = _nearest_sources(grad, shape[2:], counts, scales)
    return _through(grad, [np.eye(size)[each] for size, each in zip(shape[2:], sources, strict=True)])


def _nearest_exact_backward(grad: Tensor, counts: Sizes, shape: Sizes, *scales: float | None) -> Tensor:
    """It is held to the forward kernel's choice of elements, which is judged at its own call."""
    with _disable_current_modes():
        places = torch.arange(math.prod(shape[2:]), dtype=torch.float64, device=grad.device).view(1, 1, *shape[2:])
        sources = getattr(aten, f"_upsample_nearest_exact{len(counts)}d")(places, counts, *scales).long()
    return _scattered(len(counts), grad, grad.new_zeros(shape), sources.expand(grad.shape))


def _places(x: Tensor, size: int, count: int, corners: bool, scale: float | None) -> Tensor:
    """Where each result lies in the input. They come from calls, so that their rounding is known."""
    step = (size - 1) / max(count - 1, 1) if corners else 1 / scale if scale else size / count
    places = constant(range(count), x, x.dtype)[:, None]
    return places * step if corners else (places + 0.5) * step - 0.5


def _linear(x: Tensor, size: int, count: int, corners: bool, scale: float | None) -> Tensor:
    places = _places(x, size, count, corners, scale if size != count else None)
    return (1 - (places.clamp(0, size - 1) - constant(range(size), x, x.dtype)).abs()).relu()


def _cubic(x: Tensor, size: int, count: int, corners: bool, scale: float | None) -> Tensor:
    """Keys's kernel with a = -0.75. Taps beyond an edge take its element."""
    taps = np.arange(-2, size + 2)
    distances = (_places(x, size, count, corners, scale) - constant(taps, x, x.dtype)).abs()
    near, far = distances.clamp(max=1), distances.clamp(1, 2)
    weights = (1.25 * near - 2.25) * near * near + 1 - 0.75 * (far - 1) * (far - 2) * (far - 2)
    return weights @ constant(np.eye(size)[taps.clip(0, size - 1)], x, x.dtype)


def _resample(weights: Weights, x: Tensor, counts: Sizes, corners: bool, *scales: float | None) -> Any:
    axes = list(zip(x.shape[2:], counts, scales, strict=True))
    has_rule = weights is _linear and x.ndim == 4
    if has_rule and (corners or all(not scale or size * scale == count for size, count, scale in axes)):
        return NotImplemented
    x = wide(x)
    for axis, (size, count, scale) in enumerate(axes, 2):
        x = (x.movedim(axis, -1) @ weights(x, size, count, corners, scale).T).movedim(-1, axis)
    return x


def _resample_backward(weights: Weights, grad: Tensor, counts: Sizes, shape: Sizes, corners: bool, *scales: Any) -> Any:
    grad = wide(grad)
    for axis, (size, count, scale) in enumerate(zip(shape[2:], counts, scales, strict=True), 2):
        grad = (grad.movedim(axis, -1) @ weights(grad, size, count, corners, scale)).movedim(-1, axis)
    return grad


for _name, _weights in {
    "linear1d": _linear,
    "bilinear2d": _linear,
    "trilinear3d": _linear,
    "bicubic2d": _cubic,
}.items():
    TABLE[f"upsample_{_name}.default"] = functools.partial(_resample, _weights)
    TABLE[f"upsample_{_name}_backward"] = functools.partial(_resample_backward, _weights)

for _axes in (1, 2, 3):
    TABLE[f"reflection_pad{_axes}d_backward"] = functools.partial(_pad_backward, "reflect")
    TABLE[f"replication_pad{_axes}d_backward"] = functools.partial(_pad_backward, "edge")
    TABLE[f"upsample_nearest{_axes}d.default"] = _nearest
    TABLE[f"upsample_nearest{_axes}d_backward"] = _nearest_backward
    TABLE[f"_upsample_nearest_exact{_axes}d_backward"] = _nearest_exact_backward

# PyTorch pools one axis as two.
for _axes in (2, 3):
    TABLE[f"_adaptive_avg_pool{_axes}d_backward"] = functools.partial(_adaptive_pool_backward, _axes)
    TABLE[f"avg_pool{_axes}d"] = functools.partial(_average_pool, _axes)
    TABLE[f"avg_pool{_axes}d_backward"] = functools.partial(_average_pool_backward, _axes)
    TABLE[f"max_pool{_axes}d_with_indices_backward"] = functools.partial(_scattered, _axes)
    TABLE[f"adaptive_max_pool{_axes}d_backward"] = functools.partial(_scattered, _axes)
