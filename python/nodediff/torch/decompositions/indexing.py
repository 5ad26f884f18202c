"""Advanced indexing, masks and bags of embeddings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nodediff.torch.decompositions.table import Sizes, constant, decomposes, wide


def _as_rows(x: Tensor, indices: Sequence[Tensor | None]) -> tuple[list[int], int, Tensor, int]:
    """An order of axes with the indexed ones first, their number, the index into those as one, and where it goes."""
    each: list[Tensor | None] = []
    for index in indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        each += index.nonzero().unbind(1) if index is not None and is_mask else [index]
    given = {axis: index.to(x.device, torch.int64) for axis, index in enumerate(each) if index is not None}
    axes = list(given)
    rows = given[axes[0]] % x.shape[axes[0]]
    for axis in axes[1:]:
        rows = rows * x.shape[axis] + given[axis] % x.shape[axis]
    order = axes + [axis for axis in range(x.ndim) if axis not in given]
    return order, len(axes), rows, axes[0] if axes[-1] - axes[0] < len(axes) else 0


@decomposes("index.Tensor _unsafe_index.Tensor")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    order, count, rows, place = _as_rows(x, indices)
    table = x.permute(order).flatten(0, count - 1)
    picked = table.index_select(0, rows.flatten()).reshape(rows.shape + table.shape[1:])
    return picked.movedim(tuple(range(rows.ndim)), tuple(range(place, place + rows.ndim)))


@decomposes("index_put _unsafe_index_put _index_put_impl")
def _index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool, *_: Any) -> Tensor:
    order, count, rows, place = _as_rows(x, indices)
    if not rows.numel():
        return x.clone()
    turned = x.permute(order)
    table, rest = turned.flatten(0, count - 1), turned.shape[count:]
    values = values.to(x.device).reshape(values.shape[max(values.ndim - len(rest) - rows.ndim, 0) :])
    values = values.expand(rest[:place] + rows.shape + rest[place:])
    values = values.movedim(tuple(range(place, place + rows.ndim)), tuple(range(rows.ndim))).reshape(-1, *rest)
    index = rows.reshape(-1, *[1] * len(rest)).expand(values.shape)
    table = table.scatter_add(0, index, values) if accumulate else table.scatter(0, index, values)
    return table.reshape(turned.shape).movedim(tuple(range(x.ndim)), tuple(order))


@decomposes("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    places = mask.expand(x.shape).flatten().nonzero()[:, 0]
    return x.flatten().scatter(0, places, source.flatten()[: len(places)])


@decomposes("masked_select")
def _masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return x[mask]


@decomposes("masked_scatter_backward")
def _masked_scatter_backward(grad: Tensor, mask: Tensor, shape: Sizes) -> Tensor:
    taken = _masked_select(grad, mask)
    return functional.pad(taken, (0, math.prod(shape) - len(taken)))


@decomposes("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.flatten().index_put([index.flatten()], source.flatten(), accumulate)


@decomposes("repeat_interleave.Tensor")
def _repeated(counts: Tensor, _: Any) -> Tensor:
    ends = counts.cumsum(0)
    total = int(ends[-1])
    return ends.new_zeros(total + 1).scatter_add(0, ends, torch.ones_like(ends)).cumsum(0)[:total]


@decomposes("flip")
def _flip(x: Tensor, dims: Sizes) -> Tensor:
    for dim in dims:
        x = x.index_select(dim, constant(range(x.shape[dim] - 1, -1, -1), x))
    return x


def _bags(indices: Tensor, offsets: Tensor, count: int, mode: int, weights: Tensor | None, padding: int) -> Any:
    """The bag of each index, and its share in that bag."""
    bags = np.searchsorted(offsets.tolist()[:count], np.arange(len(indices)), side="right") - 1
    kept = np.array(indices.tolist()) != padding
    shares = kept / np.bincount(bags, kept).clip(1)[bags] if mode == 1 else kept
    factors = constant(shares, indices, torch.float64)
    return constant(bags, indices), (factors if weights is None else factors * weights)[:, None]


_MAX_BAG = 2


@decomposes("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(table: Tensor, indices: Tensor, offsets: Tensor, _: bool, mode: int, *more: Any) -> Any:
    _, weights, includes_end, padding = more
    if mode == _MAX_BAG:
        return NotImplemented
    count = len(offsets) - includes_end
    bags, shares = _bags(indices, offsets, count, mode, weights, padding)
    rows = wide(table.index_select(0, indices))
    return rows.new_zeros(count, rows.shape[1]).index_put([bags], rows * shares.to(rows.dtype), accumulate=True)


@decomposes("_embedding_bag_backward")
def _embedding_bag_backward(grad: Tensor, indices: Tensor, offsets: Tensor, *more: Any) -> Any:
    size, by_frequency, mode, _, weights, padding = more[3:]
    if mode == _MAX_BAG:
        return NotImplemented
    bags, shares = _bags(indices, offsets, len(grad), mode, weights, padding)
    if by_frequency:
        shares = shares / constant(np.bincount(indices.tolist())[indices.tolist()], grad)[:, None]
    rows = wide(grad.index_select(0, bags))
    return rows.new_zeros(size, rows.shape[1]).index_put([indices], rows * shares.to(rows.dtype), accumulate=True)
