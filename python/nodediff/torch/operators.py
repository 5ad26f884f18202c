"""What an ATen operator's schema and tags say of it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from nodediff.torch.tensors import tensors_in

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}
#: Their results hold whatever the memory held.
ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


def name_of(op: OpOverload) -> str:
    return str(op.overloadpacket.__name__)


def bound(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """A value for each argument of the schema."""
    return [*args, *(kwargs.get(each.name, each.default_value) for each in op._schema.arguments[len(args) :])]


def written_by(op: OpOverload, values: Sequence[Any]) -> list[torch.Tensor]:
    if not op._schema.is_mutable or torch.Tag.inplace_view in op.tags or name_of(op) == "set_":
        return []
    pairs = zip(op._schema.arguments, values, strict=True)
    return tensors_in([value for each, value in pairs if each.alias_info and each.alias_info.is_write])


def updated_by(op: OpOverload, values: Sequence[Any]) -> list[torch.Tensor]:
    """The running statistics that a batch normalisation writes, although its schema does not say so."""
    return tensors_in(values[3:5]) if name_of(op) in _BATCH_NORMS and values[5] else []


@functools.cache
def is_composite(op: OpOverload) -> bool:
    """Whether it only ever calls other operators."""
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return bool(torch._C._dispatch_has_kernel(op.name()) and has(_COMPOSITE) and not has("CPU") and not has("CUDA"))


def run_composite(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    return op._op_dk(_COMPOSITE, *args, **kwargs)


def apply(function: Callable[..., Any], op: OpOverload, values: Sequence[Any]) -> Any:
    pairs = list(zip(op._schema.arguments, values, strict=True))
    keywords = {each.name: value for each, value in pairs if each.kwarg_only and value is not None}
    return function(*(value for each, value in pairs if not each.kwarg_only), **keywords)


@functools.cache
def without_writes(op: OpOverload) -> OpOverload | None:
    """add.Tensor, for add_.Tensor and add.out."""
    packet = getattr(getattr(torch.ops, op.namespace), name_of(op).removesuffix("_"), None)
    wanted = [str(each.type) for each in op._schema.arguments if not each.is_out]
    for twin in (getattr(packet, name) for name in (packet.overloads() if packet else ())):
        if not twin._schema.is_mutable and [str(each.type) for each in twin._schema.arguments] == wanted:
            return twin
    return None


def is_random(op: OpOverload) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def pytorchs_decomposition(op: OpOverload) -> Callable[..., Any] | None:
    found = getattr(op, "impl_aten", None) if op.namespace == "prims" else decomposition_table.get(op)
    if found is None and op.has_kernel_for_dispatch_key(_COMPOSITE):
        return functools.partial(run_composite, op)
    return found
