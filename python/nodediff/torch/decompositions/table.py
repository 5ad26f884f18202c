"""The table of decompositions, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
Decomposition = Callable[..., Any]
Sizes = Sequence[int]

#: By NAME or NAME.OVERLOAD.
TABLE: dict[str, Decomposition] = {}


def decomposes(names: str) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        TABLE.update(dict.fromkeys(names.split(), function))
        return function

    return register


def wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def constant(values: Any, like: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=like.device)


def per_axis(values: Sizes, axes: int) -> list[int]:
    return list(values) * axes if len(values) == 1 else list(values)


def gradients(forward: Decomposition, inputs: Sequence[Tensor | None], slopes: Sequence[Tensor | None]) -> list[Any]:
    """Autograd is off inside a call, so it is turned on again."""
    keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with exclude(keys.AutogradFunctionality, False), exclude(keys.ADInplaceOrView, False), torch.enable_grad():
        leaves = [each if each is None else each.detach().requires_grad_() for each in inputs]
        pairs = [pair for pair in zip(forward(*leaves), slopes, strict=True) if all(x is not None for x in pair)]
        ends, given = [end for end, _ in pairs], [slope.reshape(end.shape) for end, slope in pairs if slope is not None]
        found = iter(torch.autograd.grad(ends, [x for x in leaves if x is not None], given, materialize_grads=True))
        return [each if each is None else next(found).detach() for each in leaves]
