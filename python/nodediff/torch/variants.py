"""Arguments that a check adds to the user's: other values, strides, sizes and magnitudes."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from nodediff.torch.arguments import Arguments, mapped, tensors_of
from nodediff.torch.tensors import copy_of, is_plain

STRIDES = "other strides"


def _with_values(change: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[torch.Tensor], torch.Tensor]:
    """Changes the reals that hold no mask, in the strides that they have."""

    def changed(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point() or not tensor.numel() or (0 in tensor.stride() and tensor.numel() > 1):
            return tensor
        wide, limit = tensor.double(), torch.finfo(tensor.dtype).max / 2
        values = change(wide)
        return copy_of(tensor).copy_(values) if max(wide.abs().max(), values.abs().max()) < limit else tensor

    return changed


def _restrided(tensor: torch.Tensor) -> torch.Tensor:
    """With a gap behind each element."""
    return tensor.new_zeros(*tensor.shape, 2)[..., 0].copy_(tensor) if tensor.ndim else tensor


def _resized(size: int, wanted: int, tensor: torch.Tensor) -> torch.Tensor:
    for axis in (axis for axis in range(tensor.ndim) if tensor.shape[axis] == size):
        tensor = tensor.index_select(axis, torch.arange(wanted, device=tensor.device) % size)
    return tensor


@dataclass(frozen=True)
class Variant:
    """Arguments that the user did not give, which the reference or the candidate may refuse."""

    arguments: Arguments
    trigger: str
    description: str


def other_values(arguments: Arguments) -> Variant:
    return Variant(mapped(arguments, _with_values(lambda x: (x.flip(0) if x.ndim else x) * 0.875)), "", "other values")


def other_strides(arguments: Arguments) -> Variant:
    return Variant(mapped(arguments, _restrided), STRIDES, STRIDES)


def thorough_variants(arguments: Arguments) -> Iterator[Variant]:
    tensors = [each for each in tensors_of(arguments).values() if is_plain(each)]
    # An index that is out of range would end a GPU's whole process.
    may_shrink = all(each.is_floating_point() or each.dtype == torch.bool for each in tensors)
    for size in sorted({size for each in tensors for size in each.shape if size > 1}):
        tile = 1 << (size - 1).bit_length()
        for wanted in sorted({1, size - 1, size + 1, tile - 1, tile, tile + 1} - {size}):
            if wanted > size or may_shrink:
                resized = mapped(arguments, functools.partial(_resized, size, wanted))
                yield Variant(resized, "shape", f"a size of {wanted} in place of {size}")
    for trigger, factor in (("large", 32), ("small", 1 / 32)):
        scaled = mapped(arguments, _with_values(functools.partial(torch.mul, other=factor)))
        yield Variant(scaled, trigger, f"values times {factor}")
