"""Variances and normalisations."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from nodediff.torch.decompositions.table import TABLE, Sizes, aten, decomposes, wide
from nodediff.torch.operators import apply


@decomposes("var_mean.correction")
def _var_mean(x: Tensor, dims: Sizes | None, correction: float | None, keep: bool) -> Any:
    x, dims = wide(x), list(dims or range(x.ndim))
    mean = x.mean(dims, keepdim=True)
    centred = x - mean
    count = math.prod(x.shape[dim] for dim in dims) - (1 if correction is None else correction)
    return (centred * centred).sum(dims, keep) / max(count, 0), mean if keep else mean.squeeze(dims)


@decomposes("var.correction")
def _var(*arguments: Any) -> Any:
    return _var_mean(*arguments)[0]


def _in_float64(op: OpOverload, *values: Any) -> Any:
    """A rule keeps epsilon and other factors as float32, which will not do for float64."""
    return apply(decomposition_table[op], op, values) if values[0].dtype == torch.float64 else NotImplemented


for _op in (aten.addmm.default, aten.native_layer_norm.default):
    TABLE[_op.__name__] = functools.partial(_in_float64, _op)


@decomposes("_native_batch_norm_legit_no_training")
def _running_norm(*values: Any) -> Any:
    return _in_float64(aten.native_batch_norm.default, *values[:5], False, *values[5:])


@decomposes("native_batch_norm cudnn_batch_norm miopen_batch_norm")
def _batch_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *more: Any) -> Any:
    mean, variance, training, momentum, epsilon = more
    if not training:
        return aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, momentum, epsilon)[0]
    variance, mean = _var_mean(x, [0, *range(2, x.ndim)], 0, False)
    weight, bias = (each if each is None else wide(each) for each in (weight, bias))
    y = aten._native_batch_norm_legit_no_training(x, weight, bias, mean, variance, momentum, epsilon)[0]
    return y, mean, (variance + epsilon).rsqrt()


def running_statistics(x: Tensor, _: Any, __: Any, *more: Any) -> list[Tensor]:
    """What a batch normalisation in training mode leaves in them."""
    momentum, (variance, mean) = more[3], _var_mean(x, [0, *range(2, x.ndim)], 1, False)
    pairs = zip(more[:2], (mean, variance), strict=True)
    return [wide(old) * (1 - momentum) + new * momentum for old, new in pairs if old is not None]


@decomposes("_weight_norm_interface_backward")
def _weight_norm_backward(grad: Tensor, direction: Tensor, gain: Tensor, norms: Tensor, dim: int) -> Any:
    grad, unit = wide(grad), wide(direction) / norms
    along = (grad * unit).sum([axis for axis in range(grad.ndim) if axis != dim], keepdim=True)
    return (grad - unit * along) * (gain / norms), along
