"""Pools, pads and resampling. Most are a matrix for each axis, whose transpose gives the gradient."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from nodediff.torch.decompositions.table import TABLE, Sizes, aten, constant, decomposes, per_axis, wide

Matrix = NDArray[np.float64]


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


def _adaptive(size: int, count: int) -> Matrix:
    ends = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return _windows(size, [(low, high, high - low) for low, high in ends])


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


def _max_pool_backward(axes: int, grad: Tensor, x: Tensor, *more: Any) -> Tensor:
    return torch.zeros_like(x).flatten(-axes).scatter_add(-1, more[-1].flatten(-axes), grad.flatten(-axes))


def _pad_backward(mode: Literal["edge", "reflect"], grad: Tensor, x: Tensor, pads: Sizes) -> Any:
    if min(pads) < 0:
        return NotImplemented
    sizes = reversed(list(zip(x.shape[::-1], pads[::2], pads[1::2], strict=False)))
    return _through(grad, [np.eye(size)[np.pad(np.arange(size), (low, high), mode)] for size, low, high in sizes])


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


def _linear(x: Tensor, size: int, count: int, corners: bool, scale: float | None) -> Tensor:
    """The weights come from calls, so that the rounding of their coordinates is known."""
    step = (size - 1) / max(count - 1, 1) if corners else 1 / scale if scale and size != count else size / count
    places = constant(range(count), x, x.dtype)
    places = places * step if corners else ((places + 0.5) * step - 0.5).clamp(0, size - 1)
    return (1 - (places[:, None] - constant(range(size), x, x.dtype)).abs()).relu()


@decomposes("upsample_linear1d.default upsample_bilinear2d.default upsample_trilinear3d.default")
def _resample(x: Tensor, counts: Sizes, corners: bool, *scales: float | None) -> Any:
    axes = list(zip(x.shape[2:], counts, scales, strict=True))
    if x.ndim == 4 and (corners or all(not scale or size * scale == count for size, count, scale in axes)):
        return NotImplemented
    x = wide(x)
    for axis, (size, count, scale) in enumerate(axes, 2):
        x = (x.movedim(axis, -1) @ _linear(x, size, count, corners, scale).T).movedim(-1, axis)
    return x


@decomposes("upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward")
def _resample_backward(grad: Tensor, counts: Sizes, shape: Sizes, corners: bool, *scales: float | None) -> Tensor:
    grad = wide(grad)
    for axis, (size, count, scale) in enumerate(zip(shape[2:], counts, scales, strict=True), 2):
        grad = (grad.movedim(axis, -1) @ _linear(grad, size, count, corners, scale)).movedim(-1, axis)
    return grad


for _axes in (1, 2, 3):
    TABLE[f"_adaptive_avg_pool{_axes}d_backward"] = functools.partial(_adaptive_pool_backward, _axes)
    TABLE[f"avg_pool{_axes}d"] = functools.partial(_average_pool, _axes)
    TABLE[f"avg_pool{_axes}d_backward"] = functools.partial(_average_pool_backward, _axes)
    TABLE[f"max_pool{_axes}d_with_indices_backward"] = functools.partial(_max_pool_backward, _axes)
    TABLE[f"reflection_pad{_axes}d_backward"] = functools.partial(_pad_backward, "reflect")
    TABLE[f"replication_pad{_axes}d_backward"] = functools.partial(_pad_backward, "edge")
    TABLE[f"upsample_nearest{_axes}d.default"] = _nearest
    TABLE[f"upsample_nearest{_axes}d_backward"] = _nearest_backward
