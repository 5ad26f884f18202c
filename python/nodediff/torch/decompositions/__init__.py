"""ATen operators in terms of simpler ones, where PyTorch has no decomposition or only one that suits a compiler.

Each takes every argument of its operator's schema, in order. It gives None for a result that only the kernel can read,
and NotImplemented to leave the call to a rule or to PyTorch. Only its calls count: nodediff computes the values.
"""

import functools
from typing import Any

from torch._ops import OpOverload

from nodediff.torch.decompositions import attention, elements, indexing, norms, products, recurrent, resampling
from nodediff.torch.decompositions.table import TABLE, Decomposition, aten

__all__ = ["attention", "decomposition_of", "elements", "indexing", "norms", "products", "recurrent", "resampling"]


def decomposition_of(op: OpOverload) -> Decomposition | None:
    name = op.overloadpacket.__name__
    if op.namespace != "aten":
        return None
    if name.startswith("_foreach_"):
        return functools.partial(_for_each, op)
    return TABLE.get(op.__name__) or TABLE.get(name)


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
