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
