"""Elementwise functions, rankings, distances and counts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from nodediff.torch.decompositions.table import constant, decomposes, gradients, wide


@decomposes("atan2")
def _atan2(y: Tensor, x: Tensor) -> Tensor:
    y, x = wide(y), wide(x)
    turn = torch.where((y < 0) | (1 / y < 0), -math.pi, math.pi)
    return torch.where((y == 0) & (x == 0), 0, (y / x).atan()) + torch.where((x < 0) | (1 / x < 0), turn, 0)


@decomposes("hypot")
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch.broadcast_tensors(a.double(), b.double())), dim=0)


@decomposes("hardshrink_backward softshrink_backward")
def _shrink_backward(grad: Tensor, x: Tensor, threshold: float) -> Tensor:
    return torch.where(x.abs() <= threshold, 0, grad)


@decomposes("__lshift__ bitwise_left_shift")
def _shift_left(x: Any, bits: Any) -> Any:
    return _long(x) * 2 ** _long(bits)


@decomposes("__rshift__ bitwise_right_shift")
def _shift_right(x: Any, bits: Any) -> Any:
    return _long(x) // 2 ** _long(bits)


def _long(x: Any) -> Any:
    return x.long() if isinstance(x, Tensor) else x


def _countable(x: Tensor) -> Tensor:
    return x.byte() if x.dtype == torch.bool else x


@decomposes("max.dim")
def _max(x: Tensor, dim: int, keep: bool) -> Any:
    return x.amax(dim, keep), _countable(x).argmax(dim, keep)


@decomposes("min.dim")
def _min(x: Tensor, dim: int, keep: bool) -> Any:
    return x.amin(dim, keep), _countable(x).argmin(dim, keep)


def _ranked(x: Tensor, dim: int, descending: bool, kernel: Callable[[], Any]) -> Any:
    """Equal elements may come in any order, so they are put in the kernel's before a stable sort."""
    with _disable_current_modes():
        if x.ndim == 0 or not (x.sort(dim).values.diff(dim=dim) == 0).any():
            return NotImplemented
        chosen = kernel().indices.movedim(dim, -1).clamp(0, x.shape[dim] - 1)
        count = chosen.shape[-1]
        places = chosen.new_full((*chosen.shape[:-1], x.shape[dim]), count)
        places.scatter_(-1, chosen, torch.arange(count, device=x.device).expand_as(chosen))
        order = places.argsort(dim=-1, stable=True).movedim(-1, dim)
    values, indices = x.gather(dim, order).sort(dim=dim, descending=descending, stable=True)
    return values.narrow(dim, 0, count), order.gather(dim, indices.narrow(dim, 0, count))


@decomposes("sort.default")
def _sort(x: Tensor, dim: int, descending: bool) -> Any:
    ranked = _ranked(x, dim, descending, lambda: x.sort(dim, descending))
    return x.sort(dim=dim, descending=descending, stable=True) if ranked is NotImplemented else ranked


@decomposes("sort.stable")
def _maybe_stable_sort(x: Tensor, stable: bool | None, dim: int, descending: bool) -> Any:
    return NotImplemented if stable else _sort(x, dim, descending)


@decomposes("topk")
def _topk(x: Tensor, count: int, dim: int, largest: bool, ordered: bool) -> Any:
    return _ranked(x, dim, largest, lambda: x.topk(count, dim, largest)) if ordered else NotImplemented


@decomposes("_cdist_forward")
def _cdist(a: Tensor, b: Tensor, power: float, _: Any) -> Any:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), power, -1)


@decomposes("_cdist_backward")
def _cdist_backward(grad: Tensor, a: Tensor, b: Tensor, power: float, _: Any) -> Any:
    return gradients(lambda x: [_cdist(x, b, power, None)], [a.expand(*grad.shape[:-1], -1)], [grad])[0]


@decomposes("_pdist_forward")
def _pdist(x: Tensor, power: float) -> Any:
    first, second = (x.index_select(0, constant(each, x)) for each in np.triu_indices(len(x), 1))
    return torch.linalg.vector_norm(first - second, power, -1)


@decomposes("histc")
def _histc(x: Tensor, bins: int, low: float, high: float) -> Any:
    if low == high:
        return NotImplemented
    x = x.flatten().double()
    places = ((x - low) * bins / (high - low)).clamp(0, bins - 1).long()
    return places.new_zeros(bins).scatter_add(0, places, ((x >= low) & (x <= high)).long())
