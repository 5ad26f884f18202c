"""Products of several matrices, and the gradients of a convolution."""

import itertools
from typing import Any

import torch
from torch import Tensor

from nodediff.torch.decompositions.table import aten, decomposes, per_axis, wide


@decomposes("_grouped_mm")
def _grouped_mm(a: Tensor, b: Tensor, offsets: Tensor | None, bias: Tensor | None, _: Any) -> Any:
    if bias is not None or (a.ndim, b.ndim) == (3, 2):
        return NotImplemented
    if offsets is None:
        return a @ b
    ranges = list(itertools.pairwise([0, *offsets.tolist()]))
    if b.ndim == a.ndim:
        return torch.stack([a[:, low:high] @ b[low:high] for low, high in ranges])
    # Rows behind the last group are left unwritten.
    return (
        torch.cat([a[low:high] @ b[i] for i, (low, high) in enumerate(ranges)])
        if ranges[-1][1] == len(a)
        else NotImplemented
    )


@decomposes("addbmm")
def _addbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes("_trilinear")
def _trilinear(*values: Any) -> Tensor:
    factors = [wide(each) for each in values[:3]]
    for i, axes in enumerate(values[3:6]):
        for axis in sorted(axes):
            factors[i] = factors[i].unsqueeze(axis)
    every = list(range(factors[0].ndim))
    kept = [axis for axis in every if axis not in values[6]]
    return torch.einsum(factors[0], every, factors[1], every, factors[2], every, kept)


@decomposes("convolution_backward")
def _convolution_backward(grad: Tensor, x: Tensor, weight: Tensor, _: Any, *more: Any) -> Any:
    axes = weight.ndim - 2
    stride, padding, dilation = (per_axis(each, axes) for each in more[:3])
    transposed, _, groups, wanted = more[3:]
    kernel, none = weight.shape[2:], [0] * axes
    large, small = (grad, x) if transposed else (x, grad)
    to_input = to_weight = None
    if wanted[0]:
        geometry = zip(large.shape[2:], small.shape[2:], kernel, stride, padding, dilation, strict=True)
        extra = none if transposed else [n + 2 * p - (m - 1) * s - d * (k - 1) - 1 for n, m, k, s, p, d in geometry]
        to_input = aten.convolution(grad, weight, None, stride, padding, dilation, not transposed, extra, groups)
    if wanted[1]:
        # The batch becomes the channels of each group, and the smaller tensor the kernel.
        images = large.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
        full = aten.convolution(images, small.transpose(0, 1), None, dilation, padding, stride, False, none, groups)
        to_weight = full.transpose(0, 1)[(..., *map(slice, kernel))]
    return to_input, to_weight, grad.sum([0, *range(2, grad.ndim)]) if wanted[2] else None
