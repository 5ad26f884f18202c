"""The fused kernels of attention, their gradients, and the layers around them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nodediff.torch.decompositions.table import constant, decomposes, wide


def _per_head(x: Tensor, query: Tensor) -> Tensor:
    return x if x.shape[-3] == query.shape[-3] else x.repeat_interleave(query.shape[-3] // x.shape[-3], -3)


def _scale(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Tensor:
    scores = wide(query) @ wide(_per_head(key, query)).mT * _scale(query, scale)
    if mask is not None:
        scores = scores + mask
    return (
        scores.masked_fill(constant(np.tri(scores.shape[-2], scores.shape[-1]) == 0, query, torch.bool), -math.inf)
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
    sums = top.squeeze(-1) + wide((scores - top).exp().to(v.dtype).sum(-1)).log()
    return scores.softmax(-1).to(v.dtype) @ _per_head(v, q), sums


def _attention_backward(grad: Tensor, qkv: Sequence[Tensor], out: Tensor, sums: Tensor, *scoring: Any) -> Any:
    (q, k, v), (mask, dropout, causal, scale) = qkv, scoring
    if dropout:
        return NotImplemented
    weights = (_scores(q, k, mask, causal, scale) - sums.flatten(2)[..., : q.shape[-2], None]).exp()
    along = (wide(grad) * wide(out)).sum(-1, keepdim=True)
    to_scores = weights * (wide(grad) @ wide(_per_head(v, q)).mT - along)
    scaled = (to_scores * _scale(q, scale)).to(q.dtype)
    shared = [scaled.mT @ q, weights.to(q.dtype).mT @ grad]
    if k.shape[-3] != q.shape[-3]:
        shared = [each.unflatten(-3, (k.shape[-3], -1)).sum(-3) for each in shared]
    return scaled @ _per_head(k, q), *shared, to_scores


@decomposes("_scaled_dot_product_flash_attention_for_cpu")
def _cpu_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float, causal: bool, mask: Any, scale: Any) -> Any:
    return _attention(q, k, v, mask, dropout, causal, scale)


@decomposes("_scaled_dot_product_flash_attention.default")
def _flash_attention(q: Tensor, k: Tensor, v: Tensor, dropout: float, causal: bool, _: bool, scale: Any) -> Any:
    # Its diagonal ends in the last corner, where the others' begins in the first.
    if causal and q.shape[-2] != k.shape[-2]:
        return NotImplemented
    return _attention(q, k, v, None, dropout, causal, scale)


@decomposes("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def _biased_attention(q: Tensor, k: Tensor, v: Tensor, mask: Any, _: bool, *more: Any) -> Any:
    return _attention(q, k, v, mask, more[0], more[1], more[-1])


@decomposes("_scaled_dot_product_flash_attention_for_cpu_backward")
def _cpu_attention_backward(grad: Tensor, *more: Any) -> Any:
    out, sums, dropout, causal, mask, scale = more[3:]
    return _attention_backward(grad, more[:3], out, sums, mask, dropout, causal, scale)


@decomposes("_scaled_dot_product_flash_attention_backward.default")
def _flash_attention_backward(grad: Tensor, *more: Any) -> Any:
    out, sums, _, _, _, _, dropout, causal, _, _, scale = more[3:]
    if causal and more[0].shape[-2] != more[1].shape[-2]:
        return NotImplemented
    return _attention_backward(grad, more[:3], out, sums, None, dropout, causal, scale)


@decomposes("_scaled_dot_product_efficient_attention_backward")
def _efficient_attention_backward(grad: Tensor, *more: Any) -> Any:
    mask, out, sums, _, _, dropout, _, causal, scale = more[3:]
    return _attention_backward(grad, more[:3], out, sums, mask, dropout, causal, scale)


@decomposes("_scaled_dot_product_cudnn_attention_backward")
def _cudnn_attention_backward(grad: Tensor, *more: Any) -> Any:
    out, sums, _, _, mask, _, _, _, _, dropout, causal, scale = more[3:]
    return _attention_backward(grad, more[:3], out, sums, mask, dropout, causal, scale)


@decomposes("_native_multi_head_attention")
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


@decomposes("_transformer_encoder_layer_fwd")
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
