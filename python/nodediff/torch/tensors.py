"""A tensor's memory, type and layout."""

from typing import Any

import torch

_NESTS = (list, tuple)


def is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)


def flat(value: Any) -> list[Any]:
    leaves = []
    for item in value if isinstance(value, _NESTS) else (value,):
        leaves += flat(item) if isinstance(item, _NESTS) else [item]
    return leaves


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in flat(value) if isinstance(leaf, torch.Tensor)]


def memory_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata if is_plain(tensor) else tensor._cdata)


def type_of(tensor: torch.Tensor) -> dict[str, Any]:
    return {"dtype": str(tensor.dtype).removeprefix("torch.").replace("_", ""), "shape": list(tensor.shape)}


def span_of(tensor: torch.Tensor) -> int:
    """How many elements lie from its first to its last."""
    if tensor.is_contiguous():
        return int(tensor.numel())
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int(reach) + 1


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides."""
    if not is_plain(tensor):
        return tensor.detach().clone()
    return tensor.detach().as_strided((span_of(tensor),), (1,)).clone().as_strided(tensor.shape, tensor.stride())


def fills_memory(tensor: torch.Tensor) -> bool:
    count = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != count:
            return False
        count *= size
    return bool(count * tensor.element_size() == tensor.untyped_storage().nbytes())


def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    if not (is_plain(a) and is_plain(b)):
        return True
    bits = [each.detach().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8) for each in (a, b)]
    return bool(a.shape == b.shape) and bool(torch.equal(*bits))
