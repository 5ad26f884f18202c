"""ATen operators in terms of simpler ones, where PyTorch has no decomposition or only one that suits a compiler.

Each takes every argument of its operator's schema, in order. It gives None for a result that only the kernel can read,
and NotImplemented to leave the call to a rule or to PyTorch. Only its calls count: nodediff computes the values.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch._ops import OpOverload
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten
Decomposition = Callable[..., Any]
Sizes = Sequence[int]
Matrix = NDArray[np.float64]

_TABLE: dict[str, Decomposition] = {}


def decomposition_of(op: OpOverload) -> Decomposition | None:
    name = op.overloadpacket.__name__
    if op.namespace != "aten":
        return None
    if name.startswith("_foreach_"):
        return functools.partial(_for_each, op)
    return _TABLE.get(op.__name__) or _TABLE.get(name)


def _of(names: str) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        _TABLE.update(dict.fromkeys(names.split(), function))
        return function

    return register


def _wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _table(values: Any, like: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=like.device)


def _for_each(op: OpOverload, *values: Any) -> Any:
    single = getattr(aten, op.overloadpacket.__name__.removeprefix("_foreach_"), None)
    if single is None:
        return NotImplemented
    results = []
    for i in range(len(values[0])):
        pairs = [
            (each, x[i] if isinstance(x, list | tuple) else x)
            for each, x in zip(op._schema.arguments, values, strict=True)
        ]
        named = {each.name: x for each, x in pairs if each.kwarg_only or each.name == "value"}
        results.append(single(*(x for each, x in pairs if each.name not in named), **named))
    return results


# Elements and reductions


@_of("arange.default")
def _arange(end: float, dtype: torch.dtype | None, _: Any, device: Any, *__: Any) -> Any:
    return aten.arange.start_step(0, end, 1, dtype=dtype, device=device)


@_of("arange.start")
def _arange_from(start: float, end: float, dtype: torch.dtype | None, _: Any, device: Any, *__: Any) -> Any:
    return aten.arange.start_step(start, end, 1, dtype=dtype, device=device)


@_of("atan2")
def _atan2(y: Tensor, x: Tensor) -> Tensor:
    y, x = _wide(y), _wide(x)
    turn = torch.where((y < 0) | (1 / y < 0), -math.pi, math.pi)
    return torch.where((y == 0) & (x == 0), 0, (y / x).atan()) + torch.where((x < 0) | (1 / x < 0), turn, 0)


@_of("__lshift__ bitwise_left_shift")
def _shift_left(x: Any, bits: Any) -> Any:
    return _long(x) * 2 ** _long(bits)


@_of("__rshift__ bitwise_right_shift")
def _shift_right(x: Any, bits: Any) -> Any:
    return _long(x) // 2 ** _long(bits)


def _long(x: Any) -> Any:
    return x.long() if isinstance(x, Tensor) else x


@_of("max.dim")
def _max(x: Tensor, dim: int, keep: bool) -> Any:
    return x.amax(dim, keep), x.argmax(dim, keep)


@_of("min.dim")
def _min(x: Tensor, dim: int, keep: bool) -> Any:
    return x.amin(dim, keep), x.argmin(dim, keep)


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


@_of("sort.default")
def _sort(x: Tensor, dim: int, descending: bool) -> Any:
    ranked = _ranked(x, dim, descending, lambda: x.sort(dim, descending))
    return x.sort(dim=dim, descending=descending, stable=True) if ranked is NotImplemented else ranked


@_of("sort.stable")
def _maybe_stable_sort(x: Tensor, stable: bool | None, dim: int, descending: bool) -> Any:
    return NotImplemented if stable else _sort(x, dim, descending)


@_of("topk")
def _topk(x: Tensor, count: int, dim: int, largest: bool, ordered: bool) -> Any:
    return _ranked(x, dim, largest, lambda: x.topk(count, dim, largest)) if ordered else NotImplemented


@_of("var_mean.correction")
def _var_mean(x: Tensor, dims: Sizes | None, correction: float | None, keep: bool) -> Any:
    x, dims = _wide(x), list(dims or range(x.ndim))
    mean = x.mean(dims, keepdim=True)
    centred = x - mean
    count = math.prod(x.shape[dim] for dim in dims) - (1 if correction is None else correction)
    return (centred * centred).sum(dims, keep) / max(count, 0), mean if keep else mean.squeeze(dims)


@_of("var.correction")
def _var(*arguments: Any) -> Any:
    return _var_mean(*arguments)[0]


@_of("_cdist_forward")
def _cdist(a: Tensor, b: Tensor, power: float, _: Any) -> Any:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), power, -1)


@_of("_pdist_forward")
def _pdist(x: Tensor, power: float) -> Any:
    first, second = (x.index_select(0, _table(each, x)) for each in np.triu_indices(len(x), 1))
    return torch.linalg.vector_norm(first - second, power, -1)


@_of("histc")
def _histc(x: Tensor, bins: int, low: float, high: float) -> Any:
    if low == high:
        return NotImplemented
    x = x.flatten().double()
    places = ((x - low) * bins / (high - low)).clamp(0, bins - 1).long()
    return places.new_zeros(bins).scatter_add(0, places, ((x >= low) & (x <= high)).long())


# Indexing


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


@_of("index.Tensor _unsafe_index.Tensor")
def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    order, count, rows, place = _as_rows(x, indices)
    table = x.permute(order).flatten(0, count - 1)
    picked = table.index_select(0, rows.flatten()).reshape(rows.shape + table.shape[1:])
    return picked.movedim(tuple(range(rows.ndim)), tuple(range(place, place + rows.ndim)))


@_of("index_put _unsafe_index_put _index_put_impl")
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


@_of("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    places = mask.expand(x.shape).flatten().nonzero()[:, 0]
    return x.flatten().scatter(0, places, source.flatten()[: len(places)])


@_of("masked_scatter_backward")
def _masked_scatter_backward(grad: Tensor, mask: Tensor, shape: Sizes) -> Tensor:
    taken = grad[mask.expand(grad.shape)]
    return functional.pad(taken, (0, math.prod(shape) - len(taken)))


def _write_through(view: Callable[..., Tensor], x: Tensor, source: Tensor, *arguments: Any) -> Tensor:
    result = x.clone()
    view(result, *arguments).copy_(source)
    return result


for _view in (aten.slice.Tensor, aten.select.int, aten.diagonal.default):
    _TABLE[f"{_view.overloadpacket.__name__}_scatter"] = functools.partial(_write_through, _view)


@_of("flip")
def _flip(x: Tensor, dims: Sizes) -> Tensor:
    for dim in dims:
        x = x.index_select(dim, _table(range(x.shape[dim] - 1, -1, -1), x))
    return x


def _bags(indices: Tensor, offsets: Tensor, count: int, mode: int, weights: Tensor | None, padding: int) -> Any:
    """The bag of each index, and its share in that bag."""
    bags = np.searchsorted(offsets.tolist()[:count], np.arange(len(indices)), side="right") - 1
    kept = np.array(indices.tolist()) != padding
    shares = kept / np.bincount(bags, kept).clip(1)[bags] if mode == 1 else kept
    factors = _table(shares, indices, torch.float64)
    return _table(bags, indices), (factors if weights is None else factors * weights)[:, None]


_MAX_BAG = 2


@_of("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(table: Tensor, indices: Tensor, offsets: Tensor, _: bool, mode: int, *more: Any) -> Any:
    _, weights, includes_end, padding = more
    if mode == _MAX_BAG:
        return NotImplemented
    count = len(offsets) - includes_end
    bags, shares = _bags(indices, offsets, count, mode, weights, padding)
    rows = _wide(table.index_select(0, indices))
    return rows.new_zeros(count, rows.shape[1]).index_put([bags], rows * shares.to(rows.dtype), accumulate=True)


@_of("_embedding_bag_backward")
def _embedding_bag_backward(grad: Tensor, indices: Tensor, offsets: Tensor, *more: Any) -> Any:
    size, by_frequency, mode, _, weights, padding = more[3:]
    if mode == _MAX_BAG:
        return NotImplemented
    bags, shares = _bags(indices, offsets, len(grad), mode, weights, padding)
    if by_frequency:
        shares = shares / _table(np.bincount(indices.tolist())[indices.tolist()], grad)[:, None]
    rows = _wide(grad.index_select(0, bags))
    return rows.new_zeros(size, rows.shape[1]).index_put([indices], rows * shares.to(rows.dtype), accumulate=True)


# Products


@_of("_grouped_mm")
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


def _each(values: Sizes, axes: int) -> list[int]:
    return list(values) * axes if len(values) == 1 else list(values)


@_of("convolution_backward")
def _convolution_backward(grad: Tensor, x: Tensor, weight: Tensor, _: Any, *more: Any) -> Any:
    axes = weight.ndim - 2
    stride, padding, dilation = (_each(each, axes) for each in more[:3])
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


def _per_head(x: Tensor, query: Tensor) -> Tensor:
    return x if x.shape[-3] == query.shape[-3] else x.repeat_interleave(query.shape[-3] // x.shape[-3], -3)


def _scale(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Tensor:
    scores = _wide(query) @ _wide(_per_head(key, query)).mT * _scale(query, scale)
    if mask is not None:
        scores = scores + mask
    return (
        scores.masked_fill(_table(np.tri(scores.shape[-2], scores.shape[-1]) == 0, query, torch.bool), -math.inf)
        if causal
        else scores
    )


def _attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, causal: bool, scale: Any) -> Any:
    """The result and the logarithm of each row's sum. The weights are only as precise as the inputs' type."""
    if dropout:
        return NotImplemented
    scores = _scores(q, k, mask, causal, scale)
    hidden = (scores == -math.inf).all(-1, keepdim=True) if mask is not None else None
    if hidden is not None and hidden.any():
        # A row that the mask hides entirely gives zeros, and its sum is the kernel's own.
        weights = scores.masked_fill(hidden, 0).softmax(-1).masked_fill(hidden, 0)
        return weights.to(v.dtype) @ _per_head(v, q), None
    top = scores.amax(-1, keepdim=True)
    sums = top.squeeze(-1) + _wide((scores - top).exp().to(v.dtype).sum(-1)).log()
    return scores.softmax(-1).to(v.dtype) @ _per_head(v, q), sums


def _attention_backward(grad: Tensor, qkv: Sequence[Tensor], out: Tensor, sums: Tensor, *scoring: Any) -> Any:
    (q, k, v), (mask, dropout, causal, scale) = qkv, scoring
    if dropout:
        return NotImplemented
    weights = (_scores(q, k, mask, causal, scale) - sums.flatten(2)[..., : q.shape[-2], None]).exp()
    along = (_wide(grad) * _wide(out)).sum(-1, keepdim=True)
    to_scores = weights * (_wide(grad) @ _wide(_per_head(v, q)).mT - along)
    scaled = (to_scores * _scale(q, scale)).to(q.dtype)
    shared = [scaled.mT @ q, weights.to(q.dtype).mT @ grad]
    if k.shape[-3] != q.shape[-3]:
        shared = [each.unflatten(-3, (k.shape[-3], -1)).sum(-3) for each in shared]
    return scaled @ _per_head(k, q), *shared, to_scores


@_of("_scaled_dot_product_flash_attention_for_cpu")
def _cpu_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float, causal: bool, mask: Any, scale: Any) -> Any:
    return _attention(q, k, v, mask, dropout, causal, scale)


@_of("_scaled_dot_product_flash_attention.default")
def _flash_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float, causal: bool, _: bool, scale: Any) -> Any:
    # Its diagonal ends in the last corner, where the others' begins in the first.
    if causal and q.shape[-2] != k.shape[-2]:
        return NotImplemented
    return _attention(q, k, v, None, dropout, causal, scale)


@_of("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _biased_attention(q: Tensor, k: Tensor, v: Tensor, mask: Any, _: bool, *more: Any) -> Any:
    return _attention(q, k, v, mask, more[0], more[1], more[-1])


@_of("_scaled_dot_product_flash_attention_for_cpu_backward")
def _cpu_attention_backward(grad: Tensor, *more: Any) -> Any:
    out, sums, dropout, causal, mask, scale = more[3:]
    return _attention_backward(grad, more[:3], out, sums, mask, dropout, causal, scale)


@_of("_scaled_dot_product_flash_attention_backward.default")
def _flash_attention_backward(grad: Tensor, *more: Any) -> Any:
    out, sums, _, _, _, _, dropout, causal, _, _, scale = more[3:]
    if causal and more[0].shape[-2] != more[1].shape[-2]:
        return NotImplemented
    return _attention_backward(grad, more[:3], out, sums, None, dropout, causal, scale)


@_of("_scaled_dot_product_efficient_attention_backward")
def _efficient_attention_backward(grad: Tensor, *more: Any) -> Any:
    mask, out, sums, _, _, dropout, _, causal, scale = more[3:]
    return _attention_backward(grad, more[:3], out, sums, mask, dropout, causal, scale)


@_of("_scaled_dot_product_cudnn_attention_backward")
def _cudnn_attention_backward(grad: Tensor, *more: Any) -> Any:
    out, sums, _, _, mask, _, _, _, _, dropout, causal, scale = more[3:]
    return _attention_backward(grad, more[:3], out, sums, mask, dropout, causal, scale)


# Normalisation. A rule keeps epsilon and other factors as float32, which will not do for float64.


@_of("addmm.default")
def _addmm(bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Any:
    if a.dtype != torch.float64 or (alpha, beta) == (1, 1):
        return NotImplemented
    return a @ b * alpha + bias * beta if beta else a @ b * alpha


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


@_of("native_layer_norm")
def _layer_norm(x: Tensor, shape: Sizes, weight: Tensor | None, bias: Tensor | None, epsilon: float) -> Any:
    if x.dtype != torch.float64:
        return NotImplemented
    variance, mean = _var_mean(x, range(-len(shape), 0), 0, True)
    scale = (variance + epsilon).rsqrt()
    return _affine((x - mean) * scale, weight, bias), mean, scale


@_of("_native_batch_norm_legit_no_training")
def _running_norm(x: Tensor, *more: Any) -> Any:
    if x.dtype != torch.float64:
        return NotImplemented
    weight, bias, mean, variance = (each if each is None else each.view(-1, *[1] * (x.ndim - 2)) for each in more[:4])
    return _affine((x - mean) * (variance + more[5]).rsqrt(), weight, bias)


@_of("native_batch_norm cudnn_batch_norm miopen_batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *more: Any) -> Any:
    mean, variance, training, momentum, epsilon = more
    if not training:
        return aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, momentum, epsilon)[0]
    variance, mean = _var_mean(x, [0, *range(2, x.ndim)], 0, False)
    weight, bias = (each if each is None else _wide(each) for each in (weight, bias))
    y = aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, momentum, epsilon)[0]
    return y, mean, (variance + epsilon).rsqrt()


# Pools and resampling. Most are a matrix for each axis, whose transpose gives the gradient.


def _through(x: Tensor, matrices: Sequence[Matrix]) -> Tensor:
    x = _wide(x)
    for axis, matrix in enumerate(matrices, -len(matrices)):
        x = (x.movedim(axis, -1) @ _table(matrix, x, x.dtype)).movedim(-1, axis)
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


@_of("_adaptive_avg_pool2d _adaptive_avg_pool3d")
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
    geometry = (_each(each, axes) for each in (kernel, stride or kernel, padding))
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
        x = x.index_select(axis, _table(sources, x))
    return x


def _nearest_backward(grad: Tensor, counts: Sizes, shape: Sizes, *scales: float | None) -> Tensor:
    sources = _nearest_sources(grad, shape[2:], counts, scales)
    return _through(grad, [np.eye(size)[each] for size, each in zip(shape[2:], sources, strict=True)])


def _linear(x: Tensor, size: int, count: int, corners: bool, scale: float | None) -> Tensor:
    """The weights come from calls, so that the rounding of their coordinates is known."""
    step = (size - 1) / max(count - 1, 1) if corners else 1 / scale if scale and size != count else size / count
    places = _table(range(count), x, x.dtype)
    places = places * step if corners else ((places + 0.5) * step - 0.5).clamp(0, size - 1)
    return (1 - (places[:, None] - _table(range(size), x, x.dtype)).abs()).relu()


@_of("upsample_linear1d.default upsample_bilinear2d.default upsample_trilinear3d.default")
def _resample(x: Tensor, counts: Sizes, corners: bool, *scales: float | None) -> Any:
    axes = list(zip(x.shape[2:], counts, scales, strict=True))
    if x.ndim == 4 and (corners or all(not scale or size * scale == count for size, count, scale in axes)):
        return NotImplemented
    x = _wide(x)
    for axis, (size, count, scale) in enumerate(axes, 2):
        x = (x.movedim(axis, -1) @ _linear(x, size, count, corners, scale).T).movedim(-1, axis)
    return x


@_of("upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward")
def _resample_backward(grad: Tensor, counts: Sizes, shape: Sizes, corners: bool, *scales: float | None) -> Tensor:
    grad = _wide(grad)
    for axis, (size, count, scale) in enumerate(zip(shape[2:], counts, scales, strict=True), 2):
        grad = (grad.movedim(axis, -1) @ _linear(grad, size, count, corners, scale)).movedim(-1, axis)
    return grad


for _axes in (1, 2, 3):
    _TABLE[f"_adaptive_avg_pool{_axes}d_backward"] = functools.partial(_adaptive_pool_backward, _axes)
    _TABLE[f"avg_pool{_axes}d"] = functools.partial(_average_pool, _axes)
    _TABLE[f"avg_pool{_axes}d_backward"] = functools.partial(_average_pool_backward, _axes)
    _TABLE[f"max_pool{_axes}d_with_indices_backward"] = functools.partial(_max_pool_backward, _axes)
    _TABLE[f"reflection_pad{_axes}d_backward"] = functools.partial(_pad_backward, "reflect")
    _TABLE[f"replication_pad{_axes}d_backward"] = functools.partial(_pad_backward, "edge")
    _TABLE[f"upsample_nearest{_axes}d.default"] = _nearest
    _TABLE[f"upsample_nearest{_axes}d_backward"] = _nearest_backward


# Fused layers


@_of("_native_multi_head_attention")
def _multi_head(q: Tensor, k: Tensor, v: Tensor, _: int, heads: int, *more: Any) -> Any:
    weight, bias, out_weight, out_bias, mask, needs_weights, averages, mask_type = more
    parts = zip((q, k, v), weight.chunk(3), bias.chunk(3), strict=True)
    q, k, v = (functional.linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    scores = q * _scale(q, None) @ k.mT
    if mask is not None:
        scores = scores.masked_fill(mask.bool()[:, None, None] if mask_type == 1 else mask.bool(), -math.inf)
    weights = scores.softmax(-1)
    out = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return out, None if not needs_weights else weights.mean(1) if averages else weights


@_of("_transformer_encoder_layer_fwd")
def _encoder_layer(x: Tensor, width: int, heads: int, *more: Any) -> Tensor:
    projections, (gelu, norm_first, epsilon), norms, layers = more[:4], more[4:7], more[7:11], more[11:15]
    mask, mask_type = more[15:]

    def attend(y: Tensor) -> Any:
        return _multi_head(y, y, y, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed(y: Tensor) -> Tensor:
        y = functional.linear(y, *layers[:2])
        return functional.linear(functional.gelu(y) if gelu else y.relu(), *layers[2:])

    for block, (weight, bias) in ((attend, norms[:2]), (feed, norms[2:])):
        norm = functools.partial(functional.layer_norm, normalized_shape=[width], weight=weight, bias=bias, eps=epsilon)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


_RELU_RNN, _TANH_RNN, _LSTM, _GRU = range(4)


def _cell(mode: int, x: Tensor, state: Tensor, hidden: Tensor, cell: Any) -> tuple[Tensor, Any]:
    """`x` and `state` are the products with the input and with the hidden state."""
    if mode == _LSTM:
        enter, forget, new, leave = (x + state).chunk(4, -1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return leave.sigmoid() * cell.tanh(), cell
    if mode == _GRU:
        (x_reset, x_update, x_new), (reset, update, new) = x.chunk(3, -1), state.chunk(3, -1)
        new = (x_new + (x_reset + reset).sigmoid() * new).tanh()
        return new + (x_update + update).sigmoid() * (hidden - new), cell
    return (x + state).relu() if mode == _RELU_RNN else (x + state).tanh(), cell


def _recur(mode: int, x: Tensor, weights: Sequence[Tensor], hidden: Tensor, cell: Any, backwards: bool) -> Any:
    biases = weights[2:] or (None, None)
    steps, outputs = functional.linear(x, weights[0], biases[0]).unbind(0), []
    for step in steps[::-1] if backwards else steps:
        hidden, cell = _cell(mode, step, functional.linear(hidden, weights[1], biases[1]), hidden, cell)
        outputs.append(hidden)
    return torch.stack(outputs[::-1] if backwards else outputs), hidden, cell


@_of("mkldnn_rnn_layer")
def _rnn_layer(x: Tensor, *more: Any) -> Any:
    hidden, cell, backwards, _, mode, _, _, has_biases = more[4:12]
    return _recur(mode, x, more[: 4 if has_biases else 2], hidden, cell, backwards)


@_of("_cudnn_rnn")
def _cudnn_rnn(x: Tensor, weights: Sequence[Tensor], each: int, _: Any, hidden: Tensor, cell: Any, *more: Any) -> Any:
    mode, _, projection, layers, batch_first, dropout, training, both, packed, _ = more
    if projection or packed or (dropout and training):
        return NotImplemented
    x, ends = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        for i in range(layer * (1 + both), (layer + 1) * (1 + both)):
            own = weights[i * each : (i + 1) * each]
            ends.append(_recur(mode, x, own, hidden[i], cell if cell is None else cell[i], both and i % 2 == 1))
        x = torch.cat([end[0] for end in ends[-1 - both :]], -1)
    cells = torch.stack([end[2] for end in ends]) if mode == _LSTM else None
    return x.transpose(0, 1) if batch_first else x, torch.stack([end[1] for end in ends]), cells


def _gradients(forward: Decomposition, inputs: Sequence[Tensor | None], slopes: Sequence[Tensor | None]) -> list[Any]:
    """Autograd is off inside a call, so it is turned on again."""
    keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with exclude(keys.AutogradFunctionality, False), exclude(keys.ADInplaceOrView, False), torch.enable_grad():
        leaves = [each if each is None else each.detach().requires_grad_() for each in inputs]
        pairs = [pair for pair in zip(forward(*leaves), slopes, strict=True) if all(x is not None for x in pair)]
        ends, given = [end for end, _ in pairs], [slope.reshape(end.shape) for end, slope in pairs if slope is not None]
        found = iter(torch.autograd.grad(ends, [x for x in leaves if x is not None], given, materialize_grads=True))
        return [each if each is None else next(found).detach() for each in leaves]


@_of("mkldnn_rnn_layer_backward")
def _rnn_layer_backward(*values: Any) -> Any:
    backwards, mode, _, _, has_biases = values[13:18]

    def forward(x: Tensor, *more: Tensor) -> Any:
        return _recur(mode, x, more[: 4 if has_biases else 2], more[4], more[5], backwards)

    found = _gradients(forward, values[:7], values[10:13])
    return found if has_biases else [*found[:3], None, None, *found[5:]]


@_of("_cudnn_rnn_backward")
def _cudnn_rnn_backward(x: Tensor, weights: Sequence[Tensor], each: int, _: Any, *more: Any) -> Any:
    settings = more[6:16]
    if settings[2] or settings[8] or (settings[5] and settings[6]):
        return NotImplemented

    def forward(x: Tensor, hidden: Tensor, cell: Any, *weights: Tensor) -> Any:
        return _cudnn_rnn(x, weights, each, None, hidden, cell, *settings)

    return _gradients(forward, [x, *more[:2], *weights], more[3:6])
